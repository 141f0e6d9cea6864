"""A batch in a CUDA graph that is captured by hand. A replay repeats the GPU's work, and none of the host's."""

from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..._compat.pytorch import DRAWS, OPERATOR_TYPES, tree_leaves, tree_map_only
from ...engine.packing import uploaded

_READS = frozenset({"tolist", "item", "nonzero", "__bool__", "__int__", "__float__", "__index__"})


class Capturing(TorchFunctionMode):
    """Inside, the sizes of a list's images stay on the host, which allocates by them, until they meet a draw."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        device = next((each.device for each in tensors if each.is_cuda), None)
        if device is not None and name in _READS:
            raise ValueError(
                "a CUDA graph cannot hold this pipeline: the host would have to read a value on the GPU, "
                "such as a drawn size, or which images a transform that goes image by image applies to"
            )
        if device is not None and _computes(function, name):
            args, kwargs = tree_map_only(
                Tensor, lambda each: uploaded(each, device) if each.is_cpu and each.ndim else each, (args, kwargs)
            )
        result = function(*args, **kwargs)
        if name in DRAWS and result.is_cpu:
            raise ValueError(
                "a CUDA graph cannot hold this pipeline: a transform that goes image by image draws on the host, "
                "so every replay would repeat its draw. explain() names such transforms"
            )
        return result


def _computes(function: Any, name: str) -> bool:
    """Our operators take the host's rows as they are, and a write must not go to a copy."""
    writes = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
    return not writes and not isinstance(function, OPERATOR_TYPES)
