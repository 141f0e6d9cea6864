"""Blur, sharpness, noise, JPEG and erasing."""

from collections.abc import Sequence

from torch import Tensor
from torch.cuda import Stream

from ..sources.arrays import Layout, Producer, imported, is_read_only
from .calls import call


def gaussian_blur(
    inpt: Producer,
    kernel_size: int | Sequence[int],
    sigma: float | Sequence[float] | None = None,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Blurs with a reflected border. Pairs are (x, y); sigma defaults to 0.15 * kernel_size + 0.35."""
    return call("gaussian_blur", inpt, kernel_size, sigma, layout=layout, stream=stream)


def adjust_sharpness(
    inpt: Producer, sharpness_factor: float, *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """Scales each inner pixel's distance from its smoothed 3x3 neighbourhood."""
    return call("adjust_sharpness", inpt, sharpness_factor, layout=layout, stream=stream)


def gaussian_noise(
    inpt: Producer,
    mean: float = 0.0,
    sigma: float = 0.1,
    clip: bool = True,
    *,
    seed: int | None = None,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Adds normal noise, in units of the range. It comes from torch's generator, unless `seed` gives it its own."""
    if seed is not None and not isinstance(seed, int):
        raise TypeError(f"seed must be an integer or None, got {seed!r}")
    if seed is not None and not 0 <= seed < 2**64:
        raise ValueError(f"seed must fit 64 unsigned bits, got {seed}")
    return call("gaussian_noise", inpt, mean, sigma, clip, seed=seed, layout=layout, stream=stream)


def jpeg(image: Producer, quality: int, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """The pixels that saving a uint8 image as JPEG, at a quality of 1 to 100, and loading it would give."""
    return call("jpeg", image, quality, layout=layout, stream=stream)


def erase(
    inpt: Producer,
    i: int,
    j: int,
    h: int,
    w: int,
    v: Producer,
    inplace: bool = False,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Sets [..., i : i + h, j : j + w] to `v`."""
    return call(
        "erase", inpt, i, j, h, w, imported(v), inplace and not is_read_only(inpt), layout=layout, stream=stream
    )
