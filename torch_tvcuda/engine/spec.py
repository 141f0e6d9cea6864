"""The description of an image that has not been computed yet."""

import math
from collections.abc import Container

import torch

from .._compat.tracing import surely
from .constants import DTYPES, MAX_CHANNELS, MAX_SIDE, Dialect, Unsupported
from .each import Each

# Dimensions, from the outermost in memory to the innermost.
Order = tuple[int, ...]


class ImageSpec:
    """What a lowering knows of its input: what torchvision's tensor would be at this point.

    A program can see strides, and noise is drawn in their order, so this follows them too.
    """

    dialect = Dialect.V2  # of the operation that is about to be lowered
    order: Order | None = None  # if it is neither planar nor interleaved
    # image[None] of interleaved memory has a batch stride of a few bytes, and torch then takes it for planar.
    short_batch = False
    is_pillow = has_palette = False  # it would be a PIL image, and one of mode P

    def __init__(self, images: torch.Tensor, is_mask: bool = False) -> None:
        self.source = images  # only its device and leading dimensions still hold later
        shape, strides = images.shape, images.stride()
        self.channels, self.height, self.width = shape[-3], shape[-2], shape[-1]
        self.dtype = images.dtype
        self.is_mask = is_mask
        self.interleaved = 0 < strides[-3] < strides[-1] and self.channels > 1
        self.gapless = self.interleaved and strides[-2] == self.width * self.channels  # no gap between rows
        if self.interleaved and len(shape) > 3:
            self.short_batch = len(shape) == 4 and bool(shape[0] == 1 and strides[0] < strides[2] * self.height)
            self.gapless = self.gapless and (self.single or strides[-4] == strides[-2] * self.height)

    @property
    def single(self) -> bool:
        return math.prod(self.source.shape[:-3]) == 1

    @property
    def channels_last(self) -> bool:
        """Whether torch would take the tensor, as it is, for channels-last."""
        return self.interleaved and self.source.ndim == 4 and not self.short_batch

    @property
    def stays_channels_last(self) -> bool:
        """Whether it would inside a kernel of torchvision's. v2's first reshape it to one batch dimension."""
        return self.channels_last if self.dialect == Dialect.V1 else self.interleaved and not self.single

    def stays_gapless(self, height: Each, width: Each) -> bool:
        """Whether interleaved rows would still adjoin after a crop to this size."""
        if not (self.interleaved and self.gapless):
            return False
        if self.single:
            return surely(width == self.width) or surely(height == 1)
        return surely(width == self.width) and surely(height == self.height)

    def usual_order(self, interleaved: bool) -> Order:
        *leading, channel, row, column = range(self.source.ndim)
        return (*leading, row, column, channel) if interleaved else (*leading, channel, row, column)

    def take_order(self, order: Order) -> None:
        sides = (*self.source.shape[:-3], self.channels, self.height, self.width)
        seen = [[dim for dim in each if sides[dim] > 1] for each in (order, *map(self.usual_order, (False, True)))]
        self.interleaved = seen[0] == seen[2] != seen[1] or (self.interleaved and seen[0] == seen[2])
        self.order = None if seen[0] in seen[1:] else order

    def sized(self, height: Each, width: Each) -> "ImageSpec":
        """The description of a planar image like this one, at another size."""
        other = object.__new__(ImageSpec)
        other.source, other.channels, other.dtype, other.is_mask = self.source, self.channels, self.dtype, self.is_mask
        other.height, other.width = height, width
        other.interleaved = other.gapless = False
        other.is_pillow, other.has_palette = self.is_pillow, self.has_palette
        return other

    def check_limits(self, dtypes: Container[torch.dtype] = DTYPES) -> None:
        if self.dtype not in dtypes:
            raise Unsupported(f"images must be uint8, float16, bfloat16 or float32, got {self.dtype}")
        if not (self.channels <= MAX_CHANNELS and 0 < self.height <= MAX_SIDE and 0 < self.width <= MAX_SIDE):
            limits = f"at most {MAX_CHANNELS} channels and sides of 1 to {MAX_SIDE}"
            raise Unsupported(f"images must have {limits}, got {self.source.shape}")
