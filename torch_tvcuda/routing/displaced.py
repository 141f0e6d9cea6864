"""Where pickle finds a kernel whose own name enable() or disable() has given to another function."""

from collections.abc import Callable
from typing import Any

from torchvision.transforms import v2

from .._compat.vision import v1_kernels

STORED_NAME = "torch_tvcuda._displaced"

_displaced: dict[str, Callable[..., Any]] = {}


def swap(module: Any, name: str, kernel: Callable[..., Any]) -> None:
    """setattr, for a kernel's own module."""
    _displaced[name] = getattr(module, name)
    _displaced[name].__module__, kernel.__module__ = STORED_NAME, module.__name__
    setattr(module, name, kernel)


def __getattr__(name: str) -> Any:
    # Another process has displaced nothing.
    return _displaced.get(name) or getattr(v2.functional if name.endswith("_image") else v1_kernels, name)
