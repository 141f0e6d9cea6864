"""Walks a pipeline. Parameters are drawn as torchvision draws them, so a seeded run stays the same run."""

from collections.abc import Iterable
from typing import Any

import torch

from .._compat.tracing import is_compiling
from .rules import RULES, RULES_BY_NAME, UNKNOWN, Transform, why_opaque
from .sample import Sample


def run_sample(transforms: Iterable[Transform], sample: Sample) -> Any:
    if torch.compiler.is_dynamo_compiling() and is_random(transforms):
        return _run_outside_graph(transforms, sample)
    walk(transforms, sample)
    return sample.value()


# A draw breaks the graph anyway, and each new value would be compiled afresh.
_run_outside_graph = torch.compiler.disable(run_sample)


def is_random(transforms: Iterable[Any]) -> bool:
    for transform in transforms:
        rule = RULES.get(type(transform), UNKNOWN)
        if rule.may_skip or rule.draws:
            return True
        if rule.has_steps and not transform.__dict__.get("per_sample") and is_random(transform.transforms):
            return True
    return False


def walk(transforms: Iterable[Any], sample: Sample) -> None:
    for transform in transforms:
        if not sample.is_lone_image:
            sample.meet(transform)
        rule = RULES.get(kind := type(transform), UNKNOWN)
        if rule is UNKNOWN and not is_compiling():
            rule = RULES_BY_NAME.get(f"{kind.__module__}.{kind.__name__}", UNKNOWN)
        if rule.records and (reason := why_opaque(transform, rule)) is not None:
            sample.call(transform, reason)
        else:
            rule.record(transform, sample)
