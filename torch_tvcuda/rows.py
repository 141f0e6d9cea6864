"""Packs parameters into the tensors that the family operators take."""

import functools
from array import array
from collections.abc import Sequence

import torch

from .stages import DTYPES, Step


def is_traced(images: torch.Tensor) -> bool:
    return torch.compiler.is_compiling() or type(images) is not torch.Tensor


def integers(values: Sequence[int], traced: bool) -> torch.Tensor:
    if traced:
        return torch.tensor(values, dtype=torch.int32, device="cpu")
    # A third of torch.tensor's cost, which counts beside a small image.
    return torch.frombuffer(array("i", values), dtype=torch.int32)


def floats(values: Sequence[float], traced: bool) -> torch.Tensor:
    if traced:
        return torch.tensor(values, dtype=torch.float32, device="cpu")
    return torch.frombuffer(array("f", values), dtype=torch.float32)


def program(steps: Sequence[Step], traced: bool) -> torch.Tensor:
    return _program(steps, True) if traced else _cached_program(tuple(steps), False)


def widened(operands: tuple[float, ...], width: int) -> tuple[float, ...]:
    """The last operand serves all further channels."""
    return (*operands, *operands[-1:] * (width - len(operands)))


def program_fields(steps: Sequence[Step]) -> list[float]:
    width = max([len(step.operands) for step in steps])
    fields: list[float] = []
    for operation, dtype, operands in steps:
        fields += [operation, DTYPES[dtype], *widened(operands, width)]
    return fields


def _program(steps: Sequence[Step], traced: bool) -> torch.Tensor:
    return floats(program_fields(steps), traced).view(len(steps), -1)


_cached_program = functools.lru_cache(maxsize=256)(_program)
