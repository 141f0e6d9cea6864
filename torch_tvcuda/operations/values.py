"""Operations that change the type or the scale of values."""

from collections.abc import Sequence
from typing import Any

import torch
from torchvision.transforms.v2 import functional as stock

from ..engine.constants import DTYPES, MAX_CHANNELS, Opcode, Unsupported
from ..engine.spec import ImageSpec
from ..engine.stages import Channels, InPlace, Stage, Step
from ..sources.sixteen import SIXTEEN_BITS
from .arguments import broadcasts, numbers, v1_needs
from .records import Function, InV1, operation

Statistic = float | Sequence[float] | torch.Tensor
HALVES = (torch.float16, torch.bfloat16)
NARROW_INTEGERS = (torch.uint8, torch.int8, torch.uint16, torch.int16)


def _cast_without_wrapping(
    function: Function, image: torch.Tensor, dtype: torch.dtype = torch.float32, scale: bool = False
) -> torch.Tensor:
    if scale and dtype in HALVES and not image.is_floating_point():
        return function(image, torch.float32, True).to(dtype)  # a wide integer would overflow before it is scaled
    wraps = image.dtype in HALVES or (image.dtype, dtype) == (torch.float32, torch.uint16)
    if scale and wraps and dtype in (*NARROW_INTEGERS, torch.int32):
        # 1.0 would round up to one past the maximum.
        top, wide = torch.iinfo(dtype).max, image.double() if dtype == torch.int32 else image.float()
        return (wide * (top + 0.999)).clamp(max=top).to(dtype)
    return function(image, dtype, scale)


def through_float32(function: Function, image: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The correction for operations that convert to floats and back themselves."""
    if image.dtype != torch.uint16 and image.dtype not in HALVES:
        return function(image, *arguments, **keywords)
    result = function(stock.to_dtype_image(image, torch.float32, True), *arguments, **keywords)
    return _cast_without_wrapping(stock.to_dtype_image, result, image.dtype, True)


def _v1_cast_without_wrapping(
    kernel: Function, image: torch.Tensor, dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    return _cast_without_wrapping(lambda image, dtype, _: kernel(image, dtype), image, dtype, True)


def _v1_convert(image: ImageSpec, dtype: torch.dtype = torch.float32) -> list[Stage]:
    stages = to_dtype(image, dtype, True)
    # On CUDA torch divides by a constant through its reciprocal, as v2 does everywhere.
    divides = stages and image.dtype == torch.uint8 and image.source.is_cpu
    return [Step(Opcode.DIVIDE, dtype, (255.0,))] if divides else stages


@operation(InV1(_v1_cast_without_wrapping, _v1_convert, "convert_image_dtype"), _cast_without_wrapping)
def to_dtype(image: ImageSpec, dtype: torch.dtype = torch.float32, scale: bool = False) -> list[Stage]:
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype, got {dtype!r}")
    if dtype == image.dtype:
        return []
    if dtype not in DTYPES:
        raise Unsupported(f"dtype must be uint8, float16, bfloat16 or float32, got {dtype}")
    if image.dtype in SIXTEEN_BITS and dtype == torch.uint8:
        raise Unsupported(f"the kernels do not convert {image.dtype} to uint8")
    if image.dtype in SIXTEEN_BITS and scale:
        return [Step(Opcode.MULTIPLY, dtype, (1 / torch.iinfo(image.dtype).max,))]
    return [*scaling(image.dtype, dtype)] if scale and not image.is_mask else [Step(Opcode.ROUND, dtype)]


def scaling(source: torch.dtype, target: torch.dtype) -> list[Step]:
    if source == target:
        return []
    if torch.uint8 not in (source, target):
        return [Step(Opcode.ROUND, target)]
    # Just under 256, so that each level takes an equal share of [0, 1] and 1 gives 255.
    return [Step(Opcode.MULTIPLY, target, (255.999 if target == torch.uint8 else 1 / 255,))]


@operation(InV1())
def normalize(image: ImageSpec, mean: Statistic, std: Statistic, inplace: bool = False) -> list[Stage]:
    dtype = image.dtype
    if dtype == torch.uint8:
        raise TypeError(f"normalize needs floating-point images, got {dtype}: call to_dtype first")
    means, stds = numbers(mean, "mean"), numbers(std, "std")
    v1_needs(image, len(means) <= image.channels)
    if 0.0 in stds:
        if not isinstance(std, (list, tuple, int, float)):
            raise Unsupported("std holds a zero")  # which torchvision lets pass in a tensor
        raise ValueError(f"std must not be zero, got {std}")
    channels = len(means) if image.channels == 1 and not inplace else image.channels
    if not broadcasts(len(means), channels) or not means:
        raise RuntimeError(f"mean must have 1 or {image.channels} values, got {len(means)}")
    if not broadcasts(len(stds), channels) or not stds:
        raise RuntimeError(f"std must have 1 or {channels} values, got {len(stds)}")
    if channels > MAX_CHANNELS:
        raise Unsupported(f"mean may have at most {MAX_CHANNELS} values, got {channels}")
    steps = Step(Opcode.SUBTRACT, dtype, means), Step(Opcode.DIVIDE, dtype, stds)
    if inplace:
        return [InPlace(steps)]
    return [*steps] if channels == image.channels else [Channels(channels), *steps]
