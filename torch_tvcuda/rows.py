"""Packs parameters into the tensors that the family operators take."""

import functools
from array import array
from collections.abc import Sequence

import torch
from torch.fx.experimental.symbolic_shapes import has_static_value

from .cards import why_no_kernels
from .stages import DTYPES, Operands, Step
from .tracing import is_compiling

# In a trace, the device for rows: a CUDA graph can hold no tensor of the host's. Otherwise None.
Traced = torch.device | None


def traced_on(images: torch.Tensor) -> Traced:
    return images.device if is_traced(images) else None


def is_traced(images: torch.Tensor) -> bool:
    return is_compiling() or type(images) is not torch.Tensor


def integers(values: Sequence[int], traced: Traced) -> torch.Tensor:
    if traced is not None:
        return _traced_row(values, torch.int32, traced)
    # A third of torch.tensor's cost, which counts beside a small image.
    return torch.frombuffer(array("i", values), dtype=torch.int32)


def floats(values: Sequence[float], traced: Traced) -> torch.Tensor:
    if traced is not None:
        return _traced_row(values, torch.float32, traced)
    return torch.frombuffer(array("f", values), dtype=torch.float32)


def _traced_row(values: Sequence[float], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """torch.tensor would stack symbolic values on the host, and wait for their copy."""
    row = torch.tensor([value if has_static_value(value) else 0 for value in values], dtype=dtype, device=device)
    for index, value in enumerate(values):
        if not has_static_value(value):
            row = row.select_scatter(torch.full((), value, dtype=dtype, device=device), 0, index)
    return row


def program(steps: Sequence[Step], traced: Traced) -> torch.Tensor:
    return _cached_program(tuple(steps), None) if traced is None else _program(steps, traced)


def widened(operands: tuple[float, ...], width: int) -> tuple[float, ...]:
    """The last operand serves all further channels."""
    return (*operands, *operands[-1:] * (width - len(operands)))


def program_fields(steps: Sequence[Step]) -> list[float]:
    width = max([len(step.operands) for step in steps])
    fields: list[float] = []
    for operation, dtype, operands in steps:
        fields += [operation, DTYPES[dtype], *widened(operands, width)]
    return fields


def _program(steps: Sequence[Step], traced: Traced) -> torch.Tensor:
    return floats(program_fields(steps), traced).view(len(steps), -1)


_cached_program = functools.lru_cache(maxsize=256)(_program)


def with_operands(program: torch.Tensor, operands: Operands) -> torch.Tensor:
    """A program for each row of the operands, on their device."""
    first, values = operands
    device = next((each.device for each in values if not each.is_cpu), program.device)
    count, width = [max([each.shape[dim] for each in values]) for dim in (0, 1)]
    if program.shape[1] < 2 + width:
        program = torch.cat([program, program[:, -1:].expand(-1, 2 + width - program.shape[1])], 1)
    programs = uploaded(program, device).repeat(count, 1, 1)
    for step, each in enumerate(values, first):
        if each.shape[0] != count and each.shape[0] != 1:
            each = each.repeat_interleave(count // each.shape[0], 0)
        programs[:, step, 2 : None if each.shape[1] == 1 else 2 + width] = uploaded(each, device)
    return programs


def uploaded(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Without waiting for the device."""
    if tensor.is_cpu and device.type == "cuda" and not why_no_kernels(device):
        return torch.ops.tvcuda.upload(torch.empty(0, device=device), tensor)
    return tensor.to(device)
