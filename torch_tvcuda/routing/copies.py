"""Leaves to torch the lone CPU calls that only copy: it does them at the speed of memory too, with less set-up.

Each check is spelt out, since on a thumbnail one more Python call would show.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, uint8

Kernel = Callable[..., Any]

_SMALL = 48 * 1024  # elements, below which our set-up outweighs a pass that torch would spare


def leaving_copies(name: str, stock: Kernel, kernel: Kernel) -> Kernel:
    if name in ("horizontal_flip", "hflip"):

        def flip(*args: Any, **kwargs: Any) -> Any:
            # torch is slow only to reverse interleaved floats.
            if (
                args
                and type(image := args[0]) is Tensor
                and image.is_cpu
                and (image.dtype is uint8 or image.numel() < _SMALL or image.stride(-1) == 1)
            ):
                return stock(*args, **kwargs)
            return kernel(*args, **kwargs)

        return flip

    if name in ("vertical_flip", "vflip"):
        return lambda *args, **kwargs: (stock if args and type(args[0]) is Tensor and args[0].is_cpu else kernel)(
            *args, **kwargs
        )

    if name in ("invert", "posterize", "to_dtype", "convert_image_dtype", "erase"):
        most = _SMALL if name.endswith("dtype") else 2**63
        is_erase = name == "erase"  # which in place fails on zero strides

        def copy(*args: Any, **kwargs: Any) -> Any:
            if (
                args
                and type(image := args[0]) is Tensor
                and image.is_cpu
                and (0 not in image.stride() if is_erase else image.dtype is uint8 and image.numel() < most)
            ):
                return stock(*args, **kwargs)
            return kernel(*args, **kwargs)

        return copy

    return kernel
