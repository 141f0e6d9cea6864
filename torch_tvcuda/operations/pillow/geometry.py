"""Resizes, crops, pads and flips."""

from array import array
from typing import Any

import PIL.Image
import torch
from torchvision.transforms import InterpolationMode

from ..._compat.pillow import KNOWS_ORDER_OF_PASSES, PAD_KEEPS_INFO, TALLEST
from ...engine.constants import MAX_PILLOW_WARP_SIDE, MAX_SIDE, Border, Filter, Projection
from ...engine.each import Each, larger, smaller, varies
from ...engine.spec import ImageSpec
from ...engine.stages import Copy, Crop, ForgetInfo, PillowResize, PillowWarp, Stage
from .. import geometry
from ..resizes import fits_between_passes, resized_size
from . import arguments as named
from .arguments import BICUBIC, NEAREST, are_integers, are_numbers, colour_of, is_nearest, levels_of, resampling
from .records import NEVER, Probe, needs, needs_levels, pillow_operation

_FILTERS = {
    named.BILINEAR: Filter.ANTIALIASED_BILINEAR,
    named.BICUBIC: Filter.ANTIALIASED_BICUBIC,
    named.LANCZOS: Filter.ANTIALIASED_LANCZOS,
    named.BOX: Filter.BOX,
    named.HAMMING: Filter.HAMMING,
    named.MAGIC_2013: Filter.MAGIC_2013,
    named.MAGIC_2021: Filter.MAGIC_2021,
}
_KNOWN = frozenset(map(int, PIL.Image.Resampling)) & {NEAREST, *_FILTERS}
_LEAST_PIXELS = 40_000  # read and written
BILINEAR = InterpolationMode.BILINEAR

pillow_operation(NEVER)(geometry.horizontal_flip)
pillow_operation(NEVER)(geometry.vertical_flip)


def _resized(image: ImageSpec, size: tuple[Each, Each], resample: int, box: Any = None) -> list[Stage]:
    width, height = size
    if resample != NEAREST:
        return [PillowResize(height, width, _FILTERS[resample], True, False, box)]
    # Pillow holds the box in float32, and makes an affine warp of it.
    left, top, right, bottom = array("f", box) if box else (0, 0, image.width, image.height)
    across, down = array("f", (right - left, bottom - top)) if box else (right, bottom)
    matrix = (_ratio(across, width), 0.0, left, 0.0, _ratio(down, height), top, 0.0, 0.0)
    return [PillowWarp(height, width, Projection.AFFINE, Filter.NEAREST, matrix, None, ())]


def _ratio(old: Each, new: Each) -> Each:
    """torch would divide integers in float32, and a number by a tensor through its reciprocal."""
    if not varies(old, new):
        return old / new
    return torch.div(*[torch.as_tensor(side, dtype=torch.float64, device="cpu") for side in (old, new)])


_CASES = [((19, 23), None), ((33, 17), None), ((51, 60), None), ((20, 30), (1.5, 2.1, 31.5, 40))]
PROBES = {
    resample: Probe(
        "a nearest resize" if resample == NEAREST else "resize",
        _resized,
        lambda image, *given: image.resize(*given),
        *[(size, resample, box) for size, box in _CASES],
    )
    for resample in _KNOWN
}


def resize_stage(image: ImageSpec, height: Each, width: Each, resample: int, box: Any = None) -> Any:
    """The sides may differ from image to image."""
    rows, columns, resample = image.height, image.width, NEAREST if image.has_palette else resample
    needs(smaller(height, width) > 0)
    if resample == NEAREST:
        needs(larger(larger(rows, columns), larger(height, width)) <= MAX_PILLOW_WARP_SIDE, "a side is very long")
    else:
        is_usual = (rows <= TALLEST * columns) & (larger(height, width) <= MAX_SIDE)
        needs(is_usual & fits_between_passes(rows, columns, height, width), "a side is very long")
        needs(fits_between_passes(columns, rows, width, height), "a side is very long")
        needs(KNOWS_ORDER_OF_PASSES, f"we do not know in which order Pillow {PIL.__version__} resizes")
    PROBES[resample].check()
    return _resized(image, (width, height), resample, box)[0]


