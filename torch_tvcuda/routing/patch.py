"""One replaced object, and the wrapper that routes a kernel."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..corrections import exact_autocontrast
from ..lowering import ARGUMENT_ERRORS, Lowering
from ..pipeline.pending import Pending
from ..prepared import prepared
from .copies import Kernel, leaving_copies


class Patch(NamedTuple):
    write: Callable[[Any, Any, Any], None]
    owner: Any
    key: Any
    original: Any
    ours: Any


def replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Patch:
    original = getattr(owner, name)
    return Patch(setattr, owner, name, original, wrap(original))


def _crop_fits(image: torch.Tensor, top: int, left: int, height: int, width: int) -> bool:
    rows, columns = image.shape[-2:]
    return 0 <= top <= rows - height and 0 <= left <= columns - width


def _centre_fits(image: torch.Tensor, output_size: Any) -> bool:
    rows, columns = image.shape[-2:]
    return isinstance(output_size, (list, tuple)) and output_size[0] <= rows and output_size[-1] <= columns


# torchvision makes a view in less time than we need to plan one.
_VIEWS: dict[str, Callable[..., bool]] = {"crop": _crop_fits, "center_crop": _centre_fits}


def routed(name: str, stock: Kernel, lowering: Lowering, kinds: tuple[type, ...], otherwise: Kernel) -> Kernel:
    """`otherwise` takes a call on one of `kinds` that we do not cover."""
    is_view = _VIEWS.get(name)

    @functools.wraps(stock)
    def kernel(*args: Any, **kwargs: Any) -> Any:
        kind = type(args[0]) if args else None
        if kind in kinds:
            try:
                if is_view is not None and is_view(*args, **kwargs):
                    return stock(*args, **kwargs)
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

    ours = functools.wraps(stock)(leaving_copies(name, stock, kernel)) if torch.Tensor in kinds else kernel
    # A script holds none of our operators, but must give the same pixels.
    scripted = exact_autocontrast if name == "autocontrast" else stock
    ours.__prepare_scriptable__ = lambda: scripted  # type: ignore[attr-defined]
    return ours
