"""Changes to the type or the scale of values."""

import torch
from torch import Tensor

from ..lowering.values import Statistic
from ._call import call


def to_dtype(inpt: Tensor, dtype: torch.dtype = torch.float32, scale: bool = False) -> Tensor:
    """Casts. With `scale`, uint8's [0, 255] corresponds to a float's [0, 1]."""
    return call("to_dtype", inpt, dtype, scale)


def normalize(inpt: Tensor, mean: Statistic, std: Statistic, inplace: bool = False) -> Tensor:
    """Computes (inpt - mean) / std, with one value for all channels or one for each."""
    return call("normalize", inpt, mean, std, inplace)
