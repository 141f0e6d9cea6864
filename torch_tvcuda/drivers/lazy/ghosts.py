"""Ghosts are meta tensors, one for each shape, strides and dtype. So what follows from one can be remembered."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._compat.pytorch import are_aliases
from ...engine.constants import Unsupported

remembered = functools.lru_cache(maxsize=2048)


@remembered
def ghost(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, offset: int = 0) -> Tensor:
    with torch.inference_mode(False):
        return torch.empty(1 << 48, dtype=dtype, device="meta").as_strided(shape, strides, offset)


def ghost_of(tensor: Tensor) -> Tensor:
    return ghost(tensor.shape, tensor.stride(), tensor.dtype)


@remembered
def dense_ghost(
    shape: Sequence[int], dtype: torch.dtype, order: torch.memory_format = torch.contiguous_format
) -> Tensor:
    return ghost_of(torch.empty(shape, dtype=dtype, device="meta", memory_format=order))


@remembered
def has_usual_order(own: Tensor) -> bool:
    """Planar, or interleaved with at most one leading dimension. We know torch's strides only for those."""
    strides = list(own.stride())
    if own.ndim in (3, 4) and strides[-3] == 1:
        strides[-3] = strides[-2]
    strides = [stride for stride, side in zip(strides, own.shape) if side > 1]
    return own.is_contiguous() or (0 not in strides and strides == sorted(strides, reverse=True))


class Literals(tuple[Any, ...]):
    """The arguments of a view, which can be hashed and which nobody can change."""

    @staticmethod
    def of(values: Sequence[Any]) -> "Literals":
        return Literals([each if type(each) is int else _literal(each) for each in values])

    def values(self) -> tuple[Any, ...]:
        return tuple([each if type(each) is int else _value(each) for each in self])


def _literal(value: Any) -> Any:
    if type(value) is slice and value.step is None:
        return slice, Literals.of((value.start, value.stop))
    if type(value) in (tuple, list, torch.Size):
        return Literals.of(value)
    if value is None or value is ...:
        return value
    raise Unsupported("torch is to read this argument")


def _value(literal: Any) -> Any:
    if type(literal) is tuple:
        return slice(*literal[1].values())
    return literal.values() if type(literal) is Literals else literal


@remembered
def viewed(own: Tensor, function: Any, arguments: Literals) -> tuple[Tensor, Callable[[Tensor], Tensor] | None]:
    """The ghost of a call's result, and how to take that as a view; or None if it is a copy."""
    values = arguments.values()
    result = function(own, *values)
    if result.numel() == 0:
        raise Unsupported("the result is empty")
    take = (lambda tensor: function(tensor, *values)) if are_aliases(result, own) else None
    return ghost(result.shape, result.stride(), result.dtype, result.storage_offset()), take
