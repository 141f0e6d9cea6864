"""The places in torchvision.transforms.v2 that enable() patches.

Functionals and classes stay as they are: v2 dispatches on the former, and programs test for the latter.
"""

import functools
import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from .._displaced import swap
from ..corrections import corrected
from ..lowering import ARGUMENT_ERRORS, LOWERINGS, Lowering
from ..pipeline import fixed
from ..stages import PLAIN_TYPES, WRAPPED_TYPES
from ..tracing import is_compiling
from .patch import Kernel, Patch, replaced, routed


def patches() -> list[Patch]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(v2.functional.__name__)]
    found = [patch for name, lowering in LOWERINGS.items() for patch in _kernel_patches(name, lowering, modules)]
    return [*found, *_ten_crop_patches(), replaced(v2.Compose, "forward", _fused)]


def _kernel_patches(name: str, lowering: Lowering, modules: list[ModuleType]) -> list[Patch]:
    kernels = v2.functional._utils._KERNEL_REGISTRY[getattr(v2.functional, name)]
    stock = getattr(v2.functional, f"{name}_image")
    ours = _routed(stock, lowering, PLAIN_TYPES)
    found = [Patch(operator.setitem, kernels, torch.Tensor, kernels[torch.Tensor], ours)]
    for kind in WRAPPED_TYPES:
        if kind in kernels:
            found.append(
                Patch(operator.setitem, kernels, kind, kernels[kind], _routed(kernels[kind], lowering, (kind,)))
            )
    # Other kernels, and other libraries, call the function by name.
    for module in modules:
        if vars(module).get(f"{name}_image") is stock:
            write = swap if module.__name__ == stock.__module__ else setattr
            found.append(Patch(write, module, f"{name}_image", stock, ours))
    return found


def _ten_crop_patches() -> list[Patch]:
    # Alone among the kernels, these pass a tv_tensor on still wrapped, and so would miss our flip.
    def unwrapping(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def kernel(inpt: torch.Tensor, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
            crops = v2.functional.ten_crop_image(inpt.as_subclass(torch.Tensor), *args, **kwargs)
            return tuple(tv_tensors.wrap(crop, like=inpt) for crop in crops)

        return kernel

    kernels = v2.functional._utils._KERNEL_REGISTRY[v2.functional.ten_crop]
    kinds = (tv_tensors.Image, tv_tensors.Video)
    return [Patch(operator.setitem, kernels, kind, kernels[kind], unwrapping(kernels[kind])) for kind in kinds]


def _routed(stock: Kernel, lowering: Lowering, kinds: tuple[type, ...]) -> Kernel:
    name = lowering.__name__
    return routed(name, stock, lowering, kinds, functools.partial(corrected, name, stock))


def _fused(stock: Callable[..., Any]) -> Callable[..., Any]:
    resizers = v2.functional._utils._KERNEL_REGISTRY[v2.functional.resize]

    @functools.wraps(stock)
    def forward(self: v2.Compose, *inputs: Any) -> Any:
        # torch.compile guards on the registry but not on this method, so reading it makes disable() recompile.
        if is_compiling() and not hasattr(resizers[torch.Tensor], "__prepare_scriptable__"):
            return stock(self, *inputs)
        return fixed.run(self.transforms, inputs, ARGUMENT_ERRORS)

    forward.fused_from = stock  # type: ignore[attr-defined]
    return forward
