"""enable() and disable(): swap torchvision's kernels for ours, and put every object back."""

import threading

from .v2 import Patch, patches

_lock = threading.Lock()
_applied: list[Patch] = []


class _Scope:
    def __init__(self, was_enabled: bool) -> None:
        self._was_enabled = was_enabled

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        if not self._was_enabled:
            disable()


def enable() -> _Scope:
    """Routes torchvision's v2 functionals, transforms and Compose to our kernels, in this whole process.

    Calling it again changes nothing. `with enable():` restores the earlier state on leaving.
    """
    with _lock:
        scope = _Scope(is_enabled())
        if not _applied:
            _applied.extend(patches())
            for patch in _applied:
                patch.write(patch.owner, patch.key, patch.ours)
        return scope


def disable() -> None:
    """Undoes enable()."""
    with _lock:
        while _applied:
            patch = _applied.pop()
            patch.write(patch.owner, patch.key, patch.original)


def is_enabled() -> bool:
    return bool(_applied)
