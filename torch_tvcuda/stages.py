"""Plain data that says what to do to an image. Lowerings make it, and the planner reads it."""

import math
from typing import Any, NamedTuple, TypeAlias

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torchvision import tv_tensors

from .tracing import surely

# Any other subclass has behaviour of its own, which only torchvision's calls would trigger.
PLAIN_TYPES = (torch.Tensor, FakeTensor, FunctionalTensor)
WRAPPED_TYPES = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
IMAGE_TYPES = (*PLAIN_TYPES, *WRAPPED_TYPES)

# The numbers from here to Unsupported mirror csrc/core.
DTYPES = {torch.uint8: 0, torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}
MAX_SIDE = 1 << 20
MAX_CHANNELS = 1024
MAX_PADDING = 1 << 28
MAX_BETWEEN_PASSES = 1 << 28  # pixels of a resize, where that is more than its source and its result
MAX_STEPS = 64
MAX_BLUR_RADIUS = 63
BOX_UNIFORMS = 4


class Border:
    CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(5)


class Filter:
    NEAREST, NEAREST_EXACT, NEAREST_EXACT_ROUNDED, BILINEAR, BICUBIC = range(5)
    ANTIALIASED_BILINEAR, ANTIALIASED_BICUBIC, ANTIALIASED_LANCZOS, BILINEAR_AT_ONCE = range(5, 9)


class Operation:
    ROUND, MULTIPLY, SUBTRACT, DIVIDE, BRIGHTNESS, GAMMA, INVERT, POSTERIZE, SOLARIZE = range(9)
    CONTRAST, SUBTRACT_MINIMUM, STRETCH, EQUALIZE, GREY, SATURATION, HUE, PERMUTE = range(9, 17)
    SIGNED, CLAMP, AT_LEAST, AT_MOST, DARKEST = range(17, 22)
    AS_V1 = 64  # added to one


class Reduction:
    GREY_MEAN, EXTREMA, HISTOGRAM, BRIGHTENED_MEAN = range(1, 5)


class Statistic:
    SUM, MINIMUM, MAXIMUM, MEAN, DEVIATION, ALL = 1, 2, 4, 8, 16, 31


class Projection:
    AFFINE, PERSPECTIVE, DISPLACEMENT = range(3)


class Unsupported(NotImplementedError):
    """A call that the kernels do not cover. Everything but torch.ops.tvcuda hands it to torchvision."""


# A number for the whole batch, or in a per-sample pipeline a tensor with one for each image. So may be any number
# in a stage.
Each: TypeAlias = Any


def choose(condition: Each, chosen: Each, otherwise: Each) -> Each:
    if not isinstance(condition, torch.Tensor):
        return chosen if condition else otherwise
    return chosen if same(chosen, otherwise) else torch.where(condition, chosen, otherwise)


def same(first: Each, second: Each) -> bool:
    """Whether they are equal whatever was drawn."""
    if isinstance(first, torch.Tensor) or isinstance(second, torch.Tensor):
        return first is second
    return first == second


def larger(first: Each, second: Each) -> Each:
    if type(first) is type(second) is int:
        return max(first, second)
    if isinstance(first, torch.Tensor) or isinstance(second, torch.Tensor):
        return choose(first > second, first, second)
    # Dynamo makes max symbolic itself, and in torch 2.11 refuses sym_max on plain numbers.
    return max(first, second) if torch.compiler.is_dynamo_compiling() else torch.sym_max(first, second)


def smaller(first: Each, second: Each) -> Each:
    return -larger(-first, -second)


# Dimensions, from the outermost in memory to the innermost.
Order = tuple[int, ...]


