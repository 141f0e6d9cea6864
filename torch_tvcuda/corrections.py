"""Steers torchvision around its faults, for the inputs that our kernels leave to it.

Those are other dtypes and inputs that need a gradient. Each correction takes torchvision's function, then
its arguments.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torchvision.transforms import _functional_tensor as stock_v1
from torchvision.transforms.v2 import functional as stock
from torchvision.tv_tensors import Mask

from .labels import MOVES, moved_as_bytes
from .lowering import ARGUMENT_ERRORS, LOWERINGS
from .lowering.arguments import interpolation_name
from .lowering.v1 import V1_LOWERINGS
from .stages import IMAGE_TYPES, WRAPPED_TYPES

Function = Callable[..., torch.Tensor]

_stock_autocontrast = stock.autocontrast_image
_BILINEAR = stock.InterpolationMode.BILINEAR
_HALVES = (torch.float16, torch.bfloat16)
_NARROW_INTEGERS = (torch.uint8, torch.int8, torch.uint16, torch.int16)


def corrected(name: str, function: Function, inpt: Any, *arguments: Any, **keywords: Any) -> Any:
    kind, correction = type(inpt), _CORRECTIONS.get(name)
    if name in MOVES and kind in IMAGE_TYPES:
        try:
            return moved_as_bytes(LOWERINGS[name], inpt, arguments, keywords)
        except ARGUMENT_ERRORS:
            pass
    if correction is None or kind not in IMAGE_TYPES or (kind is Mask and name != "crop"):
        return function(inpt, *arguments, **keywords)
    if kind not in WRAPPED_TYPES:
        return correction(function, inpt, *arguments, **keywords)

    def plain(image: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        return function(image.as_subclass(kind), *args, **kwargs).as_subclass(torch.Tensor)

    return correction(plain, inpt.as_subclass(torch.Tensor), *arguments, **keywords).as_subclass(kind)


def corrected_v1(name: str, kernel: Function, image: Any, *arguments: Any, **keywords: Any) -> Any:
    """v1's kernels have the same faults, except that its crop is right and its hue has a gradient."""
    if name in MOVES:
        try:
            return moved_as_bytes(V1_LOWERINGS[name], image, arguments, keywords)
        except ARGUMENT_ERRORS:
            pass
    if name == "autocontrast":
        return kernel(image) if image.is_floating_point() or image.ndim < 3 else exact_autocontrast(image)
    if name == "adjust_hue":
        return _finite(kernel, image, *arguments, **keywords)
    if name == "convert_image_dtype":
        scaled = {**keywords, "scale": True}
        return _to_dtype(lambda image, dtype, _: kernel(image, dtype), image, *arguments, **scaled)
    if name in ("affine", "elastic_transform", "perspective", "rotate"):
        return _warp(kernel, image, *arguments, **keywords)
    return kernel(image, *arguments, **keywords)


def _crop(function: Function, image: torch.Tensor, top: int, left: int, height: int, width: int) -> torch.Tensor:
    # A box wholly above or left of the image would index it from the other end.
    return function(image, max(top, -abs(height)), max(left, -abs(width)), height, width)


def _brightness(function: Function, image: torch.Tensor, brightness_factor: float) -> torch.Tensor:
    # An int would wrap.
    return function(image, float(brightness_factor) if isinstance(brightness_factor, int) else brightness_factor)


def _solarize(function: Function, image: torch.Tensor, threshold: float) -> torch.Tensor:
    return function(image, float(threshold) if isinstance(threshold, int) and threshold < 0 else threshold)


def _to_dtype(
    function: Function, image: torch.Tensor, dtype: torch.dtype = torch.float32, scale: bool = False
) -> torch.Tensor:
    if scale and dtype in _HALVES and not image.is_floating_point():
        return function(image, torch.float32, True).to(dtype)  # a wide integer would overflow before it is scaled
    wraps = image.dtype in _HALVES or (image.dtype, dtype) == (torch.float32, torch.uint16)
    if scale and wraps and dtype in (*_NARROW_INTEGERS, torch.int32):
        # 1.0 would round up to one past the maximum.
        top, wide = torch.iinfo(dtype).max, image.double() if dtype == torch.int32 else image.float()
        return (wide * (top + 0.999)).clamp(max=top).to(dtype)
    return function(image, dtype, scale)


