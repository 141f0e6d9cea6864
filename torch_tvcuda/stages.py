"""Plain data that says what to do to an image. Lowerings make it, and the planner reads it."""

from typing import NamedTuple

import torch

# The numbers from here to Unsupported mirror csrc/core.
DTYPES = {torch.uint8: 0, torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}
MAX_SIDE = 1 << 20
MAX_CHANNELS = 1024
MAX_STEPS = 64


class Border:
    CONSTANT, EDGE, REFLECT, SYMMETRIC = range(4)


class Filter:
    NEAREST, NEAREST_EXACT, NEAREST_EXACT_ROUNDED, BILINEAR, BICUBIC = range(5)
    ANTIALIASED_BILINEAR, ANTIALIASED_BICUBIC, ANTIALIASED_LANCZOS = range(5, 8)


class Operation:
    MULTIPLY, SUBTRACT, DIVIDE = range(3)


class Unsupported(NotImplementedError):
    """A call that the kernels do not cover. Everything but torch.ops.tvcuda hands it to torchvision."""


class ImageSpec:
    """What a lowering knows of its input: what torchvision's tensor would be at this point."""

    __slots__ = ("channels", "dtype", "height", "interleaved", "is_mask", "on_cpu", "single", "whole_rows", "width")

    def __init__(self, images: torch.Tensor, is_mask: bool) -> None:
        shape, strides = images.shape, images.stride()
        self.channels, self.height, self.width = shape[-3], shape[-2], shape[-1]
        self.dtype = images.dtype
        self.on_cpu = images.is_cpu
        self.is_mask = is_mask
        self.interleaved = 0 < strides[-3] < strides[-1] and self.channels > 1
        # These two decide whether torchvision keeps interleaved memory, and matter to nothing else.
        self.whole_rows = self.interleaved and strides[-2] == self.width * self.channels
        self.single = self.interleaved and images.numel() == self.channels * self.height * self.width


class Crop(NamedTuple):
    """A rectangle inside the image. Alone it is a view."""

    top: int
    left: int
    height: int
    width: int


class Pad(NamedTuple):
    """A rectangle that may pass the image's edges, where `border` supplies the pixels."""

    top: int
    left: int
    height: int
    width: int
    border: int
    fill: tuple[float, ...]
    interleaved: bool


class Flip(NamedTuple):
    vertical: bool


class Resize(NamedTuple):
    height: int
    width: int
    filter: int
    fixed_point: bool
    interleaved: bool


class Repeat(NamedTuple):
    """Makes `channels` copies of a single channel."""

    channels: int


class Step(NamedTuple):
    """One step of a pixel program. It rounds to `dtype`, and has one operand or one a channel."""

    operation: int
    dtype: torch.dtype
    operands: tuple[float, ...]


class InPlace(NamedTuple):
    """Steps that overwrite their input."""

    steps: tuple[Step, ...]


Stage = Crop | Pad | Flip | Resize | Repeat | Step | InPlace
