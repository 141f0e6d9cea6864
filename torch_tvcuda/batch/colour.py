"""Rules for the transforms that are steps of a pixel program."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import v2
from torchvision.tv_tensors import Image

from .. import rows
from ..lowering import LOWERINGS, colour, values
from ..stages import PLAIN_TYPES, Channels, ImageSpec, Operation, Reduce, Stage, Step, Unsupported, choose
from .batch import Batch
from .rules import rule
from .samplers import JITTERS

Lower = Callable[[ImageSpec], Sequence[Stage]]


def _one_of(spec: ImageSpec, options: Sequence[tuple[Any, Sequence[Stage]]]) -> list[Stage]:
    """Merges stages that are each for other images. An image that takes none is only rounded, as it is already."""
    reduction: Any = None
    merged: list[Step] = []  # last step first, since the last ones agree in their dtype
    for chosen, stages in options:
        steps = [stage for stage in stages if isinstance(stage, Step)][::-1]
        if (steps and steps[0].dtype != spec.dtype) or any(
            isinstance(stage, Channels) and stage.channels != spec.channels for stage in stages
        ):
            raise Unsupported("it would give some images another dtype or other channels")
        if stages and isinstance(stages[0], Reduce):
            reduction = choose(chosen, stages[0].reduction, 0 if reduction is None else reduction)
        for index, step in enumerate(steps):
            if index == len(merged):
                merged.append(Step(choose(chosen, step.operation, Operation.ROUND), step.dtype, step.operands))
                continue
            old = merged[index]
            width = max(len(step.operands), len(old.operands))
            pairs = zip(rows.widened(step.operands, width), rows.widened(old.operands, width))
            operands = tuple([choose(chosen, ours, theirs) for ours, theirs in pairs])
            merged[index] = Step(choose(chosen, step.operation, old.operation), step.dtype, operands)
    return [*([] if reduction is None else [Reduce(reduction)]), *merged[::-1]]


def add_one_of(batch: Batch, options: Sequence[tuple[Tensor | None, Lower]]) -> None:
    """No image may be chosen twice. A single option may be for all."""
    lowered = []
    for column in batch.images:
        spec = column.plan.spec.sized(1, 1)
        if options[0][0] is None and batch.active is None:
            lowered.append(options[0][1](spec))
        else:
            masks = [batch.active if chosen is None else batch.among_active(chosen) for chosen, _ in options]
            lowered.append(_one_of(spec, [(mask, lower(spec)) for mask, (_, lower) in zip(masks, options)]))
    for column, stages in zip(batch.images, lowered):
        column.plan.add(stages)


def _add(batch: Batch, lower: Lower) -> None:
    add_one_of(batch, [(None, lower)])


def drawn(name: str, example: Any, *operands: Any) -> Lower:
    """The lowering checks the image and an example of its argument, and the draws then take that one's place."""
    return lambda spec: [
        Step(stage.operation, stage.dtype, operands) if isinstance(stage, Step) else stage
        for stage in LOWERINGS[name](spec, example)
    ]


def adjusted(name: str, factor: Tensor, example: float = 0.0) -> Lower:
    return drawn(f"adjust_{name}", example, factor, 1 - factor)


def _permuted(order: list[Tensor]) -> Lower:
    def lower(spec: ImageSpec) -> Sequence[Stage]:
        return drawn("permute_channels", [0, 1, 2], *order)(spec) if spec.channels == 3 else []

    return lower


def _require_grey_or_rgb(batch: Batch) -> None:
    if any(column.plan.spec.channels != 1 and column.plan.spec.channels != 3 for column in batch.images):
        raise Unsupported("the images have neither 1 nor 3 channels")


@rule(v2.ColorJitter)
def _jitter(transform: Any, batch: Batch) -> None:
    params = batch.draw(transform)
    order, factors = params["fn_idx"], [params[f"{name}_factor"] for name in JITTERS]
    lowers = {index: adjusted(JITTERS[index], factor) for index, factor in enumerate(factors) if factor is not None}
    contrast = lowers.pop(JITTERS.index("contrast"), None)
    if contrast is None:
        for slot in order if lowers else []:
            add_one_of(batch, [(slot == index, lower) for index, lower in lowers.items()])
        return
    # Contrast needs a mean, so it starts a launch. Wherever it falls, the others go before or after that one.
    place: Any = sum([(slot == JITTERS.index("contrast")) * position for position, slot in enumerate(order)])
    for position in (0, 1, 2) if lowers else ():
        slot = torch.where(place > position, order[position], -1)
        add_one_of(batch, [(slot == index, lower) for index, lower in lowers.items()])
    _add(batch, contrast)
    for position in (1, 2, 3) if lowers else ():
        slot = torch.where(place < position, order[position], -1)
        add_one_of(batch, [(slot == index, lower) for index, lower in lowers.items()])


