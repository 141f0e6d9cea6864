"""Puts our operations in the place of torchvision's tensor kernels.

Functionals and classes stay as they are: v2 dispatches on the former, and programs test for the latter.
"""

import functools
import operator
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from .._compat.vision import kernels_of, v1_kernels
from ..drivers.lazy.pixels import run_kernel
from ..drivers.lazy.tensor import Lazy
from ..drivers.pending import Pending
from ..operations.colour import exact_autocontrast
from ..operations.records import ARGUMENT_ERRORS, OPERATIONS, V1_OPERATIONS, Operation
from ..sources.tensors import PLAIN_TYPES, WRAPPED_TYPES
from .copies import Kernel, leaving_copies, leaving_views
from .displaced import swap
from .patch import Patch


def patches() -> list[Patch]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(v2.functional.__name__)]
    found = [patch for each in OPERATIONS.values() for patch in _v2_patches(each, modules)]
    for name, each in V1_OPERATIONS.items():
        stock = getattr(v1_kernels, name)
        found.append(Patch(swap, v1_kernels, name, stock, _routed(each, stock, PLAIN_TYPES)))
    return [*found, *_ten_crop_patches()]


def _v2_patches(operation: Operation, modules: list[ModuleType]) -> list[Patch]:
    kernels, name = kernels_of(operation.name), f"{operation.name}_image"
    stock = getattr(v2.functional, name)
    ours = _routed(operation, stock, PLAIN_TYPES)
    by_type = {kind: _routed(operation, kernels[kind], (kind,)) for kind in WRAPPED_TYPES if kind in kernels}
    found = [
        Patch(operator.setitem, kernels, kind, kernels[kind], new) for kind, new in {Tensor: ours, **by_type}.items()
    ]
    # Other kernels, and other libraries, call the function by name.
    for module in modules:
        if vars(module).get(name) is stock:
            found.append(Patch(swap if module.__name__ == stock.__module__ else setattr, module, name, stock, ours))
    return found


def _ten_crop_patches() -> list[Patch]:
    # Alone among the kernels, these pass a tv_tensor on still wrapped, and so would miss our flip.
    def unwrapping(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def kernel(inpt: torch.Tensor, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
            crops = v2.functional.ten_crop_image(inpt.as_subclass(torch.Tensor), *args, **kwargs)
            return tuple(tv_tensors.wrap(crop, like=inpt) for crop in crops)

        return kernel

    kernels = kernels_of("ten_crop")
    kinds = (tv_tensors.Image, tv_tensors.Video)
    return [Patch(operator.setitem, kernels, kind, kernels[kind], unwrapping(kernels[kind])) for kind in kinds]


def _routed(operation: Operation, stock: Kernel, kinds: tuple[type, ...]) -> Kernel:
    name, planned, otherwise = operation.name, operation.planned, partial(operation.corrected, stock)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        kind = type(args[0]) if args else None
        if kind in kinds:
            try:
                work = planned(args[0], args[1:], kwargs)
            except ARGUMENT_ERRORS:
                pass  # torchvision either covers the call or raises its own error
            else:
                return work(args[0])
            return otherwise(*args, **kwargs)
        if kind is Lazy:
            return run_kernel(operation, stock, kernel, args, kwargs)
        if kind is not Pending:
            return stock(*args, **kwargs)
        args[0].sample.record(0, operation, otherwise, args[1:], kwargs)
        return args[0]

    ours = leaving_copies(name, stock, kernel) if Tensor in kinds else kernel
    ours = functools.wraps(stock)(leaving_views(name, stock, ours, kinds))
    # A script holds none of our operators, but must give the same pixels.
    scripted = exact_autocontrast if name == "autocontrast" else stock
    ours.__prepare_scriptable__ = lambda: scripted  # type: ignore[attr-defined]
    return ours
