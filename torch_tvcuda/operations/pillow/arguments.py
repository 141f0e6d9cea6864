"""Reads the kinds of argument that several of Pillow's operations share."""

from typing import Any

from torchvision.transforms import InterpolationMode

from ..._compat.vision import TAKES_FILTER_NAMES
from ...engine.constants import Dialect
from ...engine.spec import ImageSpec
from .records import needs

NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING, MAGIC_2013, MAGIC_2021 = range(8)  # Pillow's constants
_BY_NAME = {"nearest": NEAREST, "nearest-exact": NEAREST, "bilinear": BILINEAR, "bicubic": BICUBIC}
_BY_NAME |= {"lanczos": LANCZOS, "box": BOX, "hamming": HAMMING}


def are_numbers(*values: Any) -> bool:
    """Whether each is a finite int or float."""
    return all(isinstance(value, (int, float)) and abs(value) < 2**31 for value in values)


def are_integers(*values: Any) -> bool:
    return all(type(value) is int for value in values)


def is_nearest(interpolation: Any) -> bool:
    """Pillow then only copies pixels, which it does as fast as we can."""
    return interpolation in (NEAREST, InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT, "nearest")


def resampling(image: ImageSpec, interpolation: Any) -> int:
    """Pillow's constant for torchvision's `interpolation`."""
    if type(interpolation) is InterpolationMode:
        return _BY_NAME[interpolation.value]
    if type(interpolation) is str and image.dialect == Dialect.V2 and TAKES_FILTER_NAMES:
        return _BY_NAME[interpolation]
    needs(isinstance(interpolation, int) and NEAREST <= interpolation <= HAMMING)
    return int(interpolation)


def colour_of(image: ImageSpec, fill: Any) -> Any:
    """torchvision's `fill`, as it gives it to Pillow."""
    levels = [0] if fill is None else fill if type(fill) in (list, tuple) else [fill]
    needs(len(levels) in (1, image.channels) and are_numbers(*levels))
    needs(not image.has_palette or levels is not fill)  # which Pillow would look for among the colours
    return int(levels[0]) if image.channels == 1 else tuple(map(int, levels)) * (3 // len(levels))


def levels_of(image: ImageSpec, colour: Any) -> tuple[float, ...]:
    """One of Pillow's colours, as a fill. It reads one integer as the packed bytes of RGB, of which we take only 0."""
    if colour is None or (type(colour) is int and colour == 0):
        return ()
    levels = colour if type(colour) is tuple and image.channels == 3 else (colour,)
    needs(len(levels) == image.channels and are_integers(*levels) and 0 <= min(levels) <= max(levels) <= 255)
    return tuple(map(float, levels))
