"""Blur, sharpness, noise, JPEG and erasing."""

from collections.abc import Sequence

from torch import Tensor
from torch.cuda import Stream

from ._call import call


def gaussian_blur(
    inpt: Tensor,
    kernel_size: int | Sequence[int],
    sigma: float | Sequence[float] | None = None,
    *,
    stream: Stream | None = None,
) -> Tensor:
    """Blurs with a reflected border. Pairs are (x, y); sigma defaults to 0.15 * kernel_size + 0.35."""
    return call("gaussian_blur", inpt, kernel_size, sigma, stream=stream)


def adjust_sharpness(inpt: Tensor, sharpness_factor: float, *, stream: Stream | None = None) -> Tensor:
    """Scales each inner pixel's distance from its smoothed 3x3 neighbourhood."""
    return call("adjust_sharpness", inpt, sharpness_factor, stream=stream)


def gaussian_noise(
    inpt: Tensor,
    mean: float = 0.0,
    sigma: float = 0.1,
    clip: bool = True,
    *,
    seed: int | None = None,
    stream: Stream | None = None,
) -> Tensor:
    """Adds normal noise, in units of the range. It comes from torch's generator, unless `seed` gives it its own."""
    if seed is not None and not isinstance(seed, int):
        raise TypeError(f"seed must be an integer or None, got {seed!r}")
    if seed is not None and not 0 <= seed < 2**64:
        raise ValueError(f"seed must fit 64 unsigned bits, got {seed}")
    return call("gaussian_noise", inpt, mean, sigma, clip, seed=seed, stream=stream)


def jpeg(image: Tensor, quality: int, *, stream: Stream | None = None) -> Tensor:
    """The pixels that saving a uint8 image as JPEG, at a quality of 1 to 100, and loading it would give."""
    return call("jpeg", image, quality, stream=stream)


def erase(
    inpt: Tensor, i: int, j: int, h: int, w: int, v: Tensor, inplace: bool = False, *, stream: Stream | None = None
) -> Tensor:
    """Sets [..., i : i + h, j : j + w] to `v`."""
    return call("erase", inpt, i, j, h, w, v, inplace, stream=stream)
