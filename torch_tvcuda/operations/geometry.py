"""Crops, pads and flips."""

import math
from collections.abc import Sequence

import torch

from .._compat.tracing import is_exporting, surely
from ..engine.constants import DTYPES, Border, Unsupported
from ..engine.each import Each, choose, larger, smaller
from ..engine.spec import ImageSpec
from ..engine.stages import Copy, Crop, Flip, Pad, Stage, Strides
from .arguments import Fill, Size, broadcasts, check_sides, fill_values, integer, integers, one_of, v1_needs
from .records import Function, InV1, operation

BORDERS = {
    "constant": Border.CONSTANT,
    "edge": Border.EDGE,
    "reflect": Border.REFLECT,
    "symmetric": Border.SYMMETRIC,
    "wrap": Border.WRAP,
}
_PADDING_MODES = {name: border for name, border in BORDERS.items() if border != Border.WRAP}


@operation(InV1(name="hflip"))
def horizontal_flip(image: ImageSpec) -> list[Stage]:
    return [Flip(False)]


@operation(InV1(name="vflip"))
def vertical_flip(image: ImageSpec) -> list[Stage]:
    return [Flip(True)]


def crop_from_near(
    function: Function, image: torch.Tensor, top: int, left: int, height: int, width: int
) -> torch.Tensor:
    # A box wholly above or left of the image would index it from the other end.
    return function(image, max(top, -abs(height)), max(left, -abs(width)), height, width)


@operation(InV1(), crop_from_near, corrects_masks=True)
def crop(image: ImageSpec, top: int, left: int, height: int, width: int) -> list[Stage]:
    if not type(top) is type(left) is type(height) is type(width) is int:
        top, left = integer(top, "top"), integer(left, "left")
        height, width = integer(height, "height"), integer(width, "width")
    check_sides(height, width, "height and width")
    if top >= 0 and left >= 0 and surely(top + height <= image.height) and surely(left + width <= image.width):
        return [Crop(top, left, height, width)]
    # Further out there are only more zeros.
    top, left = smaller(larger(top, -height), image.height), smaller(larger(left, -width), image.width)
    return [Pad(top, left, height, width, Border.CONSTANT, (), image.stays_channels_last)]


@operation()
def center_crop(image: ImageSpec, output_size: Size) -> list[Stage]:
    size = integers(int(output_size) if isinstance(output_size, float) else output_size, "output_size", (1, 2))
    height, width = size[0], size[-1]
    check_sides(height, width, "output_size")
    box = centred(image.height - height), centred(image.width - width), height, width
    if surely(height <= image.height) and surely(width <= image.width):
        return [Crop(*box)]
    return [Pad(*box, Border.CONSTANT, (), image.channels_last)]


def centred(slack: Each) -> Each:
    # Half the slack, rounded to even; a shortfall puts its odd pixel last.
    if is_exporting():
        spare = larger(slack, 0)
        return (spare + spare // 2 % 2) // 2 - (spare - slack) // 2
    return choose(slack >= 0, (slack + slack // 2 % 2) // 2, -(-slack // 2))


def five_boxes(height: int, width: int, size: Size) -> list[Crop]:
    """The corners, row by row, and then the centre."""
    sides = integers(int(size) if isinstance(size, float) else size, "size", (1, 2))
    rows, columns = sides[0], sides[-1]
    if rows > height or columns > width:
        raise ValueError(f"size must fit the {height} x {width} image, got {size}")
    corners = [(top, left) for top in (0, height - rows) for left in (0, width - columns)]
    return [
        Crop(top, left, rows, columns) for top, left in [*corners, (centred(height - rows), centred(width - columns))]
    ]


def padding_sides(padding: Size) -> list[int]:
    """Left, top, right and bottom."""
    sides = integers(padding, "padding", (1, 2, 4))
    return sides * (4 // len(sides))


def border_of(image: ImageSpec, fill: Fill, padding_mode: str) -> tuple[int, tuple[float, ...]]:
    border = one_of("padding_mode", padding_mode, _PADDING_MODES)
    if image.is_mask and isinstance(fill, (list, tuple)):
        raise ValueError(f"fill must be one number for a mask, got {fill}")
    fills = fill_values(image, fill)
    if len(fills) > 1 and border != Border.CONSTANT:
        raise ValueError(f"fill must be one number with padding_mode {padding_mode!r}, got {fill}")
    if fill is not None and not broadcasts(len(fills), image.channels):
        raise RuntimeError(f"fill must have 1 or {image.channels} values, got {len(fills)}")
    if len(fills) == 1 and border == Border.CONSTANT and image.dtype in DTYPES:
        _check_fill_fits(fills[0], image.dtype)
    return border, fills


def _check_fill_fits(fill: float, dtype: torch.dtype) -> None:
    if dtype == torch.uint8 and -1 <= fill < 0:
        raise Unsupported("fill is negative")  # torch's answer depends on its release
    fits = 0 <= fill <= 255 if dtype == torch.uint8 else abs(fill) <= torch.finfo(dtype).max or not math.isfinite(fill)
    if not fits:
        raise RuntimeError(f"fill must fit {dtype}, got {fill}")


# For each border that mirrors: by how much the padding may pass the last pixel's index, and torchvision's error.
MIRRORS = {Border.REFLECT: (0, RuntimeError), Border.SYMMETRIC: (1, IndexError)}


def can_mirror(border: int, height: Each, width: Each, sides: Sequence[Each]) -> Each:
    (left, top, right, bottom), spare = sides, MIRRORS[border][0]
    return (larger(top, bottom) < height + spare) & (larger(left, right) < width + spare)


@operation(InV1(), moves_labels=True)
def pad(image: ImageSpec, padding: Size, fill: Fill = None, padding_mode: str = "constant") -> list[Stage]:
    v1_needs(image, isinstance(padding, (int, list, tuple)) and (fill is None or isinstance(fill, (int, float))))
    v1_needs(image, padding_mode == "constant" or image.source.ndim <= 4)
    left, top, right, bottom = sides = padding_sides(padding)
    border, fills = border_of(image, fill, padding_mode)
    # What negative padding leaves of the image.
    rows, columns = image.height + min(top, 0) + min(bottom, 0), image.width + min(left, 0) + min(right, 0)
    inner = Crop(max(-top, 0), max(-left, 0), rows, columns)
    height, width = image.height + top + bottom, image.width + left + right
    if min(height, width) < 0:
        raise RuntimeError(f"padding {padding} removes more than the {image.height} x {image.width} image")
    check_sides(height, width, "padding")
    check_sides(rows, columns, "negative padding")
    mirrored = (rows, columns) if border == Border.SYMMETRIC else (image.height, image.width)
    if border in MIRRORS and not can_mirror(border, *mirrored, sides):
        raise MIRRORS[border][1](f"{mirrored[0]} x {mirrored[1]} is too small for {padding_mode} padding of {padding}")
    if border == Border.CONSTANT and (image.interleaved or image.order) and max(sides) <= 0:
        return [inner, Copy(None)]  # torch then only clones
    if border != Border.SYMMETRIC:
        return [Pad(-top, -left, height, width, border, fills, image.stays_channels_last)]
    stages: list[Stage] = [inner, Pad(-max(top, 0), -max(left, 0), height, width, border, (), False)]
    if image.order is not None:  # torchvision indexes the rows and columns, and leaves the others in their order
        rank = len(image.order)
        stages.append(Strides((*[dim for dim in image.order if dim < rank - 2], rank - 2, rank - 1)))
    return stages
