"""ImageEnhance, ImageOps, grey, hue and blur. A factor may be Drawn, for a batch."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from PIL import ImageEnhance, ImageFilter, ImageOps
from torch import uint8

from ..._compat.pillow import BLEND_BIAS, STRETCHES_EXACTLY
from ..._compat.vision import pillow_kernels
from ...engine.constants import MAX_BOX_SIGMA, Opcode, Reduction
from ...engine.each import Each, varies
from ...engine.spec import ImageSpec
from ...engine.stages import BoxBlur, Channels, Copy, ForgetInfo, Reduce, Sharpen, Stage, Step
from .. import colour, effects
from ..arguments import Drawn
from .arguments import are_numbers
from .records import NEVER, Lowering, Probe, needs, needs_levels, pillow_operation

IMAGE_OPS = ("autocontrast", "equalize", "invert", "posterize", "solarize")
ENHANCERS = {"Color": "adjust_saturation"} | {
    name: f"adjust_{name.lower()}" for name in ("Brightness", "Contrast", "Sharpness")
}
_FACTORS = (0.1,), (0.7,), (1.3,)  # tenths, whose products a fused multiply-add rounds to the other side of a level


def _as_pillow(
    least_pixels: int, stock: Callable[..., Any], *cases: tuple[Any, ...], name: str | None = None, weigh: Any = None
) -> Callable[[Lowering], Lowering]:
    """Declares an operation on levels, which we take only if it equals `stock` on each case."""

    def declare(lower: Lowering) -> Lowering:
        probe = Probe(name or lower.__name__, lower, stock, *cases)

        @wraps(lower)
        def checked(image: ImageSpec, *arguments: Any, **keywords: Any) -> list[Stage]:
            needs_levels(image)
            probe.check()
            return lower(image, *arguments, **keywords)

        return pillow_operation(least_pixels, name, weigh)(checked)

    return declare


def _enhancing(kind: Any) -> Callable[..., Any]:
    return lambda image, factor: kind(image).enhance(factor)


def _factor(factor: Any) -> Each:
    if type(factor) is Drawn:
        return factor.values
    needs(are_numbers(factor) and factor >= 0)
    return float(factor)


@_as_pillow(65_000, _enhancing(ImageEnhance.Brightness), *_FACTORS)
def adjust_brightness(image: ImageSpec, brightness_factor: Any) -> list[Stage]:
    return [Step(Opcode.PILLOW_BRIGHTNESS, uint8, (_factor(brightness_factor), BLEND_BIAS)), ForgetInfo()]


@_as_pillow(45_000, _enhancing(ImageEnhance.Contrast), *_FACTORS)
def adjust_contrast(image: ImageSpec, contrast_factor: Any) -> list[Stage]:
    step = Step(Opcode.PILLOW_CONTRAST, uint8, (_factor(contrast_factor), BLEND_BIAS))
    return [Reduce(Reduction.PILLOW_MEAN), step, ForgetInfo()]


@_as_pillow(60_000, _enhancing(ImageEnhance.Color), *_FACTORS)
def adjust_saturation(image: ImageSpec, saturation_factor: Any) -> list[Stage]:
    step = Step(Opcode.PILLOW_SATURATION, uint8, (_factor(saturation_factor), BLEND_BIAS))
    return [step] if image.channels == 3 else [Copy(None)]


@_as_pillow(9_000, _enhancing(ImageEnhance.Sharpness), *_FACTORS)
def adjust_sharpness(image: ImageSpec, sharpness_factor: Any) -> list[Stage]:
    factor = _factor(sharpness_factor)
    if not varies(image.height, image.width) and not effects.has_inner_pixels(image.height, image.width):
        return [Copy(None)]
    return [Sharpen(1 - factor, factor, BLEND_BIAS)]


@_as_pillow(2_000, pillow_kernels.adjust_hue, (0.1,), (-0.37,))
def adjust_hue(image: ImageSpec, hue_factor: Any) -> list[Stage]:
    if type(hue_factor) is Drawn:
        shift: Each = (hue_factor.values.double() * 255).trunc() % 256
    else:
        needs(are_numbers(hue_factor) and abs(hue_factor) <= 0.5)
        shift = float(int(hue_factor * 255) % 256)
    return [Step(Opcode.PILLOW_HUE, uint8, (shift,)), ForgetInfo()] if image.channels == 3 else []


@_as_pillow(NEVER, pillow_kernels.to_grayscale, (1,), (3,))
def rgb_to_grayscale(image: ImageSpec, num_output_channels: int = 1) -> list[Stage]:
    needs(type(num_output_channels) is int and num_output_channels in (1, 3))
    grey = [Step(Opcode.PILLOW_GREY, uint8)] * (image.channels == 3)
    return [*grey, Channels(num_output_channels), Copy(None), *[ForgetInfo()] * (num_output_channels == 3)]


@_as_pillow(NEVER, lambda image: image.convert("RGB"), ())
def grayscale_to_rgb(image: ImageSpec) -> list[Stage]:
    return [Channels(3), Copy(None)]


@_as_pillow(45_000, ImageOps.invert, ())
def invert(image: ImageSpec) -> list[Stage]:
    return [Step(Opcode.INVERT, uint8)]


@_as_pillow(45_000, ImageOps.posterize, (3,))
def posterize(image: ImageSpec, bits: Any) -> list[Stage]:
    if type(bits) is Drawn:
        return colour.posterize(image, bits)
    needs(type(bits) is int and 1 <= bits <= 8)
    return [Step(Opcode.POSTERIZE, uint8, (float(2**bits),))]


@_as_pillow(45_000, ImageOps.solarize, (100,), (100.5,))
def solarize(image: ImageSpec, threshold: Any = 128) -> list[Stage]:
    if type(threshold) is Drawn:
        return [Step(Opcode.SOLARIZE, uint8, (threshold.values.ceil(),))]
    needs(are_numbers(threshold))
    return [Step(Opcode.SOLARIZE, uint8, (float(math.ceil(threshold)),))]


@_as_pillow(1_000, ImageOps.autocontrast, ())
def autocontrast(image: ImageSpec) -> list[Stage]:
    if STRETCHES_EXACTLY:
        return [Reduce(Reduction.EXTREMA), Step(Opcode.SUBTRACT_MINIMUM, uint8), Step(Opcode.STRETCH, uint8)]
    return [Reduce(Reduction.PILLOW_STRETCH), Step(Opcode.PILLOW_STRETCH, uint8)]


@_as_pillow(1_000, ImageOps.equalize, ())
def equalize(image: ImageSpec) -> list[Stage]:
    needs(varies(image.height, image.width) or image.height * image.width < 2**31)
    return [Reduce(Reduction.HISTOGRAM), Step(Opcode.EQUALIZE, uint8)]


@pillow_operation(NEVER, "Image.point")
def _point(image: ImageSpec, lut: Any) -> list[Stage]:
    needs_levels(image)
    needs(type(lut) is list and lut == lut[:256] * image.channels and len(lut) >= 256)
    return [Step(Opcode.LOOK_UP, uint8, tuple(bytes(lut[:256])))]


_BLURS = [(ImageFilter.GaussianBlur(radius),) for radius in (0.3, 1.7, 5)]


def _blur_weight(pixels: int, filter: Any) -> int:
    return pixels if type(filter) is ImageFilter.GaussianBlur else 0


@_as_pillow(4_000, lambda image, blur: image.filter(blur), *_BLURS, name="Image.filter", weigh=_blur_weight)
def _filter(image: ImageSpec, filter: Any) -> list[Stage]:
    needs(type(filter) is ImageFilter.GaussianBlur, "of Pillow's filters we have only GaussianBlur")
    x, y = filter.radius if type(filter.radius) is tuple else (filter.radius, filter.radius)
    needs(are_numbers(x, y) and 0 <= min(x, y) <= max(x, y) <= MAX_BOX_SIGMA, f"its radius is over {MAX_BOX_SIGMA}")
    return [BoxBlur((float(y), float(x)))]


# torchvision does these two on a tensor, and makes a new PIL image of it.
@pillow_operation(0)
def gaussian_blur(image: ImageSpec, kernel_size: Any, sigma: Any = None) -> list[Stage]:
    needs_levels(image)
    return [*effects.gaussian_blur(image, kernel_size, sigma), ForgetInfo()]


@pillow_operation(0)
def permute_channels(image: ImageSpec, permutation: list[int] | torch.Tensor) -> list[Stage]:
    needs_levels(image)
    return [*colour.permute_channels(image, permutation), ForgetInfo()]