class ImageSpec:
    """What a lowering knows of its input: what torchvision's tensor would be at this point.

    A program can see strides, and noise is drawn in their order, so this follows them too.
    """

    order: Order | None = None  # if it is neither planar nor interleaved
    # image[None] of interleaved memory has a batch stride of a few bytes, and torch then takes it for planar.
    short_batch = False

    def __init__(self, images: torch.Tensor, is_mask: bool) -> None:
        self.source = images  # only its device and leading dimensions still hold later
        shape, strides = images.shape, images.stride()
        self.channels, self.height, self.width = shape[-3], shape[-2], shape[-1]
        self.dtype = images.dtype
        self.is_mask = is_mask
        self.interleaved = 0 < strides[-3] < strides[-1] and self.channels > 1
        self.gapless = self.interleaved and strides[-2] == self.width * self.channels  # matters only if interleaved
        if self.interleaved and len(shape) > 3:
            self.short_batch = len(shape) == 4 and bool(shape[0] == 1 and strides[0] < strides[2] * self.height)
            self.gapless = self.gapless and (self.single or strides[-4] == strides[-2] * self.height)

    @property
    def single(self) -> bool:
        return math.prod(self.source.shape[:-3]) == 1

    @property
    def channels_last(self) -> bool:
        """Whether torch would say so of the tensor as it is."""
        return self.interleaved and self.source.ndim == 4 and not self.short_batch

    @property
    def channels_last_batch(self) -> bool:
        """Whether it would after v2 has reshaped it to one batch dimension."""
        return self.interleaved and not self.single

    def stays_gapless(self, height: Each, width: Each) -> bool:
        """After a crop to this size."""
        is_whole = self.interleaved and self.gapless and surely(width == self.width)
        return is_whole and (self.single or surely(height == self.height))

    def usual_order(self, interleaved: bool) -> Order:
        *leading, channel, row, column = range(self.source.ndim)
        return (*leading, row, column, channel) if interleaved else (*leading, channel, row, column)

    def take_order(self, order: Order) -> None:
        sides = (*self.source.shape[:-3], self.channels, self.height, self.width)
        seen = [[dim for dim in each if sides[dim] > 1] for each in (order, *map(self.usual_order, (False, True)))]
        self.interleaved = seen[0] == seen[2] != seen[1] or (self.interleaved and seen[0] == seen[2])
        self.order = None if seen[0] in seen[1:] else order

    def sized(self, height: Each, width: Each) -> "ImageSpec":
        """A planar image of the same kind."""
        other = object.__new__(ImageSpec)
        other.source, other.channels, other.dtype, other.is_mask = self.source, self.channels, self.dtype, self.is_mask
        other.height, other.width = height, width
        other.interleaved = other.gapless = False
        return other


class Crop(NamedTuple):
    """A rectangle inside the image. Alone it is a view."""

    top: Each
    left: Each
    height: Each
    width: Each


class Pad(NamedTuple):
    """A rectangle that may pass the image's edges, where `border` supplies the pixels."""

    top: Each
    left: Each
    height: Each
    width: Each
    border: int
    fill: tuple[float, ...]
    interleaved: bool


class Flip(NamedTuple):
    vertical: bool
    applies: Each = 1


class Resize(NamedTuple):
    height: int
    width: int
    filter: int
    fixed_point: bool
    interleaved: bool


class Channels(NamedTuple):
    """Repeats a single channel, or keeps the first of three."""

    channels: int


class Copy(NamedTuple):
    """Makes the result a tensor of its own, even where nothing is computed. None keeps the order of its memory."""

    interleaved: bool | None


class Strides(NamedTuple):
    """Says how torchvision's strides differ from those of the stages before. See ImageSpec."""

    order: Order | None = None
    short_batch: bool = False


class Step(NamedTuple):
    """One step of a pixel program. It rounds to `dtype`, and has one operand or one a channel."""

    operation: int
    dtype: torch.dtype
    operands: tuple[float, ...]


class InPlace(NamedTuple):
    """Steps that overwrite their input."""

    steps: tuple[Step, ...]


class Reduce(NamedTuple):
    """Gathers statistics for the steps that follow."""

    reduction: int


class Blur(NamedTuple):
    sigmas: tuple[float, float]  # y, then x
    radii: tuple[int, int]


class Sharpen(NamedTuple):
    amount: float
    v1_factor: float | None = None


class Warp(NamedTuple):
    height: int
    width: int
    projection: int
    filter: int
    matrix: tuple[float, ...]
    displacement: torch.Tensor | None
    fill: tuple[float, ...]


class Remap(NamedTuple):
    maps: torch.Tensor
    axes: tuple[float, ...]
    filter: int
    border: int
    fill: tuple[float, ...]


class Operands(NamedTuple):
    """Rows, for all images or for each, that replace the operands of the steps from `first` on."""

    first: int
    values: tuple[torch.Tensor, ...]


class AddNoise(NamedTuple):
    noise: torch.Tensor
    parameters: tuple[float, float, float]


class Compress(NamedTuple):
    quality: int


class SelectChannels(NamedTuple):
    order: tuple[int, ...]


class Paste(NamedTuple):
    box: Crop
    values: torch.Tensor
    in_place: bool


class Erase(NamedTuple):
    """Overwrites each image's own box: with planes from `offset` among the values, or at -1 with one a channel."""

    box: Crop
    offset: Each
    values: torch.Tensor


class Transpose(NamedTuple):
    """Swaps rows and columns, as a view."""


# A launch has at most one of these.
Core = (
    Resize
    | Reduce
    | Blur
    | Sharpen
    | Warp
    | Remap
    | Operands
    | AddNoise
    | Compress
    | SelectChannels
    | Paste
    | Erase
    | Transpose
)
Stage = Core | Crop | Pad | Flip | Channels | Copy | Strides | Step | InPlace
