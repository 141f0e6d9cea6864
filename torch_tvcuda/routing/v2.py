"""The places in torchvision.transforms.v2 that enable() patches.

Functionals and classes stay as they are: v2 dispatches on the former, and programs test for the latter.
"""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torchvision
from torch.compiler import is_compiling
from torchvision import tv_tensors
from torchvision.transforms import v2

from ..corrections import corrected, exact_autocontrast
from ..lowering import ARGUMENT_ERRORS, LOWERINGS, Lowering
from ..pipeline import driver
from ..pipeline.sample import Sample
from ..prepared import prepared
from ..stages import PLAIN_TYPES, WRAPPED_TYPES


class Patch(NamedTuple):
    write: Callable[[Any, Any, Any], None]
    owner: Any
    key: Any
    original: Any
    ours: Any


def patches() -> list[Patch]:
    """Finds every place before anything is changed, so that a missing one leaves torchvision untouched."""
    try:
        found = [patch for name, lowering in LOWERINGS.items() for patch in _kernel_patches(name, lowering)]
        found += _ten_crop_patches()
    except (AttributeError, KeyError) as error:
        raise RuntimeError(
            f"torch_tvcuda cannot route torchvision {torchvision.__version__}, which lacks {error}. "
            "It supports torchvision 0.26 to 0.29."
        ) from error
    return [*found, Patch(setattr, v2.Compose, "forward", v2.Compose.forward, _fused(v2.Compose.forward))]


def _kernel_patches(name: str, lowering: Lowering) -> list[Patch]:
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
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(v2.functional.__name__) and vars(module).get(f"{name}_image") is stock:
            found.append(Patch(setattr, module, f"{name}_image", stock, ours))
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


def _crop_fits(image: torch.Tensor, top: int, left: int, height: int, width: int) -> bool:
    rows, columns = image.shape[-2:]
    return 0 <= top <= rows - height and 0 <= left <= columns - width


def _centre_fits(image: torch.Tensor, output_size: Any) -> bool:
    rows, columns = image.shape[-2:]
    return isinstance(output_size, (list, tuple)) and output_size[0] <= rows and output_size[-1] <= columns


# torchvision makes a view in less time than we need to plan one.
_VIEWS: dict[str, Callable[..., bool]] = {"crop": _crop_fits, "center_crop": _centre_fits}


def _routed(stock: Callable[..., Any], lowering: Lowering, kinds: tuple[type, ...]) -> Callable[..., Any]:
    is_view = _VIEWS.get(lowering.__name__)

    @functools.wraps(stock)
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) in kinds:
            try:
                if is_view is not None and is_view(*args, **kwargs):
                    return stock(*args, **kwargs)
                work = prepared(lowering, args[0], args[1:], kwargs)
            except ARGUMENT_ERRORS:
                pass  # torchvision either covers the call or raises its own error
            else:
                return work(args[0])
            return corrected(lowering.__name__, stock, *args, **kwargs)
        return stock(*args, **kwargs)

    # A script holds none of our operators, but must give the same pixels.
    scriptable = exact_autocontrast if lowering.__name__ == "autocontrast" else stock
    kernel.__prepare_scriptable__ = lambda: scriptable  # type: ignore[attr-defined]
    return kernel


def _fused(stock: Callable[..., Any]) -> Callable[..., Any]:
    resizers = v2.functional._utils._KERNEL_REGISTRY[v2.functional.resize]

    @functools.wraps(stock)
    def forward(self: v2.Compose, *inputs: Any) -> Any:
        # torch.compile guards on the registry but not on this method, so reading it makes disable() recompile.
        if is_compiling() and not hasattr(resizers[torch.Tensor], "__prepare_scriptable__"):
            return stock(self, *inputs)
        return driver.run(self.transforms, Sample(inputs, ARGUMENT_ERRORS))

    forward.fused_from = stock  # type: ignore[attr-defined]
    return forward
