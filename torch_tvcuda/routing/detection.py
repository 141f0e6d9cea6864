"""Fuses the transform inside torchvision's detection models, by running it on lazy tensors."""

from typing import Any

from torchvision.models.detection.transform import GeneralizedRCNNTransform

from .._compat.pytorch import has_hooks
from .._compat.tracing import can_wait
from ..drivers.lazy.tensor import Inputs
from .patch import Patch

_METHODS = {name: value for name, value in vars(GeneralizedRCNNTransform).items() if callable(value)}


def patches() -> list[Patch]:
    # TorchScript reads `forward`, and never `__call__`.
    return [Patch(_set_or_delete, GeneralizedRCNNTransform, "__call__", None, _call)]


def _set_or_delete(owner: type, name: str, value: Any) -> None:
    delattr(owner, name) if value is None else setattr(owner, name, value)


def _is_unchanged(transform: Any) -> bool:
    kind, own = type(transform), vars(transform)
    return not has_hooks(own) and all(
        getattr(kind, name) is each and name not in own for name, each in _METHODS.items()
    )


def _call(self: Any, *arguments: Any, **keywords: Any) -> Any:
    call = super(GeneralizedRCNNTransform, self).__call__
    if not (can_wait() and arguments and type(arguments[0]) in (list, tuple) and _is_unchanged(self)):
        return call(*arguments, **keywords)
    inputs = Inputs()
    return call(list(map(inputs.lazy, arguments[0])), *arguments[1:], **keywords)  # it copies each into its batch
