"""Reads the kinds of argument that several operations share."""

import operator
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, TypeAlias, TypeVar

import torch
from torchvision.transforms import InterpolationMode

from .._compat.tracing import is_compiling
from ..engine.constants import DTYPES, MAX_SIDE, Dialect, Unsupported
from ..engine.each import Each
from ..engine.spec import ImageSpec
from ..sources.tensors import PLAIN_TYPES

Interpolation: TypeAlias = InterpolationMode | Enum | str | int
Fill = float | Sequence[float] | None
Size = int | Sequence[int]
Choice = TypeVar("Choice")

_PILLOW_MODES = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
_MODES = ("bilinear", "bicubic", "nearest", "nearest-exact", "lanczos", "box", "hamming")


class Drawn:
    """An argument with a value for each image. Those may be on a GPU, so a lowering checks the range they came from."""

    def __init__(self, values: torch.Tensor, low: float, high: float) -> None:
        self.values, self.low, self.high = values, low, high


def span(argument: Any, value: Each) -> tuple[Any, Any]:
    """The least and the most that an argument may be, of which `value` has been read."""
    return (argument.low, argument.high) if type(argument) is Drawn else (value, value)


def v1_needs(image: ImageSpec, holds: bool) -> None:
    if image.dialect == Dialect.V1 and not holds:
        raise Unsupported("v1 has its own answer for these arguments")


def one_of(name: str, value: str, choices: Mapping[str, Choice]) -> Choice:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return choices[value]


def integer(value: Any, name: str) -> int:
    if isinstance(value, (int, torch.SymInt)):
        return value  # type: ignore[return-value]
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    return operator.index(value)


def integers(values: Any, name: str, lengths: tuple[int, ...]) -> list[int]:
    """A single integer counts as a list of one."""
    if not isinstance(values, (list, tuple)):
        values = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(values, (list, tuple)):
            return [integer(values, name)]
    if len(values) not in lengths:
        raise ValueError(f"{name} must have {' or '.join(map(str, lengths))} values, got {len(values)}")
    return [value if type(value) is int else integer(value, name) for value in values]


def number(value: Any, name: str) -> Each:
    if isinstance(value, (float, int)):
        return float(value)
    if type(value) is Drawn:
        return value.values
    if isinstance(value, (list, tuple, str)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    values = numbers(value, name)
    if len(values) != 1:
        raise Unsupported(f"{name} holds several numbers")
    return values[0]


def non_negative(argument: Any, name: str) -> Each:
    value = number(argument, name)
    if (low := argument.low if type(argument) is Drawn else value) < 0:
        raise ValueError(f"{name} must not be negative, got {low}")
    return value


def broadcasts(count: int, wanted: int) -> bool:
    # Not `in`, which torch 2.11's compiler gets wrong for a symbolic size.
    return count == 1 or count == wanted


def check_grey_or_rgb(image: ImageSpec, error: type[Exception] = TypeError) -> None:
    if not broadcasts(image.channels, 3):
        raise error(f"the image must have 1 or 3 channels, got {image.channels}")


def plain_tensor(value: torch.Tensor, name: str) -> torch.Tensor:
    if type(value) not in PLAIN_TYPES or (value.requires_grad and torch.is_grad_enabled()):
        raise Unsupported(f"{name} needs a gradient, or is a subclass")
    return value


def numbers(values: Any, name: str) -> tuple[float, ...]:
    """Reads one number, or one for each channel."""
    if not isinstance(values, (list, tuple)):
        if isinstance(values, torch.Tensor) and (
            is_compiling() or type(values) is not torch.Tensor or not values.is_cpu or values.requires_grad
        ):
            raise Unsupported(f"{name} is a tensor whose values the host cannot read at once")
        values = values.tolist() if hasattr(values, "tolist") else values
        if isinstance(values, (int, float)):
            return (float(values),)
        if not isinstance(values, Sequence) or isinstance(values, str):
            raise TypeError(f"{name} must be a number or a sequence of numbers, got {values!r}")
    for value in values:
        if type(value) is not float and not isinstance(value, int):
            if isinstance(value, (list, tuple, torch.Tensor)):
                raise Unsupported(f"{name} is not a flat sequence of numbers")
            if not hasattr(value, "__float__"):
                raise TypeError(f"{name} must be a number or a sequence of numbers, got {values!r}")
    return tuple(map(float, values))


def interpolation_name(interpolation: Interpolation) -> str:
    if isinstance(interpolation, InterpolationMode):
        return interpolation.value
    if isinstance(interpolation, Enum):  # Pillow's or another library's
        interpolation = interpolation.name.lower().replace("_", "-")
    name = _PILLOW_MODES.get(interpolation) if isinstance(interpolation, int) else interpolation
    if name is None or name not in _MODES:
        error = KeyError if isinstance(interpolation, int) else ValueError
        raise error(
            f"interpolation must be an InterpolationMode, its value or Pillow's constant, got {interpolation!r}"
        )
    return name


def check_sides(height: int, width: int, name: str) -> None:
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise Unsupported(f"{name} must give sides of 1 to {MAX_SIDE}, got {height} x {width}")


def interpolation_mode(interpolation: Interpolation) -> InterpolationMode:
    """The form that every supported torchvision accepts."""
    if isinstance(interpolation, InterpolationMode):
        return interpolation
    return InterpolationMode(interpolation_name(interpolation))


def fill_values(image: ImageSpec, fill: Fill) -> tuple[float, ...]:
    if type(fill) is int and image.dtype not in DTYPES:
        return (fill,)  # a float could not hold every label
    return () if fill is None else numbers(fill, "fill")
