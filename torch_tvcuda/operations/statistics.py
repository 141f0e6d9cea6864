"""The statistics of a region. One pass gives all that are wanted."""

from functools import partial
from typing import Any

from torch import Tensor

from ..engine import families
from ..engine.constants import Statistic
from .own_arguments import check_dtype, check_images, for_each_image, regions
from .records import OWN_OPERATIONS, own_operation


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


def _one(wanted: int, images: Tensor, roi: Tensor | None = None, roi_format: str = "xywh", mean: Any = None) -> Tensor:
    return _measured(wanted, images, roi, roi_format, mean)[0]


_WANTED = {"sum": Statistic.SUM, "min": Statistic.MINIMUM, "max": Statistic.MAXIMUM, "mean": Statistic.MEAN}
for _name, _wanted in {**_WANTED, "stddev": Statistic.DEVIATION}.items():
    OWN_OPERATIONS[f"image_{_name}"] = partial(_one, _wanted)
