"""Operations on colour. A float image lies in [0, 1]."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.cuda import Stream

from ..sources.arrays import Layout, Producer
from .calls import adapted, call, is_adapted, on_stream


def adjust_brightness(
    inpt: Producer, brightness_factor: float, *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """Multiplies, and clamps to the dtype's range."""
    return call("adjust_brightness", inpt, brightness_factor, layout=layout, stream=stream)


def adjust_contrast(
    inpt: Producer, contrast_factor: float, *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """Scales each value's distance from its image's mean grey."""
    return call("adjust_contrast", inpt, contrast_factor, layout=layout, stream=stream)


def adjust_saturation(
    inpt: Producer, saturation_factor: float, *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """Scales each pixel's distance from its own grey."""
    return call("adjust_saturation", inpt, saturation_factor, layout=layout, stream=stream)


def adjust_hue(inpt: Producer, hue_factor: float, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Turns the hue by a fraction of the colour circle, from -0.5 to 0.5."""
    return call("adjust_hue", inpt, hue_factor, layout=layout, stream=stream)


def adjust_gamma(
    inpt: Producer, gamma: float, gain: float = 1.0, *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """Computes gain * value ** gamma, on values scaled to [0, 1]."""
    return call("adjust_gamma", inpt, gamma, gain, layout=layout, stream=stream)


def autocontrast(inpt: Producer, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Stretches each channel of each image over the whole range."""
    return call("autocontrast", inpt, layout=layout, stream=stream)


def equalize(inpt: Producer, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Flattens the 256-bin histogram of each channel of each image."""
    return call("equalize", inpt, layout=layout, stream=stream)


def invert(inpt: Producer, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Subtracts each value from the top of the range."""
    return call("invert", inpt, layout=layout, stream=stream)


def posterize(inpt: Producer, bits: int, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Keeps the top `bits` bits: up to 8, or up to the width of a wider integer."""
    if is_adapted(inpt, layout):
        return adapted(inpt, layout, lambda images: posterize(images, bits, stream=stream))
    if isinstance(inpt, Tensor) and not inpt.is_floating_point() and isinstance(bits, int) and bits > 8:
        limits = torch.iinfo(inpt.dtype)
        if bits <= limits.bits:
            mask = limits.max >> max(limits.max.bit_length() - bits, 0) << max(limits.max.bit_length() - bits, 0)
            return on_stream(stream, inpt, lambda: (inpt & mask).as_subclass(type(inpt)))
    return call("posterize", inpt, bits, layout=layout, stream=stream)


def solarize(inpt: Producer, threshold: float, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Inverts the values that reach `threshold`."""
    return call("solarize", inpt, threshold, layout=layout, stream=stream)


def rgb_to_grayscale(
    inpt: Producer, num_output_channels: int = 1, *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """Gives 0.2989 R + 0.587 G + 0.114 B, in 1 or 3 channels."""
    return call("rgb_to_grayscale", inpt, num_output_channels, layout=layout, stream=stream)


def grayscale_to_rgb(inpt: Producer, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Repeats one channel three times. An image of three or more comes back as it is."""
    return call("grayscale_to_rgb", inpt, layout=layout, stream=stream)


def permute_channels(
    inpt: Producer, permutation: Sequence[int], *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """Channel c of the result is channel permutation[c]. Indices may repeat or be negative."""
    return call("permute_channels", inpt, permutation, layout=layout, stream=stream)
