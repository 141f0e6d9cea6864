"""Lowerings of the operations on colour."""

from collections.abc import Sequence

import torch

from ..stages import (
    Channels,
    Copy,
    ImageSpec,
    Operation,
    Reduce,
    Reduction,
    SelectChannels,
    Stage,
    Step,
    Strides,
    Unsupported,
)
from ..tracing import is_compiling
from .arguments import check_grey_or_rgb, integer, non_negative, number
from .values import scaling


def adjust_brightness(image: ImageSpec, brightness_factor: float) -> list[Stage]:
    factor = non_negative(brightness_factor, "brightness_factor")
    check_grey_or_rgb(image)
    return [Step(Operation.BRIGHTNESS, image.dtype, (factor,))]


def adjust_saturation(image: ImageSpec, saturation_factor: float) -> list[Stage]:
    factor = non_negative(saturation_factor, "saturation_factor")
    check_grey_or_rgb(image)
    return [Step(Operation.SATURATION, image.dtype, (factor, 1 - factor))] if image.channels == 3 else []


def adjust_contrast(image: ImageSpec, contrast_factor: float) -> list[Stage]:
    factor = non_negative(contrast_factor, "contrast_factor")
    check_grey_or_rgb(image)
    return [Reduce(Reduction.GREY_MEAN), Step(Operation.CONTRAST, image.dtype, (factor, 1 - factor))]


def adjust_hue(image: ImageSpec, hue_factor: float) -> list[Stage]:
    turn = number(hue_factor, "hue_factor")
    if not -0.5 <= turn <= 0.5:
        raise ValueError(f"hue_factor must lie in [-0.5, 0.5], got {hue_factor}")
    check_grey_or_rgb(image)
    return [Step(Operation.HUE, image.dtype, (turn,)), Copy(False)] if image.channels == 3 else []


def adjust_gamma(image: ImageSpec, gamma: float, gain: float = 1.0) -> list[Stage]:
    return [Step(Operation.GAMMA, image.dtype, (non_negative(gamma, "gamma"), number(gain, "gain")))]


def invert(image: ImageSpec) -> list[Stage]:
    return [
        Step(Operation.INVERT, image.dtype, (0.0,)),
        *[Strides()] * (image.short_batch and image.dtype == torch.uint8),
    ]


def posterize(image: ImageSpec, bits: int) -> list[Stage]:
    if not isinstance(bits, int) or not 0 <= bits <= 8:
        raise TypeError(f"bits must be an integer from 0 to 8, got {bits!r}")
    if bits == 8 and image.dtype == torch.uint8:
        return []
    return [Step(Operation.POSTERIZE, image.dtype, (float(2**bits),))]


def solarize(image: ImageSpec, threshold: float) -> list[Stage]:
    level, bound = number(threshold, "threshold"), 255 if image.dtype == torch.uint8 else 1
    if level > bound:
        raise TypeError(f"threshold must be at most {bound} for {image.dtype}, got {threshold}")
    return [Step(Operation.SOLARIZE, image.dtype, (level,)), *[Strides()] * image.short_batch]


def autocontrast(image: ImageSpec) -> list[Stage]:
    check_grey_or_rgb(image)
    # Neither dtype rounds the difference, and uint8 steps can share a table.
    unrounded = torch.uint8 if image.dtype == torch.uint8 else torch.float32
    return [
        Reduce(Reduction.EXTREMA),
        Step(Operation.SUBTRACT_MINIMUM, unrounded, (0.0,)),
        Step(Operation.STRETCH, image.dtype, (0.0,)),
    ]


def equalize(image: ImageSpec) -> list[Stage]:
    if image.height * image.width >= 2**31:
        raise Unsupported("equalize takes fewer than 2^31 pixels an image")
    # The histogram and the table truncate to levels themselves, so an image that skips this loses nothing.
    unrounded = torch.uint8 if image.dtype == torch.uint8 else torch.float32
    return [
        Reduce(Reduction.HISTOGRAM),
        *[step._replace(dtype=unrounded) for step in scaling(image.dtype, torch.uint8)],
        Step(Operation.EQUALIZE, unrounded, (0.0,)),
        *scaling(torch.uint8, image.dtype),
        Copy(False),
    ]


def rgb_to_grayscale(image: ImageSpec, num_output_channels: int = 1) -> list[Stage]:
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, got {num_output_channels}")
    check_grey_or_rgb(image, ValueError)
    grey = [Step(Operation.GREY, image.dtype, (0.0,))] if image.channels == 3 else []
    order = _by_planes(image) if num_output_channels <= image.channels else []
    return [*grey, Channels(int(num_output_channels)), Copy(False), *order]


def grayscale_to_rgb(image: ImageSpec) -> list[Stage]:
    if image.channels >= 3:
        return []
    check_grey_or_rgb(image, ValueError)
    return [Channels(3), Copy(False)]


def permute_channels(image: ImageSpec, permutation: Sequence[int]) -> list[Stage]:
    channels = image.channels
    if isinstance(permutation, torch.Tensor):
        if not permutation.is_cpu or is_compiling():
            raise Unsupported("permutation is a tensor whose values the host cannot read at once")
        permutation = permutation.tolist()
    if len(permutation) != channels:
        raise ValueError(f"permutation must have one index for each of {channels} channels, got {len(permutation)}")
    order = [integer(index, "permutation") for index in permutation]
    if any(not -channels <= index < channels for index in order):
        raise IndexError(f"permutation must index {channels} channels, got {order}")
    if channels == 3:
        return [
            Step(Operation.PERMUTE, image.dtype, tuple(float(index % 3) for index in order)),
            Copy(False),
            *_by_planes(image),
        ]
    return [SelectChannels(tuple(index % channels for index in order)), *_by_planes(image)]


def _by_planes(image: ImageSpec) -> list[Stage]:
    """Taking channels apart leaves the other dimensions in their order."""
    if image.order is None:
        return []
    channel = len(image.order) - 3
    others = [dim for dim in image.order if dim != channel]
    return [Strides((*others[:channel], channel, *others[channel:]))]
