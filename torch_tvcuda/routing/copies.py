"""Leaves to torch the lone calls that only view, or on the CPU only copy: it is as fast, with less set-up.

Each wrapper has its kernel's own parameters, since on a thumbnail packing them would show.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, float32, uint8

Kernel = Callable[..., Any]

_SMALL = 16 * 1024  # elements, below which our set-up outweighs a quicker loop


def _is_planar_float32(image: Tensor) -> bool:
    return image.dtype is float32 and image.stride(-1) == 1


def leaving_copies(name: str, stock: Kernel, kernel: Kernel) -> Kernel:
    def horizontal_flip(image: Any) -> Any:
        # torch is slow to reverse halves, and interleaved floats.
        is_cpu = type(image) is Tensor and image.is_cpu
        is_copy = is_cpu and (image.dtype is uint8 or image.numel() < _SMALL or _is_planar_float32(image))
        return stock(image) if is_copy else kernel(image)

    def vertical_flip(image: Any) -> Any:
        return stock(image) if type(image) is Tensor and image.is_cpu else kernel(image)

    def invert(image: Any) -> Any:
        is_copy = type(image) is Tensor and image.is_cpu and (image.dtype in (uint8, float32) or image.numel() < _SMALL)
        return stock(image) if is_copy else kernel(image)

    def to_dtype(image: Any, dtype: Any = float32, scale: bool = False) -> Any:
        is_copy = not scale and type(image) is Tensor and image.is_cpu and image.numel() < _SMALL
        return (stock if is_copy else kernel)(image, dtype, scale)

    def posterize(image: Any, bits: Any) -> Any:
        return (stock if type(image) is Tensor and image.is_cpu and image.dtype is uint8 else kernel)(image, bits)

    def erase(image: Any, i: Any, j: Any, h: Any, w: Any, v: Any, inplace: bool = False) -> Any:
        # In place, torch fails on zero strides.
        is_copy = type(image) is Tensor and image.is_cpu and not (inplace and 0 in image.stride())
        return (stock if is_copy else kernel)(image, i, j, h, w, v, inplace)

    wrappers: dict[str, Kernel] = {
        **dict.fromkeys(("horizontal_flip", "hflip"), horizontal_flip),
        **dict.fromkeys(("vertical_flip", "vflip"), vertical_flip),
        **{"invert": invert, "to_dtype": to_dtype, "posterize": posterize, "erase": erase},
    }
    return wrappers.get(name, kernel)


def leaving_views(name: str, stock: Kernel, kernel: Kernel, kinds: tuple[type, ...]) -> Kernel:
    def crop(image: Any, top: Any, left: Any, height: Any, width: Any) -> Any:
        fits = (
            type(image) in kinds
            and len(shape := image.shape) > 1
            and 0 <= top <= shape[-2] - height
            and 0 <= left <= shape[-1] - width
        )
        return (stock if fits else kernel)(image, top, left, height, width)

    def center_crop(image: Any, output_size: Any) -> Any:
        fits = (
            type(image) in kinds
            and type(output_size) in (list, tuple)
            and len(output_size) > 0
            and len(shape := image.shape) > 1
            and output_size[0] <= shape[-2]
            and output_size[-1] <= shape[-1]
        )
        return (stock if fits else kernel)(image, output_size)

    return crop if name == "crop" else center_crop if name == "center_crop" else kernel
