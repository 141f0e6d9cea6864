"""Operations on colour."""

from collections.abc import Sequence
from functools import partial

import torch
from torchvision.transforms.v2 import functional as stock

from .._compat.tracing import is_compiling
from .._compat.vision import max_value, v1_kernels
from ..engine.constants import Dialect, Opcode, Reduction, Unsupported
from ..engine.each import Each, varies
from ..engine.spec import ImageSpec
from ..engine.stages import Channels, Copy, Reduce, SelectChannels, Stage, Step, Strides
from .arguments import Drawn, check_grey_or_rgb, integer, non_negative, number, span, v1_needs
from .records import Function, InV1, operation
from .values import scaling, through_float32

_stock_autocontrast = stock.autocontrast_image


def _after_v1_blend(image: ImageSpec) -> list[Stage]:
    """v1's blends give a batch of one its usual stride."""
    return [Strides()] if image.short_batch and image.dialect == Dialect.V1 else []


def _check_v1_channels(image: ImageSpec) -> None:
    if image.dialect == Dialect.V1:
        check_grey_or_rgb(image)


def _brightness_by_a_float(function: Function, image: torch.Tensor, brightness_factor: float) -> torch.Tensor:
    # An int would wrap.
    return function(image, float(brightness_factor) if isinstance(brightness_factor, int) else brightness_factor)


@operation(InV1(), _brightness_by_a_float)
def adjust_brightness(image: ImageSpec, brightness_factor: Each) -> list[Stage]:
    factor = non_negative(brightness_factor, "brightness_factor")
    check_grey_or_rgb(image)
    return [Step(Opcode.BRIGHTNESS, image.dtype, (factor,)), *_after_v1_blend(image)]


@operation(InV1())
def adjust_saturation(image: ImageSpec, saturation_factor: Each) -> list[Stage]:
    factor = non_negative(saturation_factor, "saturation_factor")
    check_grey_or_rgb(image)
    step = Step(Opcode.SATURATION + image.dialect, image.dtype, (factor, 1 - factor))
    return [step, *_after_v1_blend(image)] if image.channels == 3 else []


@operation(InV1())
def adjust_contrast(image: ImageSpec, contrast_factor: Each) -> list[Stage]:
    factor = non_negative(contrast_factor, "contrast_factor")
    check_grey_or_rgb(image)
    step = Step(Opcode.CONTRAST + image.dialect, image.dtype, (factor, 1 - factor))
    return [Reduce(Reduction.GREY_MEAN), step, *_after_v1_blend(image)]


def _finite_hue(hue: Function, image: torch.Tensor, hue_factor: float) -> torch.Tensor:
    # The saturation would be divided by a largest channel of 0. Such a pixel comes out black, so it may go in so.
    if image.is_floating_point() and image.shape[-3:-2] == (3,):
        image = image.where(image.amax(-3, keepdim=True).float() != 0, 0)
    return hue(image, hue_factor)


def _differentiable_hue(function: Function, image: torch.Tensor, hue_factor: float) -> torch.Tensor:
    # v2 works in place, which autograd refuses; v1 does not.
    hue = v1_kernels.adjust_hue if image.requires_grad and torch.is_grad_enabled() else function
    return through_float32(partial(_finite_hue, hue), image, hue_factor)


@operation(InV1(_finite_hue), _differentiable_hue)
def adjust_hue(image: ImageSpec, hue_factor: Each) -> list[Stage]:
    turn = number(hue_factor, "hue_factor")
    low, high = span(hue_factor, turn)
    if not (low >= -0.5 and high <= 0.5):
        raise ValueError(f"hue_factor must lie in [-0.5, 0.5], got {low if low < -0.5 else high}")
    check_grey_or_rgb(image)
    strides: list[Stage] = [Copy(True), Strides(short_batch=True)] if image.dialect == Dialect.V1 else [Copy(False)]
    return [Step(Opcode.HUE + image.dialect, image.dtype, (turn,)), *strides] if image.channels == 3 else []


@operation(InV1(), through_float32)
def adjust_gamma(image: ImageSpec, gamma: float, gain: float = 1.0) -> list[Stage]:
    _check_v1_channels(image)
    step = Step(Opcode.GAMMA, image.dtype, (non_negative(gamma, "gamma"), number(gain, "gain")))
    clamps = image.dialect == Dialect.V1 and image.dtype != torch.uint8
    return [step, Step(Opcode.CLAMP, image.dtype, (0.0, 1.0))] if clamps else [step]


@operation(InV1())
def invert(image: ImageSpec) -> list[Stage]:
    _check_v1_channels(image)
    restrides = image.short_batch and image.dtype == torch.uint8 and image.dialect == Dialect.V2
    return [Step(Opcode.INVERT, image.dtype), *[Strides()] * restrides]


