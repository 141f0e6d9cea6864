"""Moves a batch's pixels, each image by its own amounts. Masks, boxes and keypoints follow."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._compat.vision import fill_for
from ...engine.constants import MAX_BETWEEN_PASSES, MAX_SIDE, Projection, Unsupported
from ...engine.each import Each, same, varies
from ...engine.stages import Crop, ForgetInfo, Pad, Stage
from ...operations.geometry import MIRRORS, border_of, can_mirror
from ...operations.pillow import geometry as pillow
from ...operations.pillow.arguments import resampling
from ...operations.pillow.records import needs, needs_levels
from ...operations.resizes import fits_between_passes, resize_mode, resize_stage
from ...operations.warps import warp
from ...sources.wide import on_bytes
from .batch import Batch
from .pillow import Calls, PillowColumn
from .pixels import PixelColumn


def reframe(batch: Batch, box: tuple[Each, Each, Each, Each], borders: Sequence[Any] | None = None) -> None:
    """Keeps a box of each image. If that may pass the edges, `borders` has a kind and a fill for each column."""
    top, left, height, width = box
    moved = Crop(*[batch.either(new, old) for new, old in zip(box, (0, 0, *batch.sides()))])
    stages: list[Stage] = [moved] * len(batch.pixel_columns)
    if borders is not None:
        pairs = zip(borders, batch.pixel_columns)
        stages = [on_bytes(Pad(*moved, kind, fill, False), column.dtype) for (kind, fill), column in pairs]
    for column, stage in zip(batch.pixel_columns, stages):
        column.plan.add([stage])
    for points in batch.point_columns:
        points.shift(-top, -left, height, width, batch.active)
    batch.height, batch.width = height, width


def pad_batch(batch: Batch, transform: Any, sides: list[Each], mode: str, is_padded: Each = True) -> None:
    if batch.point_columns and mode != "constant":
        raise Unsupported("boxes and keypoints take only constant padding")
    borders = [border_for(batch, each, _fill(transform, each), mode) for each in batch.pixel_columns]
    (left, top, right, bottom), (border, _) = sides, borders[0]
    height, width = batch.height + top + bottom, batch.width + left + right
    require_sides(batch, height, width)
    if border in MIRRORS:
        fits = can_mirror(border, batch.height, batch.width, sides)
        if batch.has_pillow():
            needs(fits, "NumPy mirrors a small image several times")
        batch.require(fits, f"is too small for its {mode} padding", MIRRORS[border][1])
    reframe(batch, (-top, -left, height, width), borders)
    note_padding(batch, border, is_padded)


def border_for(batch: Batch, column: PixelColumn, fill: Any, mode: str) -> tuple[int, tuple[float, ...]]:
    spec = column.spec(batch.height, batch.width)
    if not spec.is_pillow:
        return border_of(spec, fill, mode)
    needs_levels(spec)
    return border_of(spec, None, mode)[0], pillow.fill_levels(spec, fill)


def note_padding(batch: Batch, border: int, is_padded: Each) -> None:
    for column in batch.images:
        if column.plan.spec.is_pillow and pillow.after_padding(column.plan.spec, border):
            column.plan.add([ForgetInfo(batch.among_active(is_padded))])


def _fill(transform: Any, column: PixelColumn) -> Any:
    fill = fill_for(transform, column.kind)
    if column.is_mask and isinstance(fill, (list, tuple)):
        raise Unsupported("a mask's fill is a sequence")
    return fill


def require_sides(batch: Batch, height: Each, width: Each) -> None:
    fits = (height > 0) & (height <= MAX_SIDE) & (width > 0) & (width <= MAX_SIDE)
    batch.require(fits, f"would get a side of less than 1 or more than {MAX_SIDE}")


def resize_stages(batch: Batch, transform: Any, height: Each, width: Each, box: Any = None) -> list[Any]:
    """The stage for each column of images or masks. `box` is the size that a crop will first give them."""
    if varies(height, width):
        require_sides(batch, height, width)
    stages, antialias = [], transform.antialias
    for column in batch.pixel_columns:
        spec = batch.spec(column)
        if spec.is_pillow:
            needs(antialias is not False, "torchvision warns that antialias is ignored")
            resample = resampling(spec, transform.interpolation)
            rows, columns = [batch.either(*sides) for sides in zip(box or batch.sides(), batch.sides())]
            down, across = [batch.either(*sides) for sides in zip((height, width), batch.sides())]
            stages.append(pillow.resize_stage(spec.sized(rows, columns), down, across, resample))
        else:
            mode = resize_mode(spec, transform.interpolation, antialias)
            stages.append(resize_stage(spec, height, width, mode, antialias, False))
    return stages


def resize_batch(batch: Batch, stages: list[Any], size: Sequence[Each]) -> None:
    old_height, old_width = batch.sides()
    batch.height, batch.width = size
    height, width = batch.either(batch.height, old_height), batch.either(batch.width, old_width)
    if same(height, old_height) and same(width, old_width):
        return
    if isinstance(width, Tensor) or width > MAX_BETWEEN_PASSES // MAX_SIDE:
        fits = fits_between_passes(old_height, old_width, height, width)
        batch.require(fits, f"would have more than {MAX_BETWEEN_PASSES} pixels between the passes of its resize")
    for column, stage in zip(batch.pixel_columns, stages):
        column.plan.add([type(stage)(height, width, *stage[2:])])
    for points in batch.point_columns:
        points.scale(
            batch.draws.each(height, torch.float64) / old_height, batch.draws.each(width, torch.float64) / old_width
        )


def affine_matrix(batch: Batch, angle: Any, shift: Any, scale: Any, shear: Any, pivot: Any) -> list[Tensor]:
    """From the result's pixels to the source's, both counted from the centre. Pairs are (x, y)."""
    turn, shear_x, shear_y = [batch.draws.each(degrees, torch.float64).deg2rad() for degrees in (angle, *shear)]
    # The forward map's columns, whose determinant is 1.
    first = (turn - shear_y).cos() / shear_y.cos(), (turn - shear_y).sin() / shear_y.cos()
    second = -(first[0] * shear_x.tan() + turn.sin()), turn.cos() - first[1] * shear_x.tan()
    x, y = [batch.draws.each(pivot[axis], torch.float64) + shift[axis] for axis in (0, 1)]
    matrix = []
    for origin, by_x, by_y in ((pivot[0], second[1], -second[0]), (pivot[1], -first[1], first[0])):
        by_x, by_y = by_x / scale, by_y / scale
        matrix += [by_x, by_y, origin - by_x * x - by_y * y]
    return matrix


def warp_batch(
    batch: Batch, transform: Any, projection: int, matrix: list[Tensor], active: Tensor | None, calls: Calls
) -> None:
    """`calls` gives the same warp as a functional's call for each image, which PIL images need."""
    stages = []
    for column in batch.pixel_columns:
        fill = _fill(transform, column)
        if isinstance(column, PillowColumn) and column.plan.spec.is_pillow:
            chosen = [True] * batch.count if active is None else active.tolist()
            options = {"interpolation": transform.interpolation, "fill": fill}
            stages.append(column.warp(calls(column.sizes()), chosen, options))
            continue
        spec = column.spec(column.plan.spec.height, column.plan.spec.width)
        spec.dialect = batch.dialect
        stages.append(on_bytes(warp(spec, projection, matrix, transform.interpolation, fill), column.dtype))
    for column, stage in zip(batch.pixel_columns, stages):
        column.plan.add_where(active, [stage])
    if not batch.point_columns:
        return
    a, b, c, d, e, f, *depth = [entry.double() for entry in matrix]
    if projection == Projection.AFFINE:
        x, y, depth = batch.width / 2, batch.height / 2, [a * 0, a * 0]
        c, f = c + x - a * x - b * y, f + y - d * x - e * y
    backward = torch.stack([a, b, c, d, e, f, *depth, torch.ones_like(a)], 1).view(-1, 3, 3)
    for points in batch.point_columns:
        points.project(backward, batch.height, batch.width, active)


def pivot_of(batch: Batch, centre: Any) -> tuple[Any, Any]:
    if centre is None:
        return 0.0, 0.0
    width, height = [batch.draws.each(side, torch.float64) for side in (batch.width, batch.height)]
    return centre[0] - width / 2, centre[1] - height / 2


def middle_of(height: int, width: int) -> tuple[float, float]:
    """Given as a centre, it makes Pillow's rotation a warp at every angle."""
    return width / 2, height / 2
