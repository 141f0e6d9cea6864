"""Lowerings of resizes, crops, pads and flips."""

import math
import platform
from collections.abc import Sequence

import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional._geometry import _do_native_uint8_resize_on_cpu

from ..stages import (
    MAX_BETWEEN_PASSES,
    MAX_SIDE,
    Border,
    Copy,
    Crop,
    Each,
    Filter,
    Flip,
    ImageSpec,
    Pad,
    Resize,
    Stage,
    Strides,
    Unsupported,
    choose,
    larger,
    smaller,
)
from ..tracing import is_exporting, surely
from .arguments import Fill, Interpolation, broadcasts, check_sides, integer, integers, interpolation_name, numbers

Size = int | Sequence[int]

_TORCH_FUSES = torch.backends.cpu.get_cpu_capability().startswith("AVX") or platform.machine() == "aarch64"
_BILINEAR_IS_FIXED_POINT = _do_native_uint8_resize_on_cpu(InterpolationMode.BILINEAR)

SMALL_RESIZE = 128  # in height plus width

# Without antialiasing, and with.
_FILTERS = {
    "nearest": (Filter.NEAREST, Filter.NEAREST),
    "nearest-exact": (Filter.NEAREST_EXACT, Filter.NEAREST_EXACT),
    "bilinear": (Filter.BILINEAR, Filter.ANTIALIASED_BILINEAR),
    "bicubic": (Filter.BICUBIC, Filter.ANTIALIASED_BICUBIC),
    "lanczos": (Filter.ANTIALIASED_LANCZOS, Filter.ANTIALIASED_LANCZOS),
}
_BORDERS = {"constant": Border.CONSTANT, "edge": Border.EDGE, "reflect": Border.REFLECT, "symmetric": Border.SYMMETRIC}


def horizontal_flip(image: ImageSpec) -> list[Stage]:
    return [Flip(False)]


def vertical_flip(image: ImageSpec) -> list[Stage]:
    return [Flip(True)]


def crop(image: ImageSpec, top: int, left: int, height: int, width: int) -> list[Stage]:
    return [cropped(image, top, left, height, width, image.channels_last_batch)]


def cropped(image: ImageSpec, top: int, left: int, height: int, width: int, interleaved: bool) -> Crop | Pad:
    if not type(top) is type(left) is type(height) is type(width) is int:
        top, left = integer(top, "top"), integer(left, "left")
        height, width = integer(height, "height"), integer(width, "width")
    check_sides(height, width, "height and width")
    if top >= 0 and left >= 0 and surely(top + height <= image.height) and surely(left + width <= image.width):
        return Crop(top, left, height, width)
    # Further out there are only more zeros.
    top, left = smaller(larger(top, -height), image.height), smaller(larger(left, -width), image.width)
    return Pad(top, left, height, width, Border.CONSTANT, (), interleaved)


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


