"""Finishes samples that were planned one by one, in one launch if their plans differ only in their windows."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import launch, rows
from ..stages import Filter, Resize
from .sample import Sample


def stacked(samples: Sequence[Sample]) -> Tensor | list[Tensor]:
    """Each sample is a batch of one. The result is dense if they agree in shape, and otherwise their items."""
    merged = _merged(samples)
    if merged is not None:
        return merged
    results = [sample.value() for sample in samples]
    return torch.cat(results) if len({result.shape for result in results}) == 1 else [result[0] for result in results]


def _merged(samples: Sequence[Sample]) -> Tensor | None:
    windows: list[int] = []
    filters, kinds, arithmetics = [], set(), set()
    for sample in samples:
        plan = sample.plans.get(0)
        if plan is None or len(plan.launches) > 1:
            return None
        [own] = plan.launches
        window, core = own.window(), own.core
        if own.source_channels != own.given_channels or not (core is None or isinstance(core, Resize)):
            return None
        if core is None:  # a resize that changes nothing
            window += [own.y.length, own.y.length, 0, 0, own.x.length, own.x.length, 0, 0]
        else:
            arithmetics.add(core.fixed_point)
        windows += window
        filters.append(Filter.NEAREST if core is None else core.filter)
        kinds.add(
            (
                sample.shape(0),
                plan.source.dtype,
                plan.source.device,
                own.given_channels,
                own.dtype,
                own.fill,
                *own.steps,
            )
        )
    if len(kinds) > 1 or len(arithmetics) > 1:
        return None
    images: list[Any] = [sample.leaves[0] for sample in samples]
    out = images[0].new_empty((len(samples), *samples[0].shape(0)[1:]), dtype=own.dtype)
    launch.resample_into(
        [out],
        images,
        rows.integers(windows, None).view(len(samples), -1),
        rows.floats(own.fill, None) if own.fill else None,
        rows.integers(filters, None)[:, None],
        all(arithmetics),
        rows.program(own.steps, None) if own.steps else None,
    )
    return out
