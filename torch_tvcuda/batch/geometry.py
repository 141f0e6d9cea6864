"""Rules for the transforms that move pixels. Masks, boxes and keypoints follow."""

from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import v2
from torchvision.transforms.v2._utils import _get_fill

from ..lowering import geometry, warps
from ..lowering.arguments import integers
from ..stages import (
    MAX_BETWEEN_PASSES,
    MAX_SIDE,
    Border,
    Crop,
    Each,
    Flip,
    Pad,
    Projection,
    Resize,
    Unsupported,
    choose,
    larger,
    same,
)
from .batch import Batch
from .pictures import Pictures
from .rules import rule


def reframe(batch: Batch, box: tuple[Each, Each, Each, Each], stages: list[Any]) -> None:
    """`stages` holds a Crop or a Pad for each picture, which is given this box."""
    top, left, height, width = box
    old_height, old_width = batch.sides()
    moved = (
        batch.either(top, 0),
        batch.either(left, 0),
        batch.either(height, old_height),
        batch.either(width, old_width),
    )
    for column, stage in zip(batch.pictures, stages):
        column.plan.add([Pad(*moved, *stage[4:]) if isinstance(stage, Pad) else Crop(*moved)])
    for points in batch.points:
        points.shift(-top, -left, height, width, batch.active)
    batch.height, batch.width = height, width


def _crop(batch: Batch, top: Each, left: Each, height: Each, width: Each, inside: bool = True) -> None:
    stage = None if inside else Pad(0, 0, 0, 0, Border.CONSTANT, (), False)
    reframe(batch, (top, left, height, width), [stage] * len(batch.pictures))


def _pad(batch: Batch, transform: Any, padding: list[Each], mode: str) -> None:
    if batch.points and mode != "constant":
        raise Unsupported("boxes and keypoints take only constant padding")
    left, top, right, bottom = padding
    stages = [geometry.pad(as_image(column), 0, _fill(transform, column), mode)[-1] for column in batch.pictures]
    height, width = batch.height + top + bottom, batch.width + left + right
    require_sides(batch, height, width)
    if mode in ("reflect", "symmetric"):
        spare = int(mode == "symmetric")
        fits = (larger(top, bottom) < batch.height + spare) & (larger(left, right) < batch.width + spare)
        batch.require(fits, f"is too small for its {mode} padding", IndexError if spare else RuntimeError)
    reframe(batch, (-top, -left, height, width), stages)


def as_image(column: Pictures) -> Any:
    """For a lowering that is asked only about a fill, which for a wide mask has a value a byte."""
    spec = column.plan.spec.sized(1, 1)
    spec.is_mask = False
    return spec


def _fill(transform: Any, column: Pictures) -> Any:
    return column.fill_of(_get_fill(transform._fill, column.kind))


def require_sides(batch: Batch, height: Each, width: Each) -> None:
    fits = (height > 0) & (height <= MAX_SIDE) & (width > 0) & (width <= MAX_SIDE)
    batch.require(fits, f"would get a side of less than 1 or more than {MAX_SIDE}")


def _resizes(batch: Batch, transform: Any, height: Each, width: Each) -> list[Resize]:
    """For each picture. The filter depends on the size, but only on whether that is small."""

    def lowered(column: Pictures, size: list[int]) -> Any:
        spec = column.plan.spec.sized(0, 0)
        return geometry.resize(spec, size, transform.interpolation, None, transform.antialias)[0]

    if not isinstance(height, Tensor) and not isinstance(width, Tensor):
        return [lowered(column, [height, width]) for column in batch.pictures]
    require_sides(batch, height, width)
    stages = []
    for column in batch.pictures:
        small, large = lowered(column, [1, 1]), lowered(column, [MAX_SIDE, 1])
        kind = choose(height + width <= geometry.SMALL_RESIZE, small.filter, large.filter)
        stages.append(Resize(height, width, kind, small.fixed_point, False))
    return stages


