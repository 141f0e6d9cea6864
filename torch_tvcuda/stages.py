"""Plain data that says what to do to an image. Lowerings make it, and the planner reads it."""

from typing import Any, NamedTuple, TypeAlias

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torchvision import tv_tensors

# Any other subclass has behaviour of its own, which only torchvision's calls would trigger.
PLAIN_TYPES = (torch.Tensor, FakeTensor, FunctionalTensor)
WRAPPED_TYPES = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
IMAGE_TYPES = (*PLAIN_TYPES, *WRAPPED_TYPES)

# The numbers from here to Unsupported mirror csrc/core.
DTYPES = {torch.uint8: 0, torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}
MAX_SIDE = 1 << 20
MAX_CHANNELS = 1024
MAX_PADDING = 1 << 28
MAX_STEPS = 64
MAX_BLUR_RADIUS = 63
BOX_UNIFORMS = 4


class Border:
    CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(5)


class Filter:
    NEAREST, NEAREST_EXACT, NEAREST_EXACT_ROUNDED, BILINEAR, BICUBIC = range(5)
    ANTIALIASED_BILINEAR, ANTIALIASED_BICUBIC, ANTIALIASED_LANCZOS = range(5, 8)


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


class ImageSpec:
    """What a lowering knows of its input: what torchvision's tensor would be at this point."""

    def __init__(self, images: torch.Tensor, is_mask: bool) -> None:
        self.source = images  # only its device and leading dimensions still hold later
        shape, strides = images.shape, images.stride()
        self.channels, self.height, self.width = shape[-3], shape[-2], shape[-1]
        self.dtype = images.dtype
        self.is_mask = is_mask
        self.interleaved = 0 < strides[-3] < strides[-1] and self.channels > 1
        # These two decide whether torchvision keeps interleaved memory, and matter to nothing else.
        self.whole_rows = self.interleaved and strides[-2] == self.width * self.channels
        self.single = self.interleaved and images.numel() == self.channels * self.height * self.width

    def sized(self, height: Each, width: Each) -> "ImageSpec":
        """A planar image of the same kind."""
        other = object.__new__(ImageSpec)
        other.source, other.channels, other.dtype, other.is_mask = self.source, self.channels, self.dtype, self.is_mask
        other.height, other.width = height, width
        other.interleaved = other.whole_rows = other.single = False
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
    """Makes the result a tensor of its own, even where nothing is computed."""

    interleaved: bool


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
    measured: bool = False  # whether a launch has read the image for them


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
Stage = Core | Crop | Pad | Flip | Channels | Copy | Step | InPlace
