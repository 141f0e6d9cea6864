"""Reads the kinds of argument that the operations which torchvision lacks share."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._compat.tracing import is_traced
from ..engine.constants import DTYPES
from ..sources.tensors import check_covered
from .arguments import broadcasts, one_of

Values = float | Sequence[float] | None


def check_dtype(tensor: Tensor) -> None:
    if tensor.dtype not in DTYPES and tensor.dtype != torch.int8:
        raise TypeError(f"the input must be uint8, int8, float16, bfloat16 or float32, got {tensor.dtype}")


def check_images(images: Tensor) -> None:
    if images.ndim < 3 or 0 in images.shape[-3:]:
        raise ValueError(f"the input must have shape (..., C, H, W) and some pixels, got {tuple(images.shape)}")
    check_covered(images)


def border_values(value: Values, channels: int, dtype: torch.dtype) -> list[Any]:
    """Reads one value, or one for each channel, as the dtype holds it. Integers round and saturate."""
    values: list[Any] = list(value) if isinstance(value, (list, tuple)) else [0 if value is None else value]
    if not broadcasts(len(values), channels):
        raise ValueError(f"value must have 1 or {channels} numbers, got {len(values)}")
    if dtype.is_floating_point:
        return [float(each) for each in values]
    if any(each != each for each in values):
        raise ValueError(f"value must be a number for {dtype}, got {value}")
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return [round(min(max(each, low), high)) for each in values]


def for_each_image(values: Tensor, name: str, images: Tensor, lengths: tuple[int, ...]) -> Tensor:
    """`values` as one row, or as a stack that divides the images: it may leave out the last leading dimensions."""
    shape, leading = tuple(values.shape) or (1,), images.shape[:-3]
    if not any(shape[-1] == length for length in lengths) or (
        math.prod(shape[:-1]) != 1 and shape[:-1] != leading[: len(shape) - 1]
    ):
        raise ValueError(
            f"{name} must have {' or '.join(map(str, sorted(set(lengths))))} values, for all images or for each of "
            f"{tuple(leading)}, got shape {tuple(values.shape)}"
        )
    return values.reshape(-1, shape[-1])


def check_whole_numbers(roi: Tensor) -> None:
    if roi.is_floating_point() or roi.is_complex() or roi.dtype == torch.bool:
        raise TypeError(f"roi must hold integers, got {roi.dtype}")


def is_readable(values: Tensor) -> bool:
    """Whether the host can read these values at once: they are on the CPU, and not in a trace."""
    return values.is_cpu and not is_traced(values)


def regions(roi: Tensor, roi_format: str, images: Tensor) -> tuple[Tensor, bool]:
    """Rows of int32, and whether they end with a last column and row."""
    inclusive = one_of("roi_format", roi_format, {"xywh": False, "ltrb": True})
    check_whole_numbers(roi)
    roi = for_each_image(roi, "roi", images, (4,))
    height, width = images.shape[-2:]
    for index, (x, y, third, fourth) in enumerate(roi.tolist() if is_readable(roi) else []):
        right, bottom = (third + 1, fourth + 1) if inclusive else (x + third, y + fourth)
        if min(right, width) <= max(x, 0) or min(bottom, height) <= max(y, 0):
            region = x, y, third, fourth
            raise ValueError(f"roi {index}, {roi_format} {region}, holds no pixel of the {height} x {width} image")
    if roi.dtype == torch.int32:
        return roi, inclusive
    start, rest = roi.long().split(2, 1)
    return torch.cat([start, rest if inclusive else start + rest - 1], 1).clamp(-1, 2**30).int(), True
