"""The places in torchvision's v1 API that enable() patches: its tensor kernels, Compose and the weights' presets."""

import functools
from collections.abc import Callable
from typing import Any

import torch  # noqa: F401
from torch import Tensor  # noqa: F401
from torchvision import transforms
from torchvision.transforms import _functional_tensor as kernels

# TorchScript reads a preset's own source, but looks its names up here: torch, Tensor and F.
from torchvision.transforms import functional as F  # noqa: F401

from .._displaced import swap
from ..corrections import corrected_v1
from ..lowering import ARGUMENT_ERRORS
from ..lowering.v1 import V1_LOWERINGS
from ..pipeline import fixed, v1
from ..pipeline.sample import Sample
from ..stages import PLAIN_TYPES
from ..tracing import is_compiling
from .patch import Kernel, Patch, replaced, routed


def patches() -> list[Patch]:
    found = [replaced(kernels, name, functools.partial(_routed, name))._replace(write=swap) for name in V1_LOWERINGS]
    found += [
        replaced(preset, "forward", functools.partial(_fused_preset, record)) for preset, record in v1.PRESETS.items()
    ]
    return [*found, replaced(transforms.Compose, "__call__", _fused_compose)]


def _routed(name: str, stock: Kernel) -> Kernel:
    return routed(name, stock, V1_LOWERINGS[name], PLAIN_TYPES, functools.partial(corrected_v1, name, stock))


def _fused_compose(stock: Kernel) -> Kernel:
    @functools.wraps(stock)
    def call(self: transforms.Compose, img: Any) -> Any:
        # torch.compile does not guard on this method, so asking again makes disable() recompile.
        return fixed.run(self.transforms, (img,), ARGUMENT_ERRORS) if v1.is_routed() else stock(self, img)

    call.fused_from = stock  # type: ignore[attr-defined]
    return call


def _fused_preset(record: Callable[[Any, Sample], None], stock: Kernel) -> Kernel:
    @functools.wraps(stock)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs or type(args[0]) not in PLAIN_TYPES or not v1.is_routed():
            return stock(self, *args, **kwargs)
        if not is_compiling() and type(self) in v1.PRESETS:
            result = fixed.remembered([self], args[0], ARGUMENT_ERRORS, lambda _, sample: record(self, sample))
            if result is not None:
                return result
        sample = Sample(args, ARGUMENT_ERRORS)
        record(self, sample)
        return sample.value()

    forward.fused_from = stock  # type: ignore[attr-defined]
    return forward
