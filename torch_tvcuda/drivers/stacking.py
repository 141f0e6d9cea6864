"""Finishes samples that were planned one by one, in one launch if their plans differ only in their windows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..engine.emitter import run_into
from ..engine.launch import MergedLaunch
from ..engine.packing import CPU, PerImagePacker
from ..engine.stages import Resize
from .sample import Sample


def stacked(samples: Sequence[Sample]) -> Tensor | list[Tensor]:
    """Each sample is a batch of one. The result is dense if they agree in shape, and otherwise their items."""
    merged = _merged(samples)
    if merged is not None:
        return merged
    results = [sample.value() for sample in samples]
    return torch.cat(results) if len({result.shape for result in results}) == 1 else [result[0] for result in results]


def _merged(samples: Sequence[Sample]) -> Tensor | None:
    launches, kinds = [], set()
    for sample in samples:
        plan = sample.plans.get(0)
        if plan is None or len(plan.launches) > 1:
            return None
        launches.append(own := plan.launches[0])
        if own.source_channels != own.given_channels or not (own.core is None or isinstance(own.core, Resize)):
            return None
        source = plan.source.dtype, plan.source.device, own.given_channels
        kinds.add((*source, sample.shape(0), own.dtype, own.fill, *own.steps))
    if len(kinds) > 1:
        return None
    images = [sample.leaves[0] for sample in samples]
    out = images[0].new_empty((len(samples), *samples[0].shape(0)[1:]), dtype=own.dtype)
    run_into(MergedLaunch(launches), [out], images, PerImagePacker(len(samples), CPU, None, True))
    return out
