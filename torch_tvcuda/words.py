"""Lets kernels that only copy take any integer dtype, as an image whose channels are the bytes of each value."""

import torch
from torch import Tensor

from .stages import DTYPES


def as_bytes(planes: Tensor) -> Tensor:
    """(..., H, W) as (..., bytes, H, W). A dtype that the kernels have counts as one byte."""
    if planes.dtype in DTYPES:
        return planes.unsqueeze(-3)
    return planes.unsqueeze(-1).view(torch.uint8).movedim(-1, -3)


def from_bytes(images: Tensor, dtype: torch.dtype) -> Tensor:
    """The reverse. Bytes must be interleaved."""
    if dtype in DTYPES:
        return images.squeeze(-3)
    return images.movedim(-3, -1).view(dtype).squeeze(-1)


def bytes_of(value: float, dtype: torch.dtype) -> list[int]:
    if dtype == torch.bool:
        return [int(value != 0)]
    limits = torch.iinfo(dtype)
    if not limits.min <= value <= limits.max:
        raise RuntimeError(f"fill must fit {dtype}, got {value}")
    return [int(value) >> 8 * index & 255 for index in range(dtype.itemsize)]
