"""One replaced object, and the wrapper that routes a kernel."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..corrections import exact_autocontrast
from ..lowering import ARGUMENT_ERRORS, Lowering
from ..pipeline.pending import Pending
from ..prepared import prepared
from .copies import Kernel, leaving_copies, leaving_views


class Patch(NamedTuple):
    write: Callable[[Any, Any, Any], None]
    owner: Any
    key: Any
    original: Any
    ours: Any


def replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Patch:
    original = getattr(owner, name)
    return Patch(setattr, owner, name, original, wrap(original))


def routed(name: str, stock: Kernel, lowering: Lowering, kinds: tuple[type, ...], otherwise: Kernel) -> Kernel:
    """`otherwise` takes a call on one of `kinds` that we do not cover."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        kind = type(args[0]) if args else None
        if kind in kinds:
            try:
                work = prepared(lowering, args[0], args[1:], kwargs)
            except ARGUMENT_ERRORS:
                pass  # torchvision either covers the call or raises its own error
            else:
                return work(args[0])
            return otherwise(*args, **kwargs)
        if kind is not Pending:
            return stock(*args, **kwargs)
        rest = args[1:]
        args[0].sample.record(
            0, name, lambda spec: lowering(spec, *rest, **kwargs), lambda image: otherwise(image, *rest, **kwargs)
        )
        return args[0]

    ours = leaving_copies(name, stock, kernel) if torch.Tensor in kinds else kernel
    ours = functools.wraps(stock)(leaving_views(name, stock, ours, kinds))
    # A script holds none of our operators, but must give the same pixels.
    scripted = exact_autocontrast if name == "autocontrast" else stock
    ours.__prepare_scriptable__ = lambda: scripted  # type: ignore[attr-defined]
    return ours
