"""The statistics of a region. One pass gives all five, and costs little more than reading it."""

from torch import Tensor

from .. import launch
from .arguments import check_dtype, check_images, for_each_image, regions


def _measured(images: Tensor, roi: Tensor | None, roi_format: str, mean: Tensor | None = None) -> tuple[Tensor, ...]:
    check_images(images)
    check_dtype(images)
    if mean is not None:
        mean = for_each_image(mean, "mean", images, (1, images.shape[-3] + 1)).float().expand(-1, images.shape[-3] + 1)
    return launch.measure(images, *((None, False) if roi is None else regions(roi, roi_format, images)), mean)


def image_statistics(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> tuple[Tensor, ...]:
    return _measured(images, roi, roi_format)


def image_sum(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(images, roi, roi_format)[0]


def image_min(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(images, roi, roi_format)[1]


def image_max(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(images, roi, roi_format)[2]


def image_mean(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(images, roi, roi_format)[3]


def image_stddev(
    images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh", mean: Tensor | None = None
) -> Tensor:
    return _measured(images, roi, roi_format, mean)[4]
