"""Changes to the type or the scale of values."""

from typing import Any

import numpy
import torch
from torch import Tensor
from torch.cuda import Stream

from ..operations.values import Statistic
from ..sources.arrays import Layout, Producer, is_read_only
from .calls import call


def to_dtype(
    inpt: Producer,
    dtype: object = torch.float32,
    scale: bool = False,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Casts. With `scale`, uint8's [0, 255] corresponds to a float's [0, 1]. `dtype` may be NumPy's, or a name."""
    return call("to_dtype", inpt, _torch_dtype(dtype), scale, layout=layout, stream=stream)


def normalize(
    inpt: Producer,
    mean: Statistic,
    std: Statistic,
    inplace: bool = False,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Computes (inpt - mean) / std, with one value for all channels or one for each."""
    return call("normalize", inpt, mean, std, inplace and not is_read_only(inpt), layout=layout, stream=stream)


def _torch_dtype(dtype: Any) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        return dtype
    name = (
        dtype if isinstance(dtype, str) else numpy.dtype(dtype).name if isinstance(dtype, (type, numpy.dtype)) else ""
    )
    found = getattr(torch, name, None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"dtype must be a torch or NumPy dtype, or the name of one, got {dtype!r}")
    return found
