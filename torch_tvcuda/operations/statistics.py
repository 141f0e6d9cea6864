"""The statistics of a region. One pass gives all that are wanted."""

from torch import Tensor

from ..engine import families
from ..engine.codes import Statistic
from .own_arguments import check_dtype, check_images, for_each_image, regions
from .records import own_operation


def _measured(
    wanted: int, images: Tensor, roi: Tensor | None, roi_format: str, mean: Tensor | None = None
) -> list[Tensor]:
    check_images(images)
    check_dtype(images)
    if mean is not None:
        mean = for_each_image(mean, "mean", images, (1, images.shape[-3] + 1)).float().expand(-1, images.shape[-3] + 1)
    return families.measure(images, *((None, False) if roi is None else regions(roi, roi_format, images)), mean, wanted)


@own_operation
def image_statistics(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> tuple[Tensor, ...]:
    return tuple(_measured(Statistic.ALL, images, roi, roi_format))


@own_operation
def image_sum(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(Statistic.SUM, images, roi, roi_format)[0]


@own_operation
def image_min(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(Statistic.MINIMUM, images, roi, roi_format)[0]


@own_operation
def image_max(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(Statistic.MAXIMUM, images, roi, roi_format)[0]


@own_operation
def image_mean(images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    return _measured(Statistic.MEAN, images, roi, roi_format)[0]


@own_operation
def image_stddev(
    images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh", mean: Tensor | None = None
) -> Tensor:
    return _measured(Statistic.DEVIATION, images, roi, roi_format, mean)[0]
