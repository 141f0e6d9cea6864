"""Lowerings of blur, sharpness, noise, JPEG and erasing."""

import math
from collections.abc import Sequence

import torch

from ..rows import floats, traced_on, uploaded
from ..stages import (
    DTYPES,
    MAX_BLUR_RADIUS,
    AddNoise,
    Blur,
    Compress,
    Copy,
    Crop,
    ImageSpec,
    Paste,
    Sharpen,
    Stage,
    Strides,
    Unsupported,
)
from .arguments import broadcasts, check_grey_or_rgb, integer, integers, non_negative, number, numbers, plain_tensor

_LEAST_FLOAT_BLUR_RADIUS = 13  # one past kMaxByteRadius in csrc/cuda/blur_bytes.cuh


def gaussian_blur(
    image: ImageSpec, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
) -> list[Stage]:
    sizes = integers(kernel_size, "kernel_size", (2,))
    if any(size < 0 or size % 2 == 0 for size in sizes):
        raise ValueError(f"kernel_size must be odd and positive, got {kernel_size}")
    if sigma is not None and not isinstance(sigma, (int, float, list, tuple)):
        raise TypeError(f"sigma must be a number or a sequence of numbers, got {sigma!r}")
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else numbers(sigma, "sigma")
    if len(sigmas) not in (1, 2) or not all(value > 0 for value in sigmas):
        raise ValueError(f"sigma must be 1 or 2 positive numbers, got {sigma}")
    # Both come as (x, y).
    radii = _blur_radius(sizes[-1], sigmas[-1]), _blur_radius(sizes[0], sigmas[0])
    return [Blur((sigmas[-1], sigmas[0]), radii), Copy(image.channels_last or image.channels_last_batch)]


def _blur_radius(size: int, sigma: float) -> int:
    if size // 2 <= MAX_BLUR_RADIUS:
        return size // 2
    if 6 * sigma > MAX_BLUR_RADIUS:
        raise Unsupported(f"kernel_size may be at most {2 * MAX_BLUR_RADIUS + 1} with a sigma of {sigma}, got {size}")
    # Further weights are under 2e-8. The least keeps every sigma on one CUDA kernel, alone or in a batch.
    return max(math.ceil(6 * sigma), _LEAST_FLOAT_BLUR_RADIUS)


def adjust_sharpness(image: ImageSpec, sharpness_factor: float) -> list[Stage]:
    check_grey_or_rgb(image)
    factor = non_negative(sharpness_factor, "sharpness_factor")
    return [Sharpen(1 - factor)] if image.height > 2 and image.width > 2 else []


def gaussian_noise(
    image: ImageSpec, mean: float = 0.0, sigma: float = 0.1, clip: bool = True, seed: int | None = None
) -> list[Stage]:
    """Draws the noise now, for `image.source`, so no other stage may be waiting."""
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


def jpeg(image: ImageSpec, quality: int) -> list[Stage]:
    if not hasattr(quality, "__index__"):
        raise RuntimeError(f"quality must be an integer, got {quality!r}")
    if not 1 <= quality <= 100:
        raise ValueError(f"quality must lie in 1 to 100, got {quality}")
    if image.dtype != torch.uint8:
        raise RuntimeError(f"jpeg needs a uint8 image, got {image.dtype}")
    check_grey_or_rgb(image, RuntimeError)
    return [Compress(int(quality)), Copy(False)]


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
    traced = traced_on(source)
    return torch.tensor(value, device="cpu") if traced is None else floats([value], traced)[0]


def _sliced(start: int, length: int, side: int) -> tuple[int, int]:
    """What [start : start + length] takes of `side` items."""
    first, end = (max(index + side, 0) if index < 0 else min(index, side) for index in (start, start + length))
    return first, max(end - first, 0)