def pad(image: ImageSpec, padding: Size, fill: Fill = None, padding_mode: str = "constant") -> list[Stage]:
    sides = integers(padding, "padding", (1, 2, 4))
    left, top, right, bottom = sides * (4 // len(sides))
    if padding_mode not in _BORDERS:
        raise ValueError(f"padding_mode must be one of {', '.join(_BORDERS)}, got {padding_mode!r}")
    if image.is_mask and isinstance(fill, (list, tuple)):
        raise ValueError(f"fill must be one number for a mask, got {fill}")
    fills = () if fill is None else numbers(fill, "fill")
    if len(fills) > 1 and padding_mode != "constant":
        raise ValueError(f"fill must be one number with padding_mode {padding_mode!r}, got {fill}")
    if fill is not None and not broadcasts(len(fills), image.channels):
        raise RuntimeError(f"fill must have 1 or {image.channels} values, got {len(fills)}")
    if len(fills) == 1 and padding_mode == "constant":
        _check_fill_fits(fills[0], image.dtype)

    # What negative padding leaves of the image.
    inner = Crop(
        max(-top, 0),
        max(-left, 0),
        image.height + min(top, 0) + min(bottom, 0),
        image.width + min(left, 0) + min(right, 0),
    )
    height, width = image.height + top + bottom, image.width + left + right
    if min(height, width) < 0:
        raise RuntimeError(f"padding {padding} removes more than the {image.height} x {image.width} image")
    check_sides(height, width, "padding")
    check_sides(inner.height, inner.width, "negative padding")
    border = _BORDERS[padding_mode]
    if border == Border.REFLECT and (max(top, bottom) >= image.height or max(left, right) >= image.width):
        raise RuntimeError(
            f"padding must be less than the sides, {image.height} x {image.width}, to reflect: {padding}"
        )
    if border == Border.CONSTANT and (image.interleaved or image.order) and max(sides) <= 0:
        return [inner, Copy(None)]  # torch then only clones
    if border != Border.SYMMETRIC:
        return [Pad(-top, -left, height, width, border, fills, image.channels_last_batch)]
    if max(top, bottom) > inner.height or max(left, right) > inner.width:
        raise IndexError(f"symmetric padding must not exceed the sides, {inner.height} x {inner.width}: {padding}")
    stages: list[Stage] = [inner, Pad(-max(top, 0), -max(left, 0), height, width, border, (), False)]
    if image.order is not None:  # torchvision indexes the rows and columns, and leaves the others in their order
        rank = len(image.order)
        stages.append(Strides((*[dim for dim in image.order if dim < rank - 2], rank - 2, rank - 1)))
    return stages


def _check_fill_fits(fill: float, dtype: torch.dtype) -> None:
    if dtype == torch.uint8 and -1 <= fill < 0:
        raise Unsupported("fill is negative")  # torch's answer depends on its release
    fits = 0 <= fill <= 255 if dtype == torch.uint8 else abs(fill) <= torch.finfo(dtype).max or not math.isfinite(fill)
    if not fits:
        raise RuntimeError(f"fill must fit {dtype}, got {fill}")


def resize(
    image: ImageSpec,
    size: Size | None,
    interpolation: Interpolation = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> list[Stage]:
    return resized(image, image.height, image.width, image.gapless, size, interpolation, max_size, antialias)


def resized_crop(
    image: ImageSpec,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = "bilinear",
    antialias: bool | None = True,
) -> list[Stage]:
    if height <= 0 or width <= 0:
        raise RuntimeError(f"height and width must be positive, got {height} and {width}")
    box = cropped(image, top, left, height, width, image.channels_last_batch)
    gapless = image.stays_gapless(box.height, box.width) if isinstance(box, Crop) else box.interleaved
    return [box, *resized(image, box.height, box.width, gapless, size, interpolation, None, antialias)]


def resized(
    image: ImageSpec,
    old_height: int,
    old_width: int,
    gapless: bool,
    size: Size | None,
    interpolation: Interpolation,
    max_size: int | None,
    antialias: bool | None,
    is_v1: bool = False,
) -> list[Stage]:
    mode = interpolation_name(interpolation)
    if image.is_mask and mode != "nearest-exact":
        mode = "nearest"
    if mode == "lanczos" and not antialias:
        raise ValueError(f"antialias must be True for Lanczos interpolation, got {antialias}")
    height, width = resized_size(old_height, old_width, size, max_size)
    if surely(height == old_height) and surely(width == old_width):
        return []
    if mode not in _FILTERS:
        raise NotImplementedError(f"interpolation must be one of {', '.join(_FILTERS)} for tensors, got {mode!r}")
    if height <= 0 or width <= 0:
        raise RuntimeError(f"size must give a positive height and width, got {height} x {width} from {size}")
    if height > MAX_SIDE or width > MAX_SIDE:
        check_sides(height, width, "size")

    kind = _FILTERS[mode][1 if antialias else 0]
    between = old_height * width if kind >= Filter.BILINEAR else 0
    if type(between) is int and between > MAX_BETWEEN_PASSES and old_height > height and width > old_width:
        raise Unsupported(f"a resize may have at most {MAX_BETWEEN_PASSES} pixels between its passes, got {between}")
    fixed_point = not is_v1 and (_BILINEAR_IS_FIXED_POINT or mode != "bilinear")
    # torch's CPU has two kernels for each of these two filters.
    if kind in (Filter.NEAREST_EXACT, Filter.BILINEAR) and image.source.is_cpu:
        is_cast = kind == Filter.BILINEAR and image.dtype != torch.float32
        is_packed = image.interleaved and (gapless or is_cast) and image.channels > 3
        by_pixels = is_packed or surely(height + width <= SMALL_RESIZE)
        if kind == Filter.NEAREST_EXACT:
            kind = Filter.NEAREST_EXACT_ROUNDED if _TORCH_FUSES and not by_pixels else kind
        elif not (fixed_point and image.dtype == torch.uint8) and (by_pixels or (image.channels == 3 and _alone())):
            kind = Filter.BILINEAR_AT_ONCE
    if is_v1:
        return [Resize(height, width, kind, False, image.channels_last)]
    stage = Resize(height, width, kind, fixed_point, image.interleaved and (gapless or not image.single))
    return [stage, Strides(short_batch=True)] if stage.interleaved and image.source.ndim == 4 else [stage]


@torch.compiler.assume_constant_result
def _alone() -> bool:
    return torch.get_num_threads() == 1


def resized_size(height: Each, width: Each, size: Size | None, max_size: int | None) -> tuple[int, int]:
    # No branch asks which side is shorter, so that one compiled graph serves both orientations.
    if size is None:
        if not isinstance(max_size, (int, torch.SymInt)):
            raise ValueError(f"max_size must be an integer when size is None, got {max_size!r}")
        return _scaled(height, width, max_size, larger(height, width))
    sides = integers(size, "size", (1, 2))
    if len(sides) == 2:
        if max_size is not None:
            raise ValueError(f"max_size needs size to be one number or None, got size {size}")
        return sides[0], sides[1]
    height, width = with_shorter_side(height, width, sides[0])
    if max_size is None:
        # This changes nothing, but shows an exporter that a crop of that size fits.
        return (larger(height, sides[0]), larger(width, sides[0])) if is_exporting() else (height, width)
    if integer(max_size, "max_size") <= sides[0]:
        raise ValueError(f"max_size must be greater than size, got {max_size} and {sides[0]}")
    longer = larger(height, width)
    return _scaled(height, width, choose(longer > max_size, max_size, longer), longer)


def with_shorter_side(height: Each, width: Each, side: Each) -> tuple[Each, Each]:
    return _scaled(height, width, side, height + width - larger(height, width))


def _scaled(height: int, width: int, numerator: int, denominator: int) -> tuple[int, int]:
    return height * numerator // denominator, width * numerator // denominator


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
