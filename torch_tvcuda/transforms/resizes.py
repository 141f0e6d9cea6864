"""Resizes."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from .._compat.pytorch import without_dispatch_modes
from .._compat.vision import log_ratios
from ..drivers.batch.batch import Batch
from ..drivers.batch.draws import BatchDraws
from ..drivers.batch.geometry import reframe, resize_batch, resize_stages
from ..drivers.draws import drawing_cell
from ..drivers.rules import Params
from ..drivers.sample import Sample
from ..engine.constants import Dialect
from ..engine.each import Each, smaller
from ..engine.spec import ImageSpec
from ..engine.stages import Stage
from ..operations.arguments import v1_needs
from ..operations.records import OPERATIONS, V1_OPERATIONS, Operation
from ..operations.resizes import resized_size, with_shorter_side
from .base import BOX, MovesPixels, rule


def _lower_as_v1(image: ImageSpec, size: Any, interpolation: Any, max_size: Any, antialias: Any) -> list[Stage]:
    v1_needs(image, type(interpolation) is InterpolationMode and isinstance(size, (int, list, tuple)))
    sides = resized_size(image.height, image.width, size, max_size)
    return V1_OPERATIONS["resize"].lower(image, sides, interpolation.value, antialias)


_V1_RESIZE = Operation("resize", _lower_as_v1, Dialect.V1)


def resize_as_v1(sample: Sample, size: Any, interpolation: Any, max_size: Any, antialias: Any) -> None:
    sample.record(0, _V1_RESIZE, v1.functional.resize, [size, interpolation, max_size, antialias], {})


@rule(v2.Resize, v1=v1.Resize)
class _Resize(MovesPixels):
    is_fixed = True

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        sample.apply(index, OPERATIONS["resize"], *_arguments(transform))

    @staticmethod
    def apply_v1(transform: Any, sample: Sample) -> None:
        resize_as_v1(sample, *_arguments(transform))

    def apply_many(self, transform: Any, batch: Batch) -> None:
        # A product of two sides does not fit 32 bits.
        height, width = [side.long() if isinstance(side, Tensor) else side for side in (batch.height, batch.width)]
        size = resized_size(height, width, transform.size, transform.max_size)
        resize_batch(batch, resize_stages(batch, transform, *size), size)


def _arguments(resize: Any) -> tuple[Any, ...]:
    return resize.size, resize.interpolation, resize.max_size, resize.antialias


@functools.lru_cache(maxsize=64)
def _logs(*ratios: float, dtype: torch.dtype) -> list[float]:
    with without_dispatch_modes():
        return torch.tensor(ratios, device="cpu").log().tolist()


def _draw_box(transform: Any, logs: list[float], height: int, width: int) -> tuple[int, int, int, int]:
    """Draws as torchvision does, for sides of up to MAX_SIDE, which a float32 counts exactly."""
    cell, scales = drawing_cell(), transform.scale
    for _ in range(10):
        area = height * width * cell.uniform_(*scales).item()
        ratio = cell.uniform_(*logs).exp_().item()
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = int(cell.random_(height - rows + 1).item()), int(cell.random_(width - columns + 1).item())
            return top, left, rows, columns
    # The largest central box whose shape is allowed.
    narrowest, widest = min(transform.ratio), max(transform.ratio)
    rows = round(width / narrowest) if width / height < narrowest else height
    columns = round(height * widest) if width / height > widest else width
    return (height - rows) // 2, (width - columns) // 2, rows, columns


@rule(v2.RandomResizedCrop, v1=v1.RandomResizedCrop)
class _ResizedCrop(MovesPixels):
    draws_a_box = resizes_its_box = True

    def can_remember(self, transform: Any, height: int, width: int) -> bool:
        return True

    def draw_box_as_v1(self, transform: Any, height: int, width: int) -> tuple[int, int, int, int]:
        return _draw_box(transform, _logs(*transform.ratio, dtype=torch.get_default_dtype()), height, width)

    def draw_box(self, transform: Any, height: int, width: int) -> tuple[int, int, int, int]:
        return _draw_box(transform, log_ratios(transform).tolist(), height, width)

    def draw_one(self, transform: Any, height: int, width: int) -> Params:
        return dict(zip(BOX, self.draw_box(transform, height, width)))

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        box = params["top"], params["left"], params["height"], params["width"]
        sample.apply(
            index, OPERATIONS["resized_crop"], *box, transform.size, transform.interpolation, transform.antialias
        )

    @staticmethod
    def apply_v1(transform: Any, sample: Sample, box: Any) -> None:
        arguments = transform.size, transform.interpolation, transform.antialias
        if not sample.is_lone_image:  # a crop alone would not be worth a plan
            return sample.record_on_pillow(
                0, "resized_crop", Dialect.V1, v1.functional.resized_crop, box + arguments, {}
            )
        sample.record(0, V1_OPERATIONS["crop"], v1.functional.crop, box, {})
        resize_as_v1(sample, *arguments[:2], None, arguments[2])

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        return dict(zip(BOX, draws.boxes(transform, height, width, False)))

    def apply_many(self, transform: Any, batch: Batch) -> None:
        params, (height, width) = batch.draw(transform), transform.size
        stages = resize_stages(batch, transform, height, width, (params["height"], params["width"]))
        reframe(batch, (params["top"], params["left"], params["height"], params["width"]))
        resize_batch(batch, stages, (height, width))


class _DrawnSize(MovesPixels):
    is_traceable = False

    def apply_many(self, transform: Any, batch: Batch) -> None:
        size = batch.draw(transform)["size"]
        if len(size) == 1:
            size = with_shorter_side(batch.draws.each(batch.height, torch.int64), batch.width, size[0].long())
        resize_batch(batch, resize_stages(batch, transform, *size), size)


@rule(v2.RandomResize)
class _DrawnSide(_DrawnSize):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        if transform.min_size >= transform.max_size:
            raise RuntimeError(
                f"min_size must be less than max_size, got {transform.min_size} and {transform.max_size}"
            )
        return {"size": [draws.below(transform.max_size - transform.min_size) + transform.min_size]}


@rule(v2.ScaleJitter)
class _DrawnScale(_DrawnSize):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        fit = smaller(transform.target_size[1] / height, transform.target_size[0] / width)
        zoom = draws.uniform(*transform.scale_range) * fit
        return {"size": [(zoom * height).int(), (zoom * width).int()]}


@rule(v2.RandomShortestSize)
class _ChosenSide(_DrawnSize):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        rows, columns = draws.each(height, torch.float64), draws.each(width, torch.float64)
        sizes = draws.table(tuple(transform.min_size), torch.float64)[draws.below(len(transform.min_size))]
        zoom = sizes / torch.minimum(rows, columns)
        if transform.max_size is not None:
            zoom = torch.minimum(zoom, draws.each(transform.max_size, torch.float64) / torch.maximum(rows, columns))
        return {"size": [(zoom * rows).int(), (zoom * columns).int()]}
