"""Statistics of an image, or of a region of it.

Each has shape (..., C + 1): a value for each channel, then one for all. `roi` is one region, or one an image, as
(x, y, width, height) or, with "ltrb", as its first and last column and row. It is intersected with the image.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.cuda import Stream

from ..sources.arrays import Layout, Producer, channels_first, layout_of
from .calls import Numbers, as_regions, as_tensor, call_extra, on_stream


class ImageStatistics(NamedTuple):
    sum: Tensor
    min: Tensor
    max: Tensor
    mean: Tensor
    stddev: Tensor


def _measured(name: str, inpt: Any, layout: Layout, stream: Stream | None, roi: Numbers | None, *arguments: Any) -> Any:
    images = inpt if layout is None and type(inpt) is Tensor else channels_first(inpt, layout_of(inpt, layout))
    return on_stream(stream, images, lambda: call_extra(name, images, as_regions(roi), *arguments, keeps_type=False))


def image_sum(
    inpt: Producer,
    roi: Numbers | None = None,
    roi_format: str = "xywh",
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """In int64, and exact, for integers; in float32 for floats."""
    return _measured("image_sum", inpt, layout, stream, roi, roi_format)


def image_min(
    inpt: Producer,
    roi: Numbers | None = None,
    roi_format: str = "xywh",
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """In the input's dtype."""
    return _measured("image_min", inpt, layout, stream, roi, roi_format)


def image_max(
    inpt: Producer,
    roi: Numbers | None = None,
    roi_format: str = "xywh",
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """In the input's dtype."""
    return _measured("image_max", inpt, layout, stream, roi, roi_format)


def image_mean(
    inpt: Producer,
    roi: Numbers | None = None,
    roi_format: str = "xywh",
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """In float32."""
    return _measured("image_mean", inpt, layout, stream, roi, roi_format)


def image_stddev(
    inpt: Producer,
    roi: Numbers | None = None,
    roi_format: str = "xywh",
    mean: Numbers | None = None,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """The population's, in float32, about `mean` if that is given."""
    return _measured("image_stddev", inpt, layout, stream, roi, roi_format, as_tensor(mean, torch.float32))


def image_statistics(
    inpt: Producer,
    roi: Numbers | None = None,
    roi_format: str = "xywh",
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> ImageStatistics:
    """All five, from one pass."""
    return ImageStatistics(*_measured("image_statistics", inpt, layout, stream, roi, roi_format))
