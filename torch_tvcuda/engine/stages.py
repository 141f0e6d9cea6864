"""Plain data that says what to do to an image. Lowerings make it, the planner reads it. Any number may be an Each."""

from typing import Any, NamedTuple

import torch

from .each import Each
from .spec import Order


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
    fill: Any  # numbers, or a tensor with the bits of each
    interleaved: bool


class Flip(NamedTuple):
    vertical: bool
    applies: Each = 1


class Resize(NamedTuple):
    height: int
    width: int
    filter: Each
    fixed_point: bool
    interleaved: bool
    box: tuple[float, ...] | None = None  # in Pillow's resize: left, top, right and bottom


class PillowResize(Resize):
    pass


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


class ForgetInfo(NamedTuple):
    """Says that Pillow's result would have an empty `info`."""

    applies: Each = True


class WholeNumbers(NamedTuple):
    """Says that the floats before it are the values of an integer dtype that the kernels lack."""

    dtype: torch.dtype


class Step(NamedTuple):
    """One step of a pixel program. It rounds to `dtype`, and has one operand or one a channel."""

    opcode: int
    dtype: torch.dtype
    operands: tuple[Each, ...] = (0.0,)


class InPlace(NamedTuple):
    """Steps that overwrite their input."""

    steps: tuple[Step, ...]


class Reduce(NamedTuple):
    """Gathers statistics for the steps that follow."""

    reduction: int


class Blur(NamedTuple):
    sigmas: tuple[float, float]  # y, then x
    radii: tuple[int, int]


class BoxBlur(NamedTuple):
    sigmas: tuple[float, float]  # y, then x


class Sharpen(NamedTuple):
    amount: float
    factor: float | None = None  # for v1 and Pillow
    bias: float | None = None  # for Pillow


class Warp(NamedTuple):
    height: int
    width: int
    projection: int
    filter: Each
    matrix: tuple[float, ...]
    displacement: torch.Tensor | None
    fill: tuple[float, ...]


class PillowWarp(Warp):
    pass


class Remap(NamedTuple):
    maps: torch.Tensor
    axes: tuple[float, ...]
    filter: Each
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


# A launch has at most one core. These run a pixel program afterwards, and the others are calls of their own.
ProgramCore = Resize | Reduce | Blur | BoxBlur | Sharpen | Warp | Remap | Operands | AddNoise | Compress
Core = ProgramCore | SelectChannels | Paste | Erase | Transpose
Stage = Core | Crop | Pad | Flip | Channels | Copy | Strides | ForgetInfo | WholeNumbers | Step | InPlace
