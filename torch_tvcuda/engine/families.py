"""The family operators, each of which is one compiled kernel, and the few torch calls that a plan may hold."""

import sys
from typing import Any

import torch

from .._compat.pytorch import call_boxed, handle_of
from . import library  # noqa: F401
from .spec import Order
from .stages import Crop

_families = torch.ops.tvcuda
pixel = _families.pixel.default
gather = _families.gather.default
resample = _families.resample.default
reduce = _families.reduce.default
blur = _families.blur.default
sharpen = _families.sharpen.default
warp = _families.warp.default
warp_by_map = _families.warp_by_map.default
measure = _families.measure.default
add_noise = _families.add_noise.default
compress = _families.compress.default
select_channels = _families.select_channels.default
pillow_resample = _families.pillow_resample.default
pillow_warp = _families.pillow_warp.default
box_blur = _families.box_blur.default
pixel_ = _families.pixel_.default
paste_ = _families.paste_.default
gather_into = _families.gather_into.default
resample_into = _families.resample_into.default
reduce_into = _families.reduce_into.default
blur_into = _families.blur_into.default
sharpen_into = _families.sharpen_into.default
warp_into = _families.warp_into.default
add_noise_into = _families.add_noise_into.default
compress_into = _families.compress_into.default
pillow_resample_into = _families.pillow_resample_into.default
pillow_warp_into = _families.pillow_warp_into.default
erase_ = _families.erase_.default
draw_boxes = _families.draw_boxes.default


# The name of an operator or function in this module, and its arguments. The last two fields make a view to call it on:
# the number of channels to repeat the image to, or 0, and the index of a crop, or None.
Call = tuple[str, tuple[Any, ...], int, Any]


def run(calls: list[Call], images: torch.Tensor, directly: bool = False) -> torch.Tensor:
    """`directly` spares each operator the search for __torch_function__, which takes a third of its call."""
    for name, arguments, channels, crop in calls:
        if channels:
            images = images.expand(*images.shape[:-3], channels, -1, -1)
        if crop is not None:
            images = images[crop]
        if directly and name[0] != "_":
            images = call_boxed(handle_of(_BY_NAME[name]), images, *arguments)
        else:
            images = getattr(_THIS, name)(images, *arguments)
    return images


_THIS = sys.modules[__name__]
_BY_NAME = vars(_THIS)


def _view(images: torch.Tensor) -> torch.Tensor:
    return images


def _as_bits_of(images: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return images.view(dtype)


def _as_dtype(images: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return images.to(dtype)


def _as_floats(images: torch.Tensor, box: Crop) -> torch.Tensor:
    """Only the box gets its values."""
    top, left, height, width = box
    floats, part = (
        torch.empty_like(images, dtype=torch.float32),
        (..., slice(top, top + height), slice(left, left + width)),
    )
    floats[part].copy_(images[part])
    return floats


def _transpose(images: torch.Tensor) -> torch.Tensor:
    return images.mT


def _in_order(images: torch.Tensor, order: Order) -> torch.Tensor:
    if images.permute(order).is_contiguous():
        return images
    return torch.empty_permuted(images.shape, order, dtype=images.dtype, device=images.device).copy_(images)


def _short_batch(images: torch.Tensor) -> torch.Tensor:
    return images.as_strided_(images.shape, (images.shape[1], *images.stride()[1:]))


def _overwrite(images: torch.Tensor, program: torch.Tensor) -> torch.Tensor:
    pixel_(images, program)
    return images


def _paste(images: torch.Tensor, box: Crop, values: torch.Tensor) -> torch.Tensor:
    region = images[..., box.top : box.top + box.height, box.left : box.left + box.width]
    paste_(region, values.expand(region.shape))
    return images
