"""Memory for results that kernels write into."""

import math
from collections.abc import Sequence

import torch

from .._compat.tracing import can_wait
from . import library  # noqa: F401

_LARGE = 4 << 20  # bytes, below which huge pages and recycling gain nothing


def empty_result(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device, strides: Sequence[int] | None = None
) -> torch.Tensor:
    """Without `strides`, it is contiguous."""
    if device.type == "cpu" and can_wait() and math.prod(shape) * dtype.itemsize >= _LARGE:
        strides = strides or [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        return torch.ops.tvcuda_memory.empty(shape, strides, dtype)
    if strides is None:
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)
