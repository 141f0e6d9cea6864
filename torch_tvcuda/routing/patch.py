"""One replaced object."""

import functools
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


def wrapping(stock: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    functools.update_wrapper(ours, stock)
    ours.fused_from = stock  # type: ignore[attr-defined]
    return ours
