"""Rules for our own transforms, none of which draws anything."""

from typing import Any

from torch import Tensor

from .. import transforms
from ..extras import threshold
from ..extras.arguments import BORDERS, border_values, one_of
from ..pipeline.foreign import Copied
from ..stages import Copy, Pad, Unsupported
from .batch import Batch
from .colour import add_one_of
from .geometry import reframe, require_sides
from .rules import rule


@rule(transforms.CopyMakeBorder)
def _copy_make_border(transform: Any, batch: Batch) -> None:
    stages = []
    for column in batch.pictures:
        *_, border, value = transform.arguments(column.kind)
        if column.is_mask:
            fill = column.fill_of(border_values(value, 1, column.dtype)[0])
        else:
            fill = border_values(value, column.plan.spec.channels, column.plan.spec.dtype)
        stages.append(
            Pad(
                0, 0, 0, 0, one_of("border", border, BORDERS), tuple(fill) if isinstance(fill, list) else (fill,), False
            )
        )
    height, width = batch.height + transform.top + transform.bottom, batch.width + transform.left + transform.right
    require_sides(batch, height, width)
    reframe(batch, (-transform.top, -transform.left, height, width), stages)


@rule(transforms.Threshold)
def _threshold(transform: Any, batch: Batch) -> None:
    add_one_of(batch, [(None, lambda spec: threshold.lower(spec, transform.min, transform.max))])


@rule(transforms.Remap, transforms.Standardize)
def _on_the_whole(transform: Any, batch: Batch) -> None:
    if batch.active is not None or isinstance(batch.height, Tensor) or isinstance(batch.width, Tensor):
        raise Unsupported("it needs all images, at one size")
    if not all(column.stacks for column in batch.images):
        raise Unsupported("it needs clips of one length")
    batch.call_on_whole(transform, "it takes the batch in launches of its own")


@rule(Copied)
def _copied(transform: Any, batch: Batch) -> None:
    for column in batch.images:
        column.interleaved = transform.interleaved and column.plan.spec.channels > 1
        column.plan.add([Copy(False)])
