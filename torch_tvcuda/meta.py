"""Fake implementations, which tell torch.compile and torch.export the shape of each result."""

from collections.abc import Sequence
from typing import Any

import torch

from ._aoti import mend_dtype_arguments
from .ops import OPERATORS


def _empty_images(
    like: torch.Tensor, size: Sequence[int], channels: int, dtype: torch.dtype, channels_last: bool
) -> torch.Tensor:
    mend_dtype_arguments()  # here, since importing Inductor is slow and only tracing needs it
    shape = (*like.shape[:-3], channels, *size)
    *batch, channel, row, column = range(len(shape))
    order = (*batch, row, column, channel) if channels_last else (*batch, channel, row, column)
    return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)


# Every family ends with the same three arguments for its output.
@torch.library.register_fake("tvcuda::pixel")
@torch.library.register_fake("tvcuda::reduce")
@torch.library.register_fake("tvcuda::blur")
@torch.library.register_fake("tvcuda::sharpen")
@torch.library.register_fake("tvcuda::add_noise")
@torch.library.register_fake("tvcuda::compress")
def _same_size(images: torch.Tensor, *arguments: Any) -> torch.Tensor:
    return _empty_images(images, images.shape[-2:], *arguments[-3:])


@torch.library.register_fake("tvcuda::gather")
@torch.library.register_fake("tvcuda::resample")
def _windowed(images: torch.Tensor, windows: Any, fills: Any, size: Sequence[int], *arguments: Any) -> torch.Tensor:
    return _empty_images(images, size, *arguments[-3:])


@torch.library.register_fake("tvcuda::warp")
def _warp(
    images: torch.Tensor, matrices: Any, displacement: Any, fills: Any, size: Sequence[int], *arguments: Any
) -> torch.Tensor:
    return _empty_images(images, size, *arguments[-3:])


@torch.library.register_fake("tvcuda::warp_by_map")
def _warp_by_map(images: torch.Tensor, maps: torch.Tensor, *arguments: Any) -> torch.Tensor:
    return _empty_images(images, maps.shape[1:3], *arguments[-3:])


@torch.library.register_fake("tvcuda::measure")
def _measure(images: torch.Tensor, regions: Any, inclusive: bool, means: Any, wanted: int) -> list[torch.Tensor]:
    total = torch.float32 if images.is_floating_point() else torch.int64
    dtypes = total, images.dtype, images.dtype, torch.float32, torch.float32
    shape = (*images.shape[:-3], images.shape[-3] + 1)
    return [images.new_empty(shape, dtype=dtype) for bit, dtype in enumerate(dtypes) if wanted >> bit & 1]


@torch.library.register_fake("tvcuda::select_channels")
def _select_channels(images: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    return images.new_empty(images.shape)


@torch.library.register_fake("tvcuda::upload")
def _upload(like: torch.Tensor, host: torch.Tensor) -> torch.Tensor:
    return like.new_empty(host.shape, dtype=host.dtype)


@torch.library.register_fake("tvcuda::draw_boxes")
def _draw_boxes(uniforms: torch.Tensor, *arguments: Any) -> torch.Tensor:
    return uniforms.new_empty((4, uniforms.shape[0]), dtype=torch.int32)


_INTO = ("gather", "resample", "reduce", "blur", "sharpen", "warp", "add_noise", "compress")
for _name in ("pixel_", "paste_", "erase_", *(f"{family}_into" for family in _INTO)):
    torch.library.register_fake(f"tvcuda::{_name}", lambda *arguments: None)


# A named operator never reads a pixel itself, so on fake tensors it comes down to the fakes above.
for _name, _run in OPERATORS.items():
    torch.library.register_fake(f"tvcuda::{_name}", _run)
