"""Crops, pads and flips."""

from typing import Any

from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

from ..drivers.batch.batch import Batch
from ..drivers.batch.draws import BatchDraws
from ..drivers.batch.geometry import border_for, note_padding, pad_batch, reframe, require_sides
from ..drivers.draws import below
from ..drivers.rules import Params, Rule
from ..drivers.sample import Sample
from ..engine.constants import Border, Dialect, Unsupported
from ..engine.each import Each, larger, same
from ..engine.stages import Flip
from ..operations import geometry
from ..operations.records import OPERATIONS, V1_OPERATIONS, Operation
from .base import BOX, MovesPixels, rule

_V1_FLIPS = {
    "hflip": Operation("horizontal_flip", geometry.horizontal_flip, Dialect.V1),
    "vflip": Operation("vertical_flip", geometry.vertical_flip, Dialect.V1),
}
_MOST_PLACES = 300  # of a random crop, for each to have its plan remembered


@rule(v2.RandomHorizontalFlip, v2.RandomVerticalFlip, v1=[v1.RandomHorizontalFlip, v1.RandomVerticalFlip])
class _Flip(MovesPixels):
    is_fixed = only_flips = True

    def __init__(self, kind: type) -> None:
        super().__init__(kind)
        self.vertical = kind is v2.RandomVerticalFlip

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        sample.apply(index, OPERATIONS["vertical_flip" if self.vertical else "horizontal_flip"])

    @staticmethod
    def apply_v1(transform: Any, sample: Sample) -> None:
        name = "vflip" if type(transform) is v1.RandomVerticalFlip else "hflip"
        sample.record(0, _V1_FLIPS[name], getattr(v1.functional, name), (), {})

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
    is_fixed = True

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        sample.apply(index, OPERATIONS["center_crop"], transform.size)

    @staticmethod
    def apply_v1(transform: Any, sample: Sample) -> None:
        centre_crop_as_v1(sample, transform.size)

    def apply_many(self, transform: Any, batch: Batch) -> None:
        height, width = [int(side) for side in transform.size]
        require_sides(batch, height, width)
        spare_rows, spare_columns = batch.height - height, batch.width - width
        fits = (spare_rows >= 0) & (spare_columns >= 0)
        inside = batch.draws.readable and bool(batch.either(fits, True).all()) if isinstance(fits, Tensor) else fits
        box = geometry.centred(spare_rows), geometry.centred(spare_columns), height, width
        if inside:
            return reframe(batch, box)
        reframe(batch, box, [border_for(batch, column, None, "constant") for column in batch.pixel_columns])
        note_padding(batch, Border.CONSTANT, fits == 0)


def _places(transform: Any, height: int, width: int) -> tuple[int, int]:
    """How many tops and lefts a random crop may have. They are 0 if its arguments are unusual."""
    padding, (rows, columns) = transform.padding or 0, transform.size
    sides: list[Any] = [*padding] if isinstance(padding, (list, tuple)) else [padding]
    if len(sides) not in (1, 2, 4) or not all([type(each) is int and each >= 0 for each in (*sides, rows, columns)]):  # noqa: C419
        return 0, 0
    left, top, right, bottom = sides * (4 // len(sides))
    if type(transform) is v2.RandomCrop:  # which keeps them in another order
        top, right = right, top
    return height + top + bottom - rows + 1, width + left + right - columns + 1


@rule(v2.RandomCrop, v1=v1.RandomCrop)
class _RandomCrop(MovesPixels):
    draws_a_box = True

    def can_remember(self, transform: Any, height: int, width: int) -> bool:
        rows, columns = _places(transform, height, width)
        return rows > 0 and 0 < rows * columns <= _MOST_PLACES

    def draw_box(self, transform: Any, height: int, width: int) -> tuple[int, ...]:
        rows, columns = _places(transform, height, width)
        return below(rows) if rows > 1 else 0, below(columns) if columns > 1 else 0, rows * columns

    def draw_box_as_v1(self, transform: Any, height: int, width: int) -> tuple[int, ...]:
        rows, columns = _places(transform, height, width)
        return (below(rows), below(columns)) if rows * columns > 1 else (0, 0)

    def params_of(self, transform: Any, box: Any) -> Params:
        left, right, top, bottom = padding = transform.padding or (0, 0, 0, 0)
        params = dict(zip(BOX, (*box[:2], *transform.size)))
        return {**params, "needs_crop": box[2] > 1, "needs_pad": any(padding), "padding": [left, top, right, bottom]}

    @staticmethod
    def apply_v1(transform: Any, sample: Sample, box: Any) -> None:
        if transform.padding is not None:
            arguments = transform.padding, transform.fill, transform.padding_mode
            sample.record(0, V1_OPERATIONS["pad"], v1.functional.pad, arguments, {})
        sample.record(0, V1_OPERATIONS["crop"], v1.functional.crop, (*box, *transform.size), {})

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
            pad_batch(batch, transform, params["padding"], transform.padding_mode, sum(params["padding"]) > 0)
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
