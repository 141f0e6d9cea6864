"""Keeps the host's tensors from CUDA operators in compiled graphs.

An operator takes parameters from the host, but Inductor would put it in a CUDA graph, which replays the values that it
first saw. So in a trace each such tensor goes through `upload`, at which Inductor splits the graph.

The same hook gives the ONNX exporter torchvision's graph for a named operator.
"""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torchvision.transforms.v2 import functional as stock

from . import functional
from .extras.arguments import regions
from .extras.standardize import ranges_of
from .rows import uploaded

_OUTSIDE_GRAPHS = ("tvcuda::upload", "tvcuda::upload_regions", "tvcuda::draw_from")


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
    images = tree_leaves(args[0])
    defaults = {each.name: each.default_value for each in operator._schema.arguments}
    given = defaults | dict(zip(defaults, args)) | kwargs
    if torch.onnx.is_in_onnx_export() and hasattr(stock, operator._opname):
        with mode:
            return _by_torchvision(operator._opname, **given)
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


for _name in torch._C._dispatch_get_all_op_names():
    if _name.startswith("tvcuda::") and _name not in _OUTSIDE_GRAPHS:
        torch.library.register_torch_dispatch(_name, FunctionalTensorMode, _with_uploads)