@rule(v2.RandomPhotometricDistort)
def _photometric(transform: Any, batch: Batch) -> None:
    _require_grey_or_rgb(batch)
    params = batch.draw(transform)
    early = params["contrast_before"]
    for name, when in (
        ("brightness", True),
        ("saturation", ~early),
        ("hue", ~early),
        ("contrast", True),
        ("saturation", early),
        ("hue", early),
    ):
        factor = params[f"{name}_factor"]
        add_one_of(batch, [(~factor.isnan() & when, adjusted(name, factor, min(getattr(transform, name))))])
    _add(batch, _permuted(params["channel_permutation"]))


@rule(v2.RandomChannelPermutation)
def _permute(transform: Any, batch: Batch) -> None:
    _require_grey_or_rgb(batch)
    _add(batch, _permuted(batch.draw(transform)["permutation"]))


def _fixed(kind: type, lower: Callable[[Any, ImageSpec], Sequence[Stage]]) -> None:
    rule(kind)(lambda transform, batch: _add(batch, lambda spec: lower(transform, spec)))


_fixed(v2.Grayscale, lambda transform, spec: colour.rgb_to_grayscale(spec, transform.num_output_channels))
_fixed(v2.RandomGrayscale, lambda transform, spec: colour.rgb_to_grayscale(spec, spec.channels))
_fixed(v2.RGB, lambda transform, spec: colour.grayscale_to_rgb(spec))
_fixed(v2.RandomAutocontrast, lambda transform, spec: colour.autocontrast(spec))
_fixed(v2.RandomEqualize, lambda transform, spec: colour.equalize(spec))
_fixed(v2.RandomInvert, lambda transform, spec: colour.invert(spec))
_fixed(v2.RandomPosterize, lambda transform, spec: colour.posterize(spec, transform.bits))
_fixed(v2.RandomSolarize, lambda transform, spec: colour.solarize(spec, transform.threshold))
_fixed(v2.Normalize, lambda transform, spec: values.normalize(spec, transform.mean, transform.std))


@rule(v2.ConvertImageDtype)
def _convert(transform: Any, batch: Batch) -> None:
    if len(batch.images) < len(batch.pictures) or batch.points:
        raise Unsupported("it casts the targets too")
    _add(batch, lambda spec: values.to_dtype(spec, transform.dtype, True))


@rule(v2.ToDtype)
def _to_dtype(transform: Any, batch: Batch) -> None:
    dtypes = transform.dtype
    if not isinstance(dtypes, dict):
        return _add(batch, lambda spec: values.to_dtype(spec, dtypes, transform.scale))
    columns = [*batch.pictures, *batch.points]
    wanted = [
        dtypes.get(Tensor if column.kind in PLAIN_TYPES else column.kind, dtypes.get("others", ...))
        for column in columns
    ]
    if batch.active is not None or any(
        dtype is ... or dtype in (torch.float64, torch.complex64, torch.complex128) for dtype in wanted
    ):
        raise Unsupported("its dtypes are for some images only, are missing, or are too wide")
    images = [(column, dtype) for column, dtype in zip(batch.pictures, wanted) if not column.is_mask and dtype]
    lowered = [values.to_dtype(column.plan.spec, dtype, transform.scale) for column, dtype in images]
    for (column, _), stages in zip(images, lowered):
        column.plan.add(stages)
    for column, dtype in zip(batch.pictures, wanted):
        if column.is_mask and dtype is not None and dtype != column.dtype:
            batch.run_plan(column)
            column.cast_mask(dtype)
    for points, dtype in zip(batch.points, wanted[len(batch.pictures) :]):
        points.rows = points.rows.to(dtype or points.rows.dtype)


@rule(v2.Identity, v2.PILToTensor)
def _nothing(transform: Any, batch: Batch) -> None:
    pass


@rule(v2.ToImage)
def _to_image(transform: Any, batch: Batch) -> None:
    for column in batch.images:
        column.kind = Image if column.kind in PLAIN_TYPES else column.kind


@rule(v2.ToPureTensor)
def _to_pure_tensor(transform: Any, batch: Batch) -> None:
    batch.unwrap()