def _weight(pixels: int, size: Any, interpolation: Any = None, *arguments: Any, **keywords: Any) -> int:
    written = size * size if type(size) is int else size[0] * size[-1]
    return 0 if is_nearest(interpolation) else pixels + written


@pillow_operation(_LEAST_PIXELS, "Image.resize", _weight)
def _resize_as_pillow(image: ImageSpec, size: Any, resample: Any = None, box: Any = None) -> list[Stage]:
    resample = BICUBIC if resample is None else resample
    needs(type(size) in (list, tuple) and are_integers(*size) and isinstance(resample, int) and resample in _KNOWN)
    width, height = size
    needs(box is None or (type(box) in (list, tuple) and are_numbers(*box)))
    left, top, right, bottom = array("f", (0, 0, image.width, image.height) if box is None else box)
    needs(0 <= left < right <= image.width and 0 <= top < bottom <= image.height)
    is_crop = left.is_integer() and top.is_integer() and abs(right - left - width) + abs(bottom - top - height) < 0.01
    needs(not is_crop, "Pillow copies as fast")
    return [resize_stage(image, height, width, resample, box and (left, top, right, bottom))]


@pillow_operation(_LEAST_PIXELS, weigh=_weight)
def resize(
    image: ImageSpec, size: Any, interpolation: Any = BILINEAR, max_size: Any = None, antialias: Any = True
) -> list[Stage]:
    needs(antialias is not False, "torchvision warns that antialias is ignored")
    needs(are_integers(*size) if type(size) in (list, tuple) else type(size) is int)
    needs(max_size is None or type(max_size) is int)
    height, width = resized_size(image.height, image.width, size, max_size)
    resample = resampling(image, interpolation)
    return [] if (height, width) == (image.height, image.width) else [resize_stage(image, height, width, resample)]


@pillow_operation(_LEAST_PIXELS, weigh=lambda pixels, top, left, height, width, *a, **k: _weight(pixels, *a, **k))
def resized_crop(
    image: ImageSpec,
    top: Any,
    left: Any,
    height: Any,
    width: Any,
    size: Any,
    interpolation: Any = BILINEAR,
    antialias: Any = True,
) -> list[Stage]:
    box = crop(image, top, left, height, width)
    part = image.sized(height, width)
    part.dialect = image.dialect
    return [*box, *resize(part, size, interpolation, None, antialias)]


@pillow_operation(NEVER)
def crop(image: ImageSpec, top: Any, left: Any, height: Any, width: Any) -> list[Stage]:
    needs(are_integers(top, left, height, width) and max(abs(top), abs(left)) <= MAX_SIDE)
    limit = PIL.Image.MAX_IMAGE_PIXELS
    needs(limit is None or height * width <= limit, "Pillow warns of so large a crop")
    return geometry.crop(image, top, left, height, width)


@pillow_operation(NEVER)
def center_crop(image: ImageSpec, output_size: Any) -> list[Stage]:
    [stage] = geometry.center_crop(image, output_size)
    if isinstance(stage, Crop):
        return crop(image, *stage)
    return [stage, *after_padding(image, Border.CONSTANT)]


def after_padding(image: ImageSpec, border: int) -> list[Stage]:
    needs_levels(image)
    return [] if border == Border.CONSTANT and PAD_KEEPS_INFO else [ForgetInfo()]


def fill_levels(image: ImageSpec, fill: Any) -> tuple[float, ...]:
    return levels_of(image, colour_of(image, fill))


@pillow_operation(NEVER)
def pad(image: ImageSpec, padding: Any, fill: Any = 0, padding_mode: Any = "constant") -> list[Stage]:
    sides = padding if type(padding) in (list, tuple) else [padding]
    needs(are_integers(*sides) and min(sides) >= 0)
    *_, stage = geometry.pad(image, padding, None, padding_mode)
    if isinstance(stage, Copy):
        return [stage, *after_padding(image, Border.CONSTANT)]
    assert isinstance(stage, geometry.Pad)
    return [stage._replace(fill=fill_levels(image, fill)), *after_padding(image, stage.border)]
