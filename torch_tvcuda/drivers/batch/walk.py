"""Walks a pipeline over a batch."""

import copy
import functools
import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from torchvision.tv_tensors import TVTensor

from ...engine.constants import Dialect, Unsupported
from ..rules import RULES, UNKNOWN, Rule, nearest_rule, why_opaque
from .batch import Batch


def walk_batch(transforms: Sequence[Any], batch: Batch) -> None:
    for transform in transforms:
        rule, given = RULES.get(type(transform), UNKNOWN), transform
        batch.dialect = Dialect.V2
        if (twin := _twin_of(transform, rule, batch)) is not None:
            transform, rule, batch.dialect = twin, RULES[type(twin)], Dialect.V1
            given = given if len(batch.columns) == 1 else transform  # v1 takes no sample of several parts
        batch.meet(transform)
        if (rule.has_steps or not rule.vectorises) and _mixes(transform):
            batch.call_on_whole(transform, "it mixes the images of a batch")
        elif rule.is_for_targets:
            batch.call_on_each(given, "each has its own targets", needs_pixels=False)
        elif not rule.vectorises:
            batch.call_on_each(given, "we cannot vectorise it", may_differ=rule.varies_size(transform))
        elif (reason := why_opaque(transform, rule)) is not None:
            batch.call_on_each(given, reason)
        elif batch.obstacle is not None and not rule.has_steps:
            batch.call_on_each(given, batch.obstacle)
        elif not rule.takes_pillow and batch.has_pillow():
            batch.call_on_each(given, "the input is a PIL image")
        elif not rule.may_skip or transform.p >= 1:
            _apply(rule, transform, given, batch)
        elif transform.p > 0:
            batch.branch([(batch.draw_whether(transform), partial(_apply, rule, transform, given, batch))], False)


def _twin_of(transform: Any, rule: Rule, batch: Batch) -> Any:
    """The v2 transform that draws in the place of one of v1, which keeps each argument under its parameter's name."""
    if rule.twin is None or not RULES[rule.twin].vectorises or why_opaque(transform, rule) is not None:
        return None
    if any(issubclass(column.kind, TVTensor) for column in batch.images):  # which v1 would unwrap
        return None
    try:
        return rule.twin(**{name: getattr(transform, name) for name in _parameters(rule.twin)})
    except (AttributeError, TypeError, ValueError):  # v2 is stricter
        return None


@functools.cache
def _parameters(kind: Any) -> list[str]:
    return list(inspect.signature(kind.__init__).parameters)[1:]


def _apply(rule: Rule, transform: Any, given: Any, batch: Batch) -> None:
    try:
        return rule.apply_many(transform, batch)
    except Unsupported as error:
        reason = error.args[0]
    if rule.may_skip:  # which has been drawn already
        given = copy.copy(given)
        given.p = 1.0
    batch.call_on_each(given, reason, may_differ=rule.varies_size(transform))


def _mixes(transform: Any) -> bool:
    """Whether it is a step that mixes samples, or a container of nothing else."""
    rule = nearest_rule(transform)
    if not rule.has_steps:
        return rule.mixes_samples
    parts = [part for part in transform.transforms if not RULES.get(type(part), UNKNOWN).does_nothing]
    return len(parts) > 0 and all(_mixes(part) for part in parts)


def is_traceable(transforms: Sequence[Any]) -> bool:
    """Whether a graph can hold the pipeline."""
    for transform in transforms:
        rule = RULES.get(type(transform), UNKNOWN)
        if not (rule.vectorises and rule.is_traceable) or (rule.has_steps and not is_traceable(transform.transforms)):
            return False
    return True