def _resize(batch: Batch, stages: list[Resize]) -> None:
    old_height, old_width = batch.sides()
    batch.height, batch.width = stages[0].height, stages[0].width
    height, width = batch.either(batch.height, old_height), batch.either(batch.width, old_width)
    if same(height, old_height) and same(width, old_width):
        return
    if isinstance(width, Tensor) or width > MAX_BETWEEN_PASSES // MAX_SIDE:
        fits = (old_height <= height) | (width <= old_width) | (old_height <= MAX_BETWEEN_PASSES // width)
        batch.require(fits, f"would have more than {MAX_BETWEEN_PASSES} pixels between the passes of its resize")
    for column, stage in zip(batch.pictures, stages):
        column.plan.add([Resize(height, width, *stage[2:])])
    for points in batch.points:
        points.scale(
            batch.dice.column(height, torch.float64) / old_height, batch.dice.column(width, torch.float64) / old_width
        )


def _resize_to(batch: Batch, transform: Any, size: Any, max_size: int | None = None) -> None:
    # A product of two sides does not fit 32 bits.
    height, width = [side.long() if isinstance(side, Tensor) else side for side in (batch.height, batch.width)]
    _resize(batch, _resizes(batch, transform, *geometry.resized_size(height, width, size, max_size)))


@rule(v2.Resize)
def _fixed_resize(transform: Any, batch: Batch) -> None:
    _resize_to(batch, transform, transform.size, transform.max_size)


@rule(v2.RandomResize)
def _random_resize(transform: Any, batch: Batch) -> None:
    [side] = batch.draw(transform)["size"]
    size = geometry.with_shorter_side(batch.dice.column(batch.height, torch.int64), batch.width, side.long())
    _resize(batch, _resizes(batch, transform, *size))


@rule(v2.ScaleJitter, v2.RandomShortestSize)
def _drawn_resize(transform: Any, batch: Batch) -> None:
    _resize(batch, _resizes(batch, transform, *batch.draw(transform)["size"]))


@rule(v2.RandomResizedCrop)
def _resized_crop(transform: Any, batch: Batch) -> None:
    stages = _resizes(batch, transform, *transform.size)
    _crop(batch, **batch.draw(transform))
    _resize(batch, stages)


@rule(v2.CenterCrop)
def _centre_crop(transform: Any, batch: Batch) -> None:
    height, width = [int(side) for side in transform.size]
    require_sides(batch, height, width)
    spare_rows, spare_columns = batch.height - height, batch.width - width
    fits = (spare_rows >= 0) & (spare_columns >= 0)
    inside = batch.dice.readable and bool(batch.either(fits, True).all()) if isinstance(fits, Tensor) else fits
    _crop(batch, geometry.centred(spare_rows), geometry.centred(spare_columns), height, width, inside)


@rule(v2.RandomCrop)
def _random_crop(transform: Any, batch: Batch) -> None:
    if transform.padding is not None and min(transform.padding) < 0:
        raise Unsupported("its padding is negative")
    params, (height, width) = batch.draw(transform), transform.size
    if not all(same(side, 0) for side in params["padding"]):
        _pad(batch, transform, params["padding"], transform.padding_mode)
    batch.require((batch.height >= height) & (batch.width >= width), f"is smaller than the crop, {height} x {width}")
    _crop(batch, params["top"], params["left"], height, width)


@rule(v2.Pad)
def _fixed_pad(transform: Any, batch: Batch) -> None:
    sides = integers(transform.padding, "padding", (1, 2, 4))
    if min(sides) < 0:
        raise Unsupported("its padding is negative")
    _pad(batch, transform, [*sides * (4 // len(sides))], transform.padding_mode)


@rule(v2.RandomZoomOut)
def _zoom_out(transform: Any, batch: Batch) -> None:
    _pad(batch, transform, batch.draw(transform)["padding"], "constant")


@rule(v2.RandomHorizontalFlip, v2.RandomVerticalFlip)
def _flip(transform: Any, batch: Batch) -> None:
    vertical = type(transform) is v2.RandomVerticalFlip
    stage = Flip(vertical, 1 if batch.active is None else batch.active.int())
    for column in batch.pictures:
        column.plan.add([stage])
    for points in batch.points:
        points.flip(vertical, batch.height, batch.width, batch.active)


def affine_matrix(batch: Batch, angle: Any, shift: Any, scale: Any, shear: Any, pivot: Any) -> list[Tensor]:
    """From the result's pixels to the source's, both counted from the centre. Pairs are (x, y)."""
    turn, shear_x, shear_y = [batch.dice.column(degrees, torch.float64).deg2rad() for degrees in (angle, *shear)]
    # The forward map's columns, whose determinant is 1.
    first = (turn - shear_y).cos() / shear_y.cos(), (turn - shear_y).sin() / shear_y.cos()
    second = -(first[0] * shear_x.tan() + turn.sin()), turn.cos() - first[1] * shear_x.tan()
    x, y = [batch.dice.column(pivot[axis], torch.float64) + shift[axis] for axis in (0, 1)]
    matrix = []
    for origin, by_x, by_y in ((pivot[0], second[1], -second[0]), (pivot[1], -first[1], first[0])):
        by_x, by_y = by_x / scale, by_y / scale
        matrix += [by_x, by_y, origin - by_x * x - by_y * y]
    return matrix


def warp(batch: Batch, transform: Any, projection: int, matrix: list[Tensor], active: Tensor | None) -> None:
    stages = []
    for column in batch.pictures:
        interpolation = "nearest" if column.is_mask else transform.interpolation
        stages.append(warps.warp(column.plan.spec, projection, matrix, interpolation, _fill(transform, column)))
    for column, stage in zip(batch.pictures, stages):
        column.plan.add_where(active, [stage])
    if not batch.points:
        return
    a, b, c, d, e, f, *depth = [entry.double() for entry in matrix]
    if projection == Projection.AFFINE:
        x, y, depth = batch.width / 2, batch.height / 2, [a * 0, a * 0]
        c, f = c + x - a * x - b * y, f + y - d * x - e * y
    backward = torch.stack([a, b, c, d, e, f, *depth, torch.ones_like(a)], 1).view(-1, 3, 3)
    for points in batch.points:
        points.project(backward, batch.height, batch.width, active)


def _pivot(batch: Batch, centre: Any) -> tuple[Any, Any]:
    if centre is None:
        return 0.0, 0.0
    width, height = [batch.dice.column(side, torch.float64) for side in (batch.width, batch.height)]
    return centre[0] - width / 2, centre[1] - height / 2


@rule(v2.RandomAffine)
def _affine(transform: Any, batch: Batch) -> None:
    params, pivot = batch.draw(transform), _pivot(batch, transform.center)
    matrix = affine_matrix(batch, params["angle"], params["translate"], params["scale"], params["shear"], pivot)
    warp(batch, transform, Projection.AFFINE, matrix, batch.active)


@rule(v2.RandomRotation)
def _rotation(transform: Any, batch: Batch) -> None:
    if transform.expand:
        raise Unsupported("expand is set")
    matrix = affine_matrix(batch, -batch.draw(transform)["angle"], (0, 0), 1, (0, 0), _pivot(batch, transform.center))
    warp(batch, transform, Projection.AFFINE, matrix, batch.active)


@rule(v2.RandomPerspective)
def _perspective(transform: Any, batch: Batch) -> None:
    warp(batch, transform, Projection.PERSPECTIVE, batch.draw(transform)["coefficients"], batch.active)
