"""What torch.compile and torch.export must know of our operators: each result's shape, and where arguments must lie."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as stock

from . import functional
from ._compat.aoti import mend_dtype_arguments
from ._compat.pytorch import FunctionalTensorMode, our_operators, schema_of, tree_leaves, tree_map_only
from .engine.packing import uploaded
from .operations.own_arguments import regions
from .operations.standardize import ranges_of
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
@torch.library.register_fake("tvcuda::box_blur")
@torch.library.register_fake("tvcuda::sharpen")
@torch.library.register_fake("tvcuda::add_noise")
@torch.library.register_fake("tvcuda::compress")
def _same_size(images: torch.Tensor, *arguments: Any) -> torch.Tensor:
    return _empty_images(images, images.shape[-2:], *arguments[-3:])


@torch.library.register_fake("tvcuda::gather")
@torch.library.register_fake("tvcuda::resample")
@torch.library.register_fake("tvcuda::pillow_resample")
@torch.library.register_fake("tvcuda::pillow_warp")
def _of_given_size(images: torch.Tensor, rows: Any, fills: Any, size: Sequence[int], *arguments: Any) -> torch.Tensor:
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


_INTO = (
    "gather",
    "resample",
    "reduce",
    "blur",
    "sharpen",
    "warp",
    "add_noise",
    "compress",
    "pillow_resample",
    "pillow_warp",
)
for _name in ("pixel_", "paste_", "erase_", *(f"{family}_into" for family in _INTO)):
    torch.library.register_fake(f"tvcuda::{_name}", lambda *arguments: None)


# A named operator never reads a pixel itself, so on fake tensors it comes down to the fakes above.
for _name, _run in OPERATORS.items():
    torch.library.register_fake(f"tvcuda::{_name}", _run)


@torch.library.custom_op("tvcuda::upload_regions", mutates_args=[], tags=[torch.Tag.cudagraph_unsafe])
def upload_regions(images: Tensor, roi: Tensor, roi_format: str | None) -> Tensor:
    """Refuses an empty region while the host can still read it. Without a format, the regions are standardize's."""
    if roi_format is None:
        ranges_of(roi, images.shape[1:])
    else:
        regions(roi, roi_format, images)
    return torch.ops.tvcuda.upload(images, roi)


@upload_regions.register_fake
def _(images: Tensor, roi: Tensor, roi_format: str | None) -> Tensor:
    return images.new_empty(roi.shape, dtype=roi.dtype)


def _by_torchvision(name: str, images: Tensor, **arguments: Any) -> Any:
    points = {"startpoints": None, "endpoints": None} if name == "perspective" else {}
    return tree_map_only(Tensor, Tensor.clone, getattr(functional, name)(images, **points, **arguments))


def _with_uploads(mode: FunctionalTensorMode, operator: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """An operator takes parameters from the host, but a CUDA graph would replay the values that it first saw.

    So in a trace each such tensor goes through `upload`, at which Inductor splits the graph. The same hook gives the
    ONNX exporter torchvision's graph for a named operator.
    """
    images, schema = tree_leaves(args[0]), schema_of(operator)
    name = schema.name.removeprefix("tvcuda::")
    defaults = {each.name: each.default_value for each in schema.arguments}
    given = defaults | dict(zip(defaults, args)) | kwargs
    if torch.onnx.is_in_onnx_export() and hasattr(stock, name):
        with mode:
            return _by_torchvision(name, **given)
    if images and images[0].is_cuda:
        device, roi = images[0].device, given.get("roi")

        def upload(tensor: Tensor) -> Tensor:
            if not tensor.is_cpu:
                return tensor
            return (
                upload_regions(images[0], roi, given.get("roi_format")) if tensor is roi else uploaded(tensor, device)
            )

        with mode:
            args, kwargs = tree_map_only(Tensor, upload, (args, kwargs))
    return mode.__torch_dispatch__(operator, types, args, kwargs)


for _name in set(our_operators()) - {"tvcuda::upload", "tvcuda::upload_regions", "tvcuda::draw_from"}:
    torch.library.register_torch_dispatch(_name, FunctionalTensorMode, _with_uploads)
