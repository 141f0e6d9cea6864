"""Adds steps of a pixel program to a batch, where each image may take other steps."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ...engine.constants import Opcode, Unsupported
from ...engine.each import choose
from ...engine.packing import widened
from ...engine.spec import ImageSpec
from ...engine.stages import Channels, ForgetInfo, Reduce, Stage, Step
from ...operations.records import Lowering
from .batch import Batch

Lowered = list[list[Stage]]  # for each column of images


def _one_of(spec: ImageSpec, options: Sequence[tuple[Any, Sequence[Stage]]]) -> list[Stage]:
    """Merges stages that are each for other images. An image that takes none is only rounded, as it is already."""
    reduction: Any = None
    merged: list[Step] = []  # last step first, since the last ones agree in their dtype
    forgetting: list[Stage] = []
    for chosen, stages in options:
        forgetting += [ForgetInfo(chosen) for stage in stages if isinstance(stage, ForgetInfo)]
        steps = [stage for stage in stages if isinstance(stage, Step)][::-1]
        if (steps and steps[0].dtype != spec.dtype) or any(
            isinstance(stage, Channels) and stage.channels != spec.channels for stage in stages
        ):
            raise Unsupported("it would give some images another dtype or other channels")
        if stages and isinstance(stages[0], Reduce):
            reduction = choose(chosen, stages[0].reduction, 0 if reduction is None else reduction)
        for index, step in enumerate(steps):
            if index == len(merged):
                merged.append(Step(choose(chosen, step.opcode, Opcode.ROUND), step.dtype, step.operands))
                continue
            old = merged[index]
            width = max(len(step.operands), len(old.operands))
            pairs = zip(widened(step.operands, width), widened(old.operands, width))
            operands = tuple([choose(chosen, ours, theirs) for ours, theirs in pairs])
            merged[index] = Step(choose(chosen, step.opcode, old.opcode), step.dtype, operands)
    return [*([] if reduction is None else [Reduce(reduction)]), *merged[::-1], *forgetting]


def one_of_many(batch: Batch, options: Sequence[tuple[Tensor | None, Lowered]]) -> Lowered:
    """Each option is for the active images that it chooses, or for all. No image may be chosen twice."""
    if options[0][0] is None and batch.active is None:
        return options[0][1]
    masks = [batch.active if chosen is None else batch.among_active(chosen) for chosen, _ in options]
    return [
        _one_of(column.plan.spec, [(mask, lowered[index]) for mask, (_, lowered) in zip(masks, options)])
        for index, column in enumerate(batch.images)
    ]


def add_one_of(batch: Batch, options: Sequence[tuple[Tensor | None, Lowered]]) -> None:
    for column, stages in zip(batch.images, one_of_many(batch, options)):
        column.plan.add(stages)


def add_steps(batch: Batch, what: str | Lowering, *arguments: Any, **keywords: Any) -> None:
    add_one_of(batch, [(None, batch.lowered(what, *arguments, **keywords))])
