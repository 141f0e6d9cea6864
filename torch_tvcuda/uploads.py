"""Keeps the host's tensors from CUDA operators in compiled graphs.

An operator takes parameters from the host, but Inductor would put it in a CUDA graph, which replays the values that it
first saw. So in a trace each such tensor goes through `upload`, at which Inductor splits the graph.
"""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

from . import _library  # noqa: F401
from .rows import uploaded


def _with_uploads(mode: FunctionalTensorMode, operator: Any, types: Any, args: Any, kwargs: Any) -> Any:
    images = tree_leaves(args[0])
    if images and images[0].is_cuda:
        device = images[0].device
        with mode:
            args, kwargs = tree_map_only(
                Tensor, lambda each: uploaded(each, device) if each.is_cpu else each, (args, kwargs)
            )
    return mode.__torch_dispatch__(operator, types, args, kwargs)


for _name in torch._C._dispatch_get_all_op_names():
    if _name.startswith("tvcuda::") and _name not in ("tvcuda::upload", "tvcuda::draw_from"):
        torch.library.register_torch_dispatch(_name, FunctionalTensorMode, _with_uploads)
