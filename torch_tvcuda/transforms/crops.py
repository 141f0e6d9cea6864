"""Crops, pads and flips."""

from typing import Any

from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

from ..drivers.batch.batch import Batch
from ..drivers.batch.draws import BatchDraws
from ..drivers.batch.geometry import pad_batch, reframe, require_sides
from ..drivers.draws import chance
from ..drivers.rules import Params, Rule
from ..drivers.sample import Sample
from ..engine.constants import Border, Dialect, Unsupported
from ..engine.each import Each, larger, same
from ..engine.stages import Flip
from ..operations import geometry
from ..operations.records import OPERATIONS, Operation
from .base import MovesPixels, rule


@rule(v2.RandomHorizontalFlip, v2.RandomVerticalFlip, v1=[v1.RandomHorizontalFlip, v1.RandomVerticalFlip])
class _Flip(MovesPixels):
    is_fixed = takes_pillow = True

    def __init__(self, kind: type) -> None:
        super().__init__(kind)
        self.vertical = kind is v2.RandomVerticalFlip

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        sample.apply(index, OPERATIONS["vertical_flip" if self.vertical else "horizontal_flip"])

    @staticmethod
    def apply_v1_to_pillow(transform: Any, sample: Sample) -> None:
        if chance(transform.p):
            vertical = type(transform) is v1.RandomVerticalFlip
            operation = OPERATIONS["vertical_flip" if vertical else "horizontal_flip"]
            sample.record(0, operation, v1.functional.vflip if vertical else v1.functional.hflip, (), {})

    def apply_many(self, transform: Any, batch: Batch) -> None:
        stage = Flip(self.vertical, 1 if batch.active is None else batch.active.int())
        for column in batch.pixel_columns:
            column.plan.add([stage])
        for points in batch.point_columns:
            points.flip(self.vertical, batch.height, batch.width, batch.active)


_V1_CENTRE_CROP = Operation("center_crop", geometry.center_crop, Dialect.V1)


def centre_crop_as_v1(sample: Sample, size: Any) -> None:
    sample.record(0, _V1_CENTRE_CROP, v1.functional.center_crop, [size], {})


@rule(v2.CenterCrop, v1=v1.CenterCrop)
class _CentreCrop(MovesPixels):
    is_fixed = takes_pillow = True

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        sample.apply(index, OPERATIONS["center_crop"], transform.size)

    @staticmethod
    def apply_v1(transform: Any, sample: Sample) -> None:
        centre_crop_as_v1(sample, transform.size)

    apply_v1_to_pillow = apply_v1

    def apply_many(self, transform: Any, batch: Batch) -> None:
        height, width = [int(side) for side in transform.size]
        require_sides(batch, height, width)
        spare_rows, spare_columns = batch.height - height, batch.width - width
        fits = (spare_rows >= 0) & (spare_columns >= 0)
        inside = batch.draws.readable and bool(batch.either(fits, True).all()) if isinstance(fits, Tensor) else fits
        box = geometry.centred(spare_rows), geometry.centred(spare_columns), height, width
        reframe(batch, box, None if inside else [(Border.CONSTANT, ())] * len(batch.pixel_columns))


@rule(v2.RandomCrop, v1=v1.RandomCrop)
class _RandomCrop(MovesPixels):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        left, right, top, bottom = transform.padding or (0, 0, 0, 0)
        spare_rows, spare_columns = height + top + bottom - transform.size[0], width + left + right - transform.size[1]
        if transform.pad_if_needed:  # the whole shortfall goes on both sides
            rows, columns = larger(-spare_rows, 0), larger(-spare_columns, 0)
            left, right, top, bottom = left + columns, right + columns, top + rows, bottom + rows
            spare_rows, spare_columns = abs(spare_rows), abs(spare_columns)
        place = {"top": draws.below(spare_rows + 1), "left": draws.below(spare_columns + 1)}
        return {**place, "padding": [left, top, right, bottom]}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        if transform.padding is not None and min(transform.padding) < 0:
            raise Unsupported("its padding is negative")
        params, (height, width) = batch.draw(transform), transform.size
        if not all(same(side, 0) for side in params["padding"]):
            pad_batch(batch, transform, params["padding"], transform.padding_mode)
        batch.require(
            (batch.height >= height) & (batch.width >= width), f"is smaller than the crop, {height} x {width}"
        )
        reframe(batch, (params["top"], params["left"], height, width))


@rule(v2.Pad, v1=v1.Pad)
class _Pad(MovesPixels):
    is_fixed = True

    def apply_many(self, transform: Any, batch: Batch) -> None:
        sides = geometry.padding_sides(transform.padding)
        if min(sides) < 0:
            raise Unsupported("its padding is negative")
        pad_batch(batch, transform, sides, transform.padding_mode)


@rule(v2.RandomZoomOut)
class _ZoomOut(MovesPixels):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        zoom = draws.uniform(*transform.side_range)
        rows, columns = (zoom * height).int() - height, (zoom * width).int() - width
        top, left = draws.below(rows), draws.below(columns)
        return {"padding": [left, top, columns - left, rows - top]}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        pad_batch(batch, transform, batch.draw(transform)["padding"], "constant")


@rule(v2.RandomIoUCrop)
class _CropAboutBoxes(MovesPixels):
    def varies_size(self, transform: Any) -> bool:
        return True


@rule(v2.FiveCrop, v2.TenCrop)
class _SeveralCrops(Rule):
    moves_pixels = True
