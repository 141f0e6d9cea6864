"""Fake implementations, which tell torch.compile and torch.export the shape of each result."""

from collections.abc import Sequence
from typing import Any

import torch

from .ops import OPERATORS


def _empty_images(like: torch.Tensor, size: Sequence[int], dtype: torch.dtype, channels_last: bool) -> torch.Tensor:
    shape = (*like.shape[:-2], *size)
    *batch, channel, row, column = range(len(shape))
    order = (*batch, row, column, channel) if channels_last else (*batch, channel, row, column)
    return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)


@torch.library.register_fake("tvcuda::gather")
@torch.library.register_fake("tvcuda::resample")
def _windowed(
    images: torch.Tensor,
    windows: torch.Tensor,
    fills: torch.Tensor | None,
    programs: torch.Tensor | None,
    size: Sequence[int],
    dtype: torch.dtype,
    channels_last: bool,
    *filtering: Any,
) -> torch.Tensor:
    return _empty_images(images, size, dtype, channels_last)


@torch.library.register_fake("tvcuda::pixel")
def _pixel(
    images: torch.Tensor, programs: torch.Tensor | None, dtype: torch.dtype, channels_last: bool
) -> torch.Tensor:
    return _empty_images(images, images.shape[-2:], dtype, channels_last)


@torch.library.register_fake("tvcuda::pixel_")
def _pixel_(images: torch.Tensor, programs: torch.Tensor) -> None:
    return None


# A named operator never reads a pixel itself, so on fake tensors it comes down to the fakes above.
for _name, _run in OPERATORS.items():
    torch.library.register_fake(f"tvcuda::{_name}", _run)
