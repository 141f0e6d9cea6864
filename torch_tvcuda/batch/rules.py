"""What each exact class of transform does to a batch.

A rule that raises Unsupported must not have changed the batch: its transform then goes image by image.
"""

from collections.abc import Callable
from typing import Any

from .batch import Batch

Rule = Callable[[Any, Batch], None]

RULES: dict[type, Rule] = {}


def rule(*kinds: type) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register
