"""Transforms that hold others."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

from ..drivers.batch.batch import Batch
from ..drivers.batch.draws import BatchDraws
from ..drivers.batch.walk import walk_batch
from ..drivers.draws import chance
from ..drivers.remembered import run_under_enable
from ..drivers.rules import Params, Transform
from ..drivers.sample import Sample
from ..drivers.walk import walk
from ..engine.each import Each
from .base import V1Rule, V2Rule, rule


class Steps(V2Rule):
    has_steps, needs_image, takes_pillow = True, False, True

    def methods_of(self, kind: Any) -> Any:
        return getattr(kind.forward, "fused_from", kind.forward)  # enable() may have wrapped it

    def run_whole(self, transform: Any, inputs: tuple[Any, ...]) -> Any:
        return run_under_enable(transform.transforms, inputs)


@rule(v2.RandomApply)
class _Sometimes(Steps):
    may_skip = True

    def record(self, transform: Any, sample: Sample) -> None:
        if chance(transform.p):
            walk(transform.transforms, sample)

    def apply_many(self, transform: Any, batch: Batch) -> None:
        walk_batch(transform.transforms, batch)


def _choose(transforms: Sequence[Transform], index: Tensor, batch: Batch) -> None:
    batch.branch(
        [(index == number, partial(walk_batch, [part], batch)) for number, part in enumerate(transforms)], True
    )


@rule(v2.RandomChoice)
class _Choice(Steps):
    draws = True

    def record(self, transform: Any, sample: Sample) -> None:
        walk([transform.transforms[int(torch.multinomial(torch.tensor(transform.p), 1))]], sample)

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        ends = tuple([sum(transform.p[: index + 1]) / sum(transform.p) for index in range(len(transform.p) - 1)])
        return {"index": (draws.unit(1) >= draws.table(ends, torch.float32)).sum(1)}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        _choose(transform.transforms, batch.draw(transform)["index"], batch)


@rule(v2.RandomOrder)
class _Order(Steps):
    draws = True

    def record(self, transform: Any, sample: Sample) -> None:
        walk([transform.transforms[index] for index in torch.randperm(len(transform.transforms)).tolist()], sample)

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        return {"order": list(draws.permutation(len(transform.transforms)).unbind(1))}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        for index in batch.draw(transform)["order"]:
            _choose(transform.transforms, index, batch)


@rule(v1.Compose)
class _V1Compose(V1Rule):
    has_steps, entry, is_traceable = True, "__call__", False

    def record(self, transform: Any, sample: Sample) -> None:
        if sample.unpacks:
            return sample.call(transform, "its input is not a plain tensor")
        walk(transform.transforms, sample)

    def run_whole(self, transform: Any, inputs: tuple[Any, ...]) -> Any:
        return run_under_enable(transform.transforms, inputs) if len(inputs) == 1 else NotImplemented

    def apply_many(self, transform: Any, batch: Batch) -> None:
        walk_batch(transform.transforms, batch)


@rule(v1.RandomApply)
class _V1Sometimes(V1Rule):
    has_steps = draws = True
    twin = v2.RandomApply

    def apply_one(self, transform: Any, sample: Sample) -> None:
        if not transform.p < torch.rand(1):
            walk(transform.transforms, sample)


@rule(v1.RandomChoice)
class _V1Choice(V1Rule):
    has_steps = draws = True
    twin = v2.RandomChoice

    def apply_one(self, transform: Any, sample: Sample) -> None:
        walk(random.choices(transform.transforms, weights=transform.p), sample)


@rule(v1.RandomOrder)
class _V1Order(V1Rule):
    has_steps = draws = True
    twin = v2.RandomOrder

    def apply_one(self, transform: Any, sample: Sample) -> None:
        random.shuffle(steps := list(transform.transforms))
        walk(steps, sample)
