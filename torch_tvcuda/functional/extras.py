"""Borders, remap, standardize and threshold, which torchvision lacks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.cuda import Stream
from torchvision.tv_tensors import Mask

from ..operations.arguments import Interpolation, interpolation_name
from ..sources.arrays import Layout, Producer, channels_first, imported, is_foreign, layout_of
from .calls import Numbers, as_regions, as_tensor, call_extra, on_images, on_stream


def copy_make_border(
    inpt: Producer,
    top: int,
    bottom: int,
    left: int,
    right: int,
    border: str = "constant",
    value: float | Sequence[float] = 0,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Extends each side by a constant, edge, reflect, symmetric or wrap border. A negative side crops."""
    return on_images("copy_make_border", inpt, layout, stream, top, bottom, left, right, border, _listed(value))


def remap(
    inpt: Producer,
    map: Producer,
    interpolation: Interpolation = "bilinear",
    border: str = "constant",
    value: float | Sequence[float] = 0,
    coordinates: str = "absolute",
    align_corners: bool = False,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Reads each output pixel from the (x, y) that `map`, of shape (H, W, 2) or (N, H, W, 2), holds for it."""
    if not isinstance(map, Tensor) and not is_foreign(map):
        raise TypeError(f"map must be a tensor or an array, got {type(map).__name__}")
    mode = "nearest" if type(inpt) is Mask else interpolation_name(interpolation)
    return on_images(
        "remap", inpt, layout, stream, imported(map), mode, border, _listed(value), coordinates, align_corners
    )


def threshold(
    inpt: Producer,
    min: Numbers,
    max: Numbers,
    roi: Numbers | None = None,
    roi_format: str = "xywh",
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """White where every channel lies within its bounds, both included, and black elsewhere."""
    bounds = as_tensor(min, torch.float32), as_tensor(max, torch.float32)
    return on_images("threshold", inpt, layout, stream, *bounds, as_regions(roi), roi_format)


def standardize(
    inpt: Producer,
    dims: int | Sequence[int],
    mean: Numbers | None = None,
    std: Numbers | None = None,
    scale: float = 1.0,
    shift: float = 0.0,
    roi: Numbers | None = None,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Computes (inpt - mean) * scale / std + shift. What is not given is taken over `dims`, which index `inpt`."""
    values = imported(inpt)
    if layout is not None:
        channels_first(values, layout_of(inpt, layout))  # for its errors
    given = as_tensor(mean, torch.float32), as_tensor(std, torch.float32)
    arguments = _listed(dims), *given, scale, shift, as_regions(roi)
    return on_stream(stream, values, lambda: call_extra("standardize", values, *arguments))


def _listed(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return list(values) if isinstance(values, (list, tuple)) else [values]
