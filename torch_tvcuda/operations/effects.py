"""Blur, sharpness, noise, JPEG and erasing."""

import math
from typing import Any

import torch

from .._compat.tracing import is_traced
from ..engine.constants import DTYPES, MAX_BLUR_RADIUS, Dialect, Unsupported
from ..engine.each import Each, varies
from ..engine.packing import packer_for, uploaded
from ..engine.spec import ImageSpec
from ..engine.stages import AddNoise, Blur, Compress, Copy, Crop, Paste, Sharpen, Stage, Strides
from .arguments import (
    Drawn,
    Size,
    broadcasts,
    check_grey_or_rgb,
    integer,
    integers,
    non_negative,
    number,
    numbers,
    plain_tensor,
    span,
    v1_needs,
)
from .records import InV1, operation

_LEAST_FLOAT_BLUR_RADIUS = 13  # one past kMaxByteRadius in csrc/cuda/blur_bytes.cuh


@operation(InV1())
def gaussian_blur(image: ImageSpec, kernel_size: Size, sigma: Each = None) -> list[Stage]:
    v1_needs(image, image.source.ndim <= 4)
    sizes = integers(kernel_size, "kernel_size", (2,))
    if any(size < 0 or size % 2 == 0 for size in sizes):
        raise ValueError(f"kernel_size must be odd and positive, got {kernel_size}")
    given = span(sigma, sigma)[1]
    if given is not None and not isinstance(given, (int, float, list, tuple)):
        raise TypeError(f"sigma must be a number or a sequence of numbers, got {sigma!r}")
    widest = [0.15 * size + 0.35 for size in sizes] if given is None else numbers(given, "sigma")
    if len(widest) not in (1, 2) or not all(value > 0 for value in widest):
        raise ValueError(f"sigma must be 1 or 2 positive numbers, got {given}")
    # Both come as (x, y).
    radii = _blur_radius(sizes[-1], widest[-1]), _blur_radius(sizes[0], widest[0])
    sigmas: Any = (sigma.values, sigma.values) if type(sigma) is Drawn else (widest[-1], widest[0])
    return [Blur(sigmas, radii), Copy(image.channels_last or image.stays_channels_last)]


def _blur_radius(size: int, sigma: float) -> int:
    if size // 2 <= MAX_BLUR_RADIUS:
        return size // 2
    if 6 * sigma > MAX_BLUR_RADIUS:
        raise Unsupported(f"kernel_size may be at most {2 * MAX_BLUR_RADIUS + 1} with a sigma of {sigma}, got {size}")
    # Further weights are under 2e-8. The least keeps every sigma on one CUDA kernel, alone or in a batch.
    return max(math.ceil(6 * sigma), _LEAST_FLOAT_BLUR_RADIUS)


@operation(InV1())
def adjust_sharpness(image: ImageSpec, sharpness_factor: Each) -> list[Stage]:
    v1_needs(image, image.source.ndim <= 4)
    check_grey_or_rgb(image)
    factor = non_negative(sharpness_factor, "sharpness_factor")
    if not varies(image.height, image.width) and not has_inner_pixels(image.height, image.width):
        return []
    return [Sharpen(1 - factor, factor), Strides()] if image.dialect == Dialect.V1 else [Sharpen(1 - factor)]


def has_inner_pixels(height: Each, width: Each) -> Each:
    return (height > 2) & (width > 2)


@operation(reads_pixels=True)
def gaussian_noise(
    image: ImageSpec, mean: float = 0.0, sigma: float = 0.1, clip: bool = True, seed: int | None = None
) -> list[Stage]:
    """Draws the noise now, and in the order of the image's memory, as torchvision does."""
    dtype, parameters = noise_parameters(image, mean, sigma, clip)
    source = image.source
    if seed is None:
        return [AddNoise(torch.randn_like(source, dtype=dtype), parameters), Strides()]
    generator = torch.Generator(source.device).manual_seed(seed)
    return [AddNoise(source.new_empty(source.shape, dtype=dtype).normal_(generator=generator), parameters)]


def noise_parameters(
    image: ImageSpec, mean: float, sigma: float, clip: bool
) -> tuple[torch.dtype, tuple[float, float, float]]:
    unit, dtype = (255, torch.float32) if image.dtype == torch.uint8 else (1, image.dtype)
    return dtype, (number(mean, "mean") * unit, non_negative(sigma, "sigma") * unit, float(bool(clip)))


@operation()
def jpeg(image: ImageSpec, quality: Each) -> list[Stage]:
    low, high = span(quality, quality)
    if not hasattr(low, "__index__"):
        raise RuntimeError(f"quality must be an integer, got {low!r}")
    if not 1 <= low <= high <= 100:
        raise ValueError(f"quality must lie in 1 to 100, got {low if low < 1 else high}")
    if image.dtype != torch.uint8:
        raise RuntimeError(f"jpeg needs a uint8 image, got {image.dtype}")
    check_grey_or_rgb(image, RuntimeError)
    return [Compress(number(quality, "quality") if type(quality) is Drawn else int(quality)), Copy(False)]


@operation(InV1())
def erase(
    image: ImageSpec, i: int, j: int, h: int, w: int, v: torch.Tensor | float, inplace: bool = False
) -> list[Stage]:
    top, height = _sliced(integer(i, "i"), integer(h, "h"), image.height)
    left, width = _sliced(integer(j, "j"), integer(w, "w"), image.width)
    source = image.source
    values = plain_tensor(v, "v") if isinstance(v, torch.Tensor) else _value(number(v, "v"), source)
    shape = (*source.shape[:-3], image.channels, height, width)
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    if values.ndim > len(shape) or any(
        not broadcasts(size, wanted) for size, wanted in zip(values.shape[::-1], shape[::-1])
    ):
        raise RuntimeError(f"v must broadcast to the erased region, {shape}, got {tuple(values.shape)}")
    if values.dtype not in DTYPES:
        values = values.to(image.dtype)
    if values.device != source.device:
        values = uploaded(values, source.device)
    return [Paste(Crop(top, left, height, width), values, bool(inplace))]


def _value(value: float, source: torch.Tensor) -> torch.Tensor:
    return packer_for(source).floats([value])[0] if is_traced(source) else torch.tensor(value, device="cpu")


def _sliced(start: int, length: int, side: int) -> tuple[int, int]:
    """What [start : start + length] takes of `side` items."""
    first, end = (max(index + side, 0) if index < 0 else min(index, side) for index in (start, start + length))
    return first, max(end - first, 0)
