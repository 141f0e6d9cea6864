"""Resizes, crops, pads and flips."""

from torch import Tensor
from torchvision.transforms import InterpolationMode

from ..lowering.arguments import Fill, Interpolation, interpolation_mode
from ..lowering.geometry import Size
from ._call import call


def resize(
    inpt: Tensor,
    size: Size | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Tensor:
    """Resizes to (height, width), or the shorter side to one number while the longer stays within `max_size`."""
    return call("resize", inpt, size, interpolation_mode(interpolation), max_size, antialias)


def resized_crop(
    inpt: Tensor,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Tensor:
    """Crops, then resizes. The filter sees no pixel outside the box."""
    return call("resized_crop", inpt, top, left, height, width, size, interpolation_mode(interpolation), antialias)


def crop(inpt: Tensor, top: int, left: int, height: int, width: int) -> Tensor:
    """A view if the box lies inside the image; otherwise a copy, with zeros outside."""
    return call("crop", inpt, top, left, height, width)


def center_crop(inpt: Tensor, output_size: Size) -> Tensor:
    """Like `crop`, about the centre."""
    return call("center_crop", inpt, output_size)


def pad(inpt: Tensor, padding: Size, fill: Fill = None, padding_mode: str = "constant") -> Tensor:
    """Pads all sides, (left and right, top and bottom), or (left, top, right, bottom). A negative side crops."""
    return call("pad", inpt, padding, fill, padding_mode)


def horizontal_flip(inpt: Tensor) -> Tensor:
    """Swaps left and right."""
    return call("horizontal_flip", inpt)


def vertical_flip(inpt: Tensor) -> Tensor:
    """Swaps top and bottom."""
    return call("vertical_flip", inpt)
