"""Walks a pipeline over a batch."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

from ...engine.constants import Unsupported
from ..rules import RULES, UNKNOWN, Rule, nearest_rule, why_opaque
from .batch import Batch


def walk_batch(transforms: Sequence[Any], batch: Batch) -> None:
    for transform in transforms:
        rule = RULES.get(type(transform), UNKNOWN)
        batch.meet(transform)
        if (rule.has_steps or not rule.vectorises) and _mixes(transform):
            batch.call_on_whole(transform, "it mixes the images of a batch")
        elif rule.is_for_targets:
            batch.call_on_each(transform, "each has its own targets", needs_pixels=False)
        elif not rule.vectorises:
            batch.call_on_each(transform, "we cannot vectorise it", may_differ=rule.varies_size(transform))
        elif (reason := why_opaque(transform, rule)) is not None:
            batch.call_on_each(transform, reason)
        elif batch.obstacle is not None and not rule.has_steps:
            batch.call_on_each(transform, batch.obstacle)
        elif not rule.may_skip or transform.p >= 1:
            _apply(rule, transform, batch)
        elif transform.p > 0:
            batch.branch([(batch.draw_whether(transform), partial(_apply, rule, transform, batch))], False)


def _apply(rule: Rule, transform: Any, batch: Batch) -> None:
    try:
        return rule.apply_many(transform, batch)
    except Unsupported as error:
        reason = error.args[0]
    if rule.may_skip:  # which has been drawn already
        transform = copy.copy(transform)
        transform.p = 1.0
    batch.call_on_each(transform, reason, may_differ=rule.varies_size(transform))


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
