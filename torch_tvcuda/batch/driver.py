"""Walks a pipeline over a batch."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torchvision.transforms import v2
from torchvision.transforms.v2._transform import _RandomApplyTransform

from ..pipeline.driver import Transform, why_opaque
from ..stages import Unsupported
from . import colour, effects, extras, geometry, policies, samplers  # noqa: F401
from .batch import Batch
from .rules import RULES, rule

_FOR_TARGETS = (
    v2.ClampBoundingBoxes,
    v2.ClampKeyPoints,
    v2.ConvertBoundingBoxFormat,
    v2.SanitizeBoundingBoxes,
    v2.SanitizeKeyPoints,
    v2.SetClampingMode,
)
_CONTAINERS = (v2.Compose, v2.RandomApply, v2.RandomChoice, v2.RandomOrder)


def walk(transforms: Sequence[Transform], batch: Batch) -> None:
    for transform in transforms:
        kind = type(transform)
        batch.meet(transform)
        if (kind not in RULES or isinstance(transform, _CONTAINERS)) and _mixes(transform):
            batch.call_on_whole(transform, "it mixes the images of a batch")
        elif kind in _FOR_TARGETS:
            batch.call_on_each(transform, "each has its own targets", needs_pixels=False)
        elif kind not in RULES:
            batch.call_on_each(transform, "we cannot vectorise it", varies=kind is v2.RandomIoUCrop)
        elif (reason := why_opaque(transform)) is not None:
            batch.call_on_each(transform, reason)
        elif batch.obstacle is not None and not isinstance(transform, _CONTAINERS):
            batch.call_on_each(transform, batch.obstacle)
        elif not isinstance(transform, (v2.RandomApply, _RandomApplyTransform)) or transform.p >= 1:
            _apply(transform, batch)
        elif transform.p > 0:
            batch.branch([(samplers.applies(transform, batch.dice), lambda: _apply(transform, batch))], False)  # noqa: B023


def _apply(transform: Any, batch: Batch) -> None:
    try:
        RULES[type(transform)](transform, batch)
    except Unsupported as error:
        reason = error.args[0]
    else:
        return
    batch.call_on_each(_certain(transform), reason, varies=type(transform) is v2.RandomRotation and transform.expand)


def _certain(transform: Any) -> Any:
    """For images whose chance has been drawn already."""
    if not isinstance(transform, _RandomApplyTransform):
        return transform
    certain = copy.copy(transform)
    certain.p = 1.0
    return certain


def _mixes(transform: Any) -> bool:
    if isinstance(transform, _CONTAINERS):
        return all(_mixes(part) or type(part) is v2.Identity for part in transform.transforms) and any(
            _mixes(part) for part in transform.transforms
        )
    return isinstance(transform, (v2.MixUp, v2.CutMix))


def is_traceable(transforms: Sequence[Any]) -> bool:
    """Whether a graph can hold the pipeline: every transform has a rule, and none draws its size."""
    for transform in transforms:
        kind = type(transform)
        if kind not in RULES or kind in (v2.RandomResize, v2.RandomShortestSize, v2.ScaleJitter):
            return False
        if isinstance(transform, _CONTAINERS) and not is_traceable(transform.transforms):
            return False
    return True


@rule(v2.Compose, v2.RandomApply)
def sequence(transform: Any, batch: Batch) -> None:
    walk(transform.transforms, batch)


def _choose(transforms: Sequence[Transform], index: torch.Tensor, batch: Batch) -> None:
    branches = [(index == number, functools.partial(walk, [part], batch)) for number, part in enumerate(transforms)]
    batch.branch(branches, True)


@rule(v2.RandomChoice)
def _choice(transform: Any, batch: Batch) -> None:
    _choose(transform.transforms, batch.draw(transform)["index"], batch)


@rule(v2.RandomOrder)
def _order(transform: Any, batch: Batch) -> None:
    for index in batch.draw(transform)["order"]:
        _choose(transform.transforms, index, batch)