@operation(InV1())
def posterize(image: ImageSpec, bits: Each) -> list[Stage]:
    v1_needs(image, image.dtype == torch.uint8)
    _check_v1_channels(image)
    if type(bits) is Drawn:
        return [Step(Opcode.POSTERIZE, image.dtype, (bits.values.exp2(),))]
    if not isinstance(bits, int) or not 0 <= bits <= 8:
        raise TypeError(f"bits must be an integer from 0 to 8, got {bits!r}")
    if bits == 8 and image.dtype == torch.uint8:
        return [Copy(None)] if image.dialect == Dialect.V1 else []
    return [Step(Opcode.POSTERIZE, image.dtype, (float(2**bits),))]


def _solarize_at_a_float(function: Function, image: torch.Tensor, threshold: float) -> torch.Tensor:
    return function(image, float(threshold) if isinstance(threshold, int) and threshold < 0 else threshold)


@operation(InV1(), _solarize_at_a_float)
def solarize(image: ImageSpec, threshold: Each) -> list[Stage]:
    _check_v1_channels(image)
    level, bound = number(threshold, "threshold"), 255 if image.dtype == torch.uint8 else 1
    if span(threshold, level)[1] > bound:
        raise TypeError(f"threshold must be at most {bound} for {image.dtype}, got {threshold}")
    return [Step(Opcode.SOLARIZE, image.dtype, (level,)), *[Strides()] * image.short_batch]


def exact_autocontrast(image: torch.Tensor) -> torch.Tensor:
    """Integers without the float32 step that leaves the maximum a level short. TorchScript can compile this."""
    if image.is_floating_point() or image.dtype == torch.int64 or image.numel() == 0 or image.shape[-3] not in [1, 3]:
        return _stock_autocontrast(image)
    levels, top = image.long(), max_value(image.dtype)
    low, high = levels.amin([-2, -1], keepdim=True), levels.amax([-2, -1], keepdim=True)
    stretched = torch.div((levels - low) * top, (high - low).clamp(min=1), rounding_mode="floor")
    return torch.where(low == high, levels.clamp(min=0), stretched).to(image.dtype)


def _v1_exact_autocontrast(kernel: Function, image: torch.Tensor) -> torch.Tensor:
    return kernel(image) if image.is_floating_point() or image.ndim < 3 else exact_autocontrast(image)


@operation(InV1(_v1_exact_autocontrast), lambda function, image: exact_autocontrast(image))
def autocontrast(image: ImageSpec) -> list[Stage]:
    check_grey_or_rgb(image)
    # Neither dtype rounds the difference, and uint8 steps can share a table.
    unrounded = torch.uint8 if image.dtype == torch.uint8 else torch.float32
    return [
        Reduce(Reduction.EXTREMA),
        Step(Opcode.SUBTRACT_MINIMUM + image.dialect, unrounded),
        Step(Opcode.STRETCH + image.dialect, image.dtype),
        *_after_v1_blend(image),
    ]


@operation(InV1(), through_float32)
def equalize(image: ImageSpec) -> list[Stage]:
    v1_needs(image, image.dtype == torch.uint8 and image.source.ndim <= 4)
    _check_v1_channels(image)
    if not varies(image.height, image.width) and image.height * image.width >= 2**31:
        raise Unsupported("equalize takes fewer than 2^31 pixels an image")
    # The histogram and the table truncate to levels themselves, so an image that skips this loses nothing.
    unrounded = torch.uint8 if image.dtype == torch.uint8 else torch.float32
    return [
        Reduce(Reduction.HISTOGRAM),
        *[step._replace(dtype=unrounded) for step in scaling(image.dtype, torch.uint8)],
        Step(Opcode.EQUALIZE, unrounded),
        *scaling(torch.uint8, image.dtype),
        Copy(False),
    ]


@operation(InV1())
def rgb_to_grayscale(image: ImageSpec, num_output_channels: int = 1) -> list[Stage]:
    _check_v1_channels(image)
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, got {num_output_channels}")
    check_grey_or_rgb(image, ValueError)
    if image.dialect == Dialect.V1:  # which leaves one channel as one
        num_output_channels = min(num_output_channels, image.channels)
    grey = [Step(Opcode.GREY + image.dialect, image.dtype)] if image.channels == 3 else []
    order = _by_planes(image) if num_output_channels <= image.channels else []
    return [*grey, Channels(int(num_output_channels)), Copy(False), *order]


@operation()
def grayscale_to_rgb(image: ImageSpec) -> list[Stage]:
    if image.channels >= 3:
        return []
    check_grey_or_rgb(image, ValueError)
    return [Channels(3), Copy(False)]


@operation()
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
        return permuted_rgb(image, [float(index % 3) for index in order])
    return [SelectChannels(tuple(index % channels for index in order)), *_by_planes(image)]


def permuted_rgb(image: ImageSpec, order: Sequence[Each]) -> list[Stage]:
    return [Step(Opcode.PERMUTE, image.dtype, tuple(order)), Copy(False), *_by_planes(image)]


def _by_planes(image: ImageSpec) -> list[Stage]:
    """Taking channels apart leaves the other dimensions in their order."""
    if image.order is None:
        return []
    channel = len(image.order) - 3
    others = [dim for dim in image.order if dim != channel]
    return [Strides((*others[:channel], channel, *others[channel:]))]