def _through_float32(function: Function, image: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """For operations that convert to floats and back themselves."""
    if image.dtype != torch.uint16 and image.dtype not in _HALVES:
        return function(image, *arguments, **keywords)
    result = function(stock.to_dtype_image(image, torch.float32, True), *arguments, **keywords)
    return _to_dtype(stock.to_dtype_image, result, image.dtype, True)


def _hue(function: Function, image: torch.Tensor, hue_factor: float) -> torch.Tensor:
    # v2 works in place, which autograd refuses; v1 does not.
    needs_gradient = image.requires_grad and torch.is_grad_enabled()
    return _through_float32(
        functools.partial(_finite, stock_v1.adjust_hue if needs_gradient else function), image, hue_factor
    )


def _finite(hue: Function, image: torch.Tensor, hue_factor: float) -> torch.Tensor:
    # The saturation would be divided by a largest channel of 0. Such a pixel comes out black, so it may go in so.
    if image.is_floating_point() and image.shape[-3:-2] == (3,):
        image = image.where(image.amax(-3, keepdim=True).float() != 0, 0)
    return hue(image, hue_factor)


def _saturating(function: Function, image: torch.Tensor, interpolation: Any) -> torch.Tensor:
    # Overshoot would wrap.
    if image.dtype not in _NARROW_INTEGERS or interpolation_name(interpolation) not in ("bicubic", "lanczos"):
        return function(image)
    limits = torch.iinfo(image.dtype)
    return function(image.float()).clamp(limits.min, limits.max).round().to(image.dtype)


def _resize(
    function: Function,
    image: torch.Tensor,
    size: Any,
    interpolation: Any = _BILINEAR,
    max_size: Any = None,
    antialias: Any = True,
) -> torch.Tensor:
    def resize(image: torch.Tensor) -> torch.Tensor:
        result = function(image, size, interpolation, max_size, antialias)
        if result.shape[-1] != 1 or result.shape[-2] in (1, image.shape[-2]):
            return result
        # Antialiasing to a width of 1 repeats the first value; to a height of 1 it is right.
        return function(image.mT.contiguous(), [1, result.shape[-2]], interpolation, None, antialias).mT

    return resize(image) if image.dtype == torch.uint8 else _saturating(resize, image, interpolation)


def _resized_crop(
    function: Function,
    image: torch.Tensor,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = _BILINEAR,
    antialias: Any = True,
) -> torch.Tensor:
    return _resize(
        stock.resize_image,
        _crop(stock.crop_image, image, top, left, height, width),
        size,
        interpolation,
        None,
        antialias,
    )


def _warp(function: Function, image: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    # The grid would be built in half precision.
    if image.dtype not in _HALVES:
        return function(image, *arguments, **keywords)
    return function(image.float(), *arguments, **keywords).to(image.dtype)


def _elastic(
    function: Function,
    image: torch.Tensor,
    displacement: torch.Tensor,
    interpolation: Any = _BILINEAR,
    fill: Any = None,
) -> torch.Tensor:
    return _saturating(lambda image: _warp(function, image, displacement, interpolation, fill), image, interpolation)


def exact_autocontrast(image: torch.Tensor) -> torch.Tensor:
    """Integers without the float32 step that leaves the maximum a level short. TorchScript can compile this."""
    if image.is_floating_point() or image.dtype == torch.int64 or image.numel() == 0 or image.shape[-3] not in [1, 3]:
        return _stock_autocontrast(image)
    levels, top = image.long(), stock_v1._max_value(image.dtype)
    low, high = levels.amin([-2, -1], keepdim=True), levels.amax([-2, -1], keepdim=True)
    stretched = torch.div((levels - low) * top, (high - low).clamp(min=1), rounding_mode="floor")
    return torch.where(low == high, levels.clamp(min=0), stretched).to(image.dtype)


_CORRECTIONS: dict[str, Function] = {
    "adjust_brightness": _brightness,
    "adjust_gamma": _through_float32,
    "adjust_hue": _hue,
    "affine": _warp,
    "autocontrast": lambda function, image: exact_autocontrast(image),
    "crop": _crop,
    "elastic": _elastic,
    "equalize": _through_float32,
    "perspective": _warp,
    "resize": _resize,
    "resized_crop": _resized_crop,
    "rotate": _warp,
    "solarize": _solarize,
    "to_dtype": _to_dtype,
}
