"""Lowerings that change the type or the scale of values."""

from collections.abc import Sequence

import torch

from ..stages import DTYPES, MAX_CHANNELS, Channels, ImageSpec, InPlace, Operation, Stage, Step, Unsupported
from .arguments import broadcasts, numbers

Statistic = float | Sequence[float] | torch.Tensor


def to_dtype(image: ImageSpec, dtype: torch.dtype = torch.float32, scale: bool = False) -> list[Stage]:
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype, got {dtype!r}")
    if dtype == image.dtype:
        return []
    if dtype not in DTYPES:
        raise Unsupported(f"dtype must be uint8, float16, bfloat16 or float32, got {dtype}")
    return [*scaling(image.dtype, dtype)] if scale and not image.is_mask else [Step(Operation.ROUND, dtype, (0.0,))]


def scaling(source: torch.dtype, target: torch.dtype) -> list[Step]:
    if source == target:
        return []
    if torch.uint8 not in (source, target):
        return [Step(Operation.ROUND, target, (0.0,))]
    # Just under 256, so that each level takes an equal share of [0, 1] and 1 gives 255.
    return [Step(Operation.MULTIPLY, target, (255.999 if target == torch.uint8 else 1 / 255,))]


def normalize(image: ImageSpec, mean: Statistic, std: Statistic, inplace: bool = False) -> list[Stage]:
    dtype = image.dtype
    if dtype == torch.uint8:
        raise TypeError(f"normalize needs floating-point images, got {dtype}: call to_dtype first")
    means, stds = numbers(mean, "mean"), numbers(std, "std")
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
    steps = Step(Operation.SUBTRACT, dtype, means), Step(Operation.DIVIDE, dtype, stds)
    if inplace:
        return [InPlace(steps)]
    return [*steps] if channels == image.channels else [Channels(channels), *steps]
