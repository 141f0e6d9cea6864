"""One replaced object."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Patch(NamedTuple):
    write: Callable[[Any, Any, Any], None]
    owner: Any
    key: Any
    original: Any
    ours: Any


def replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Patch:
    original = getattr(owner, name)
    return Patch(setattr, owner, name, original, wrap(original))
