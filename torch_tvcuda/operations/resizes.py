"""Resizes."""

import platform
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

from .._compat.tracing import is_exporting, surely
from .._compat.vision import resizes_in_fixed_point
from ..engine.constants import MAX_BETWEEN_PASSES, MAX_SIDE, NEAREST_FILTERS, Dialect, Filter, Unsupported
from ..engine.each import Each, choose, larger, varies
from ..engine.spec import ImageSpec
from ..engine.stages import Crop, Resize, Stage, Strides
from .arguments import Interpolation, Size, check_sides, integer, integers, interpolation_name, v1_needs
from .geometry import crop, crop_from_near
from .records import Function, InV1, operation
from .values import NARROW_INTEGERS

_TORCH_FUSES = torch.backends.cpu.get_cpu_capability().startswith("AVX") or platform.machine() == "aarch64"
_BILINEAR_IS_FIXED_POINT = resizes_in_fixed_point(InterpolationMode.BILINEAR)
_SMALL = 128  # in height plus width, up to which torch's CPU takes another kernel
BILINEAR = InterpolationMode.BILINEAR

# Without antialiasing, and with.
_FILTERS = {
    "nearest": (Filter.NEAREST, Filter.NEAREST),
    "nearest-exact": (Filter.NEAREST_EXACT, Filter.NEAREST_EXACT),
    "bilinear": (Filter.BILINEAR, Filter.ANTIALIASED_BILINEAR),
    "bicubic": (Filter.BICUBIC, Filter.ANTIALIASED_BICUBIC),
    "lanczos": (Filter.ANTIALIASED_LANCZOS, Filter.ANTIALIASED_LANCZOS),
}


def saturating(function: Function, image: torch.Tensor, interpolation: Any) -> torch.Tensor:
    # Overshoot would wrap.
    if image.dtype not in NARROW_INTEGERS or interpolation_name(interpolation) not in ("bicubic", "lanczos"):
        return function(image)
    limits = torch.iinfo(image.dtype)
    return function(image.float()).clamp(limits.min, limits.max).round().to(image.dtype)


def _corrected_resize(
    function: Function,
    image: Tensor,
    size: Any,
    interpolation: Any = BILINEAR,
    max_size: Any = None,
    antialias: Any = True,
) -> torch.Tensor:
    def resize(image: torch.Tensor) -> torch.Tensor:
        result = function(image, size, interpolation, max_size, antialias)
        if result.shape[-1] != 1 or result.shape[-2] in (1, image.shape[-2]):
            return result
        # Antialiasing to a width of 1 repeats the first value; to a height of 1 it is right.
        return function(image.mT.contiguous(), [1, result.shape[-2]], interpolation, None, antialias).mT

    return resize(image) if image.dtype == torch.uint8 else saturating(resize, image, interpolation)


def _v1_resize(
    image: ImageSpec, size: Size, interpolation: str = "bilinear", antialias: bool | None = True
) -> list[Stage]:
    is_known = interpolation in ("nearest", "nearest-exact", "bilinear", "bicubic")
    v1_needs(image, is_known and image.source.ndim <= 4 and not isinstance(size, int) and len(size) == 2)
    return resize(image, size, interpolation, None, antialias)


@operation(InV1(lower=_v1_resize), _corrected_resize, moves_labels=True)
def resize(
    image: ImageSpec,
    size: Size | None,
    interpolation: Interpolation = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> list[Stage]:
    return _resized(image, image.height, image.width, image.gapless, size, interpolation, max_size, antialias)


def _corrected_resized_crop(
    function: Function,
    image: Tensor,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = BILINEAR,
    antialias: Any = True,
) -> Tensor:
    box = crop_from_near(stock.crop_image, image, top, left, height, width)
    return _corrected_resize(stock.resize_image, box, size, interpolation, None, antialias)


@operation(None, _corrected_resized_crop, moves_labels=True)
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
    box: Any = crop(image, top, left, height, width)[0]
    gapless = image.stays_gapless(box.height, box.width) if isinstance(box, Crop) else box.interleaved
    return [box, *_resized(image, box.height, box.width, gapless, size, interpolation, None, antialias)]


def _resized(
    image: ImageSpec, rows: int, columns: int, gapless: bool, size: Any, kind: Any, max_size: Any, antialias: Any
) -> list[Stage]:
    """`rows`, `columns` and `gapless` describe the part of the image that is resized."""
    mode = resize_mode(image, kind, antialias)
    height, width = resized_size(rows, columns, size, max_size)
    if surely(height == rows) and surely(width == columns):
        return []
    stage = resize_stage(image, height, width, mode, antialias, gapless)
    between = 0 if stage.filter in NEAREST_FILTERS else rows * width
    if type(between) is int and between > MAX_BETWEEN_PASSES and not fits_between_passes(rows, columns, height, width):
        raise Unsupported(f"a resize may have at most {MAX_BETWEEN_PASSES} pixels between its passes, got {between}")
    is_short = stage.interleaved and image.source.ndim == 4 and image.dialect == Dialect.V2
    return [stage, Strides(short_batch=True)] if is_short else [stage]


def fits_between_passes(rows: Each, columns: Each, height: Each, width: Each) -> Each:
    """What lies between the passes is limited only if it exceeds both the source and the result."""
    return (rows <= height) | (width <= columns) | (rows <= MAX_BETWEEN_PASSES // width)


def resize_mode(image: ImageSpec, interpolation: Interpolation, antialias: bool | None) -> str:
    mode = interpolation_name(interpolation)
    if image.is_mask and mode != "nearest-exact":
        return "nearest"
    if mode == "lanczos" and not antialias:
        raise ValueError(f"antialias must be True for Lanczos interpolation, got {antialias}")
    return mode


def resize_stage(
    image: ImageSpec, height: Each, width: Each, mode: str, antialias: bool | None, gapless: bool
) -> Resize:
    if mode not in _FILTERS:
        raise NotImplementedError(f"interpolation must be one of {', '.join(_FILTERS)} for tensors, got {mode!r}")
    if not varies(height, width):
        if height <= 0 or width <= 0:
            raise RuntimeError(f"size must give a positive height and width, got {height} x {width}")
        if height > MAX_SIDE or width > MAX_SIDE:
            check_sides(height, width, "size")
    kind, is_v1 = _FILTERS[mode][1 if antialias else 0], image.dialect == Dialect.V1
    fixed_point = not is_v1 and (_BILINEAR_IS_FIXED_POINT or mode != "bilinear")
    # torch's CPU has two kernels for each of these two filters.
    if kind in (Filter.NEAREST_EXACT, Filter.BILINEAR) and image.source.is_cpu:
        is_cast = image.dtype != torch.float32 and (kind == Filter.BILINEAR or image.dtype != torch.uint8)
        is_packed = image.interleaved and (gapless or is_cast) and image.channels > 3
        by_pixels = is_packed or surely(height + width <= _SMALL)
        if kind == Filter.NEAREST_EXACT:
            kind = choose(by_pixels, kind, Filter.NEAREST_EXACT_ROUNDED) if _TORCH_FUSES else kind
        elif not (fixed_point and image.dtype == torch.uint8):
            at_once = Filter.BILINEAR_AT_ONCE
            kind = at_once if image.channels == 3 and _has_one_thread() else choose(by_pixels, at_once, kind)
    interleaved = image.channels_last if is_v1 else image.interleaved and (gapless or not image.single)
    return Resize(height, width, kind, fixed_point, interleaved)


@torch.compiler.assume_constant_result
def _has_one_thread() -> bool:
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
