"""Reaches the processes that multiprocessing spawns or takes from a fork server, which inherit no memory."""

from collections.abc import Callable
from typing import Any

from .._compat.pytorch import inherited_settings


class _RunsOnArrival:
    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.call = function, *arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, self.call


def _arrive(function: Callable[..., Any], *arguments: Any) -> _RunsOnArrival:
    function(*arguments)
    return _RunsOnArrival(function, *arguments)  # for the child's own children


def run_in_children(name: str, function: Callable[..., Any], *arguments: Any) -> None:
    inherited_settings()[f"torch_tvcuda.{name}"] = _RunsOnArrival(function, *arguments)


def leave_children(name: str) -> None:
    inherited_settings().pop(f"torch_tvcuda.{name}", None)
