"""Packs parameters into the tensors that the family operators take: one row for all images, or a row for each."""

import functools
from array import array
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value

from .._compat.tracing import is_traced
from .cards import why_no_kernels
from .constants import DTYPES
from .each import Each
from .stages import Operands, Step

CPU = torch.device("cpu")


class Packer:
    """For parameters that hold for all images."""

    def __init__(self, traced_on: torch.device | None) -> None:
        self.traced_on = traced_on  # where a trace needs its rows, since a CUDA graph can hold no tensor of the host's

    def integers(self, fields: Sequence[Each]) -> Tensor:
        if self.traced_on is not None:
            return _traced_row(fields, torch.int32, self.traced_on)
        # A third of torch.tensor's cost, which counts beside a small image.
        return torch.frombuffer(array("i", fields), dtype=torch.int32)

    def floats(self, fields: Sequence[Each]) -> Tensor:
        if self.traced_on is not None:
            return _traced_row(fields, torch.float32, self.traced_on)
        return torch.frombuffer(array("f", fields), dtype=torch.float32)

    def doubles(self, fields: Sequence[Each]) -> Tensor:
        """Only PIL images need these, and no trace holds one."""
        return torch.frombuffer(array("d", fields), dtype=torch.float64)

    def fill(self, values: Any) -> Tensor | None:
        return (self.floats(values) if values else None) if type(values) is tuple else values

    def program(self, steps: Sequence[Step]) -> Tensor:
        return (
            _cached_program(EAGER, tuple(steps)) if self.traced_on is None else _program(Packer(self.traced_on), steps)
        )


EAGER = Packer(None)


def packer_for(images: Tensor) -> Packer:
    return Packer(images.device) if is_traced(images) else EAGER


class PerImagePacker(Packer):
    """For parameters of which some are tensors on `device`, with a value for each of `count` images."""

    repeats: Tensor | None = None  # how many frames take each row, for clips of different lengths
    part: slice | None = None  # the images that a call takes, if not all

    def __init__(self, count: int, device: torch.device, traced_on: torch.device | None, readable: bool) -> None:
        self.count, self.device, self.traced_on = count, device, traced_on
        self.readable = readable  # whether the host may look at the values

    def each(self, value: float | Tensor, dtype: torch.dtype) -> Tensor:
        """A tensor with a value for each image. It may be cached, so do not change it."""
        if self.readable and type(value) in (int, float):
            return _cached_repeat(value, self.count, dtype)
        if isinstance(value, Tensor):
            return value if value.dtype == dtype else value.to(dtype)
        return torch.full((self.count,), value, dtype=dtype, device=self.device)

    def integers(self, fields: Sequence[Each]) -> Tensor:
        return self._rows(fields, torch.int32) if _differ(fields) else super().integers(fields)

    def floats(self, fields: Sequence[Each]) -> Tensor:
        return self._rows(fields, torch.float32) if _differ(fields) else super().floats(fields)

    def doubles(self, fields: Sequence[Each]) -> Tensor:
        return self._rows(fields, torch.float64) if _differ(fields) else super().doubles(fields)

    def program(self, steps: Sequence[Step]) -> Tensor:
        if _differ([field for step in steps for field in (step.opcode, step.operands[0])]):
            return _program(self, steps)
        return super().program(steps)

    def _rows(self, fields: Sequence[Each], dtype: torch.dtype) -> Tensor:
        # Joining the fields end to end takes a quarter of the time of torch.stack.
        rows = torch.cat([self.each(field, dtype) for field in fields]).view(len(fields), self.count).T
        if self.repeats is None:
            return rows if self.part is None else rows[self.part]
        return rows.repeat_interleave(self.repeats, 0, output_size=int(self.repeats.sum()))  # or it would ask a GPU


def _differ(fields: Sequence[Each]) -> bool:
    for field in fields:  # noqa: SIM110
        if isinstance(field, Tensor):
            return True
    return False


@functools.lru_cache(maxsize=256)
def _cached_repeat(value: float, count: int, dtype: torch.dtype) -> Tensor:
    return torch.tensor(value, dtype=dtype, device=CPU).repeat(count)


def _traced_row(values: Sequence[float], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """torch.tensor would stack symbolic values on the host, and wait for their copy."""
    row = torch.tensor([value if has_static_value(value) else 0 for value in values], dtype=dtype, device=device)
    for index, value in enumerate(values):
        if not has_static_value(value):
            row = row.select_scatter(torch.full((), value, dtype=dtype, device=device), 0, index)
    return row


def widened(operands: tuple[float, ...], width: int) -> tuple[float, ...]:
    """Repeats the last operand until there are `width`."""
    return (*operands, *operands[-1:] * (width - len(operands)))


def _program(packer: Packer, steps: Sequence[Step]) -> Tensor:
    width = max([len(step.operands) for step in steps])
    fields: list[float] = []
    for opcode, dtype, operands in steps:
        fields += [opcode, DTYPES[dtype], *widened(operands, width)]
    rows = packer.floats(fields)
    return rows.view(*rows.shape[:-1], len(steps), 2 + width)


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
    """Copies a tensor to the device, without waiting for the device."""
    if tensor.is_cpu and device.type == "cuda" and not why_no_kernels(device):
        return torch.ops.tvcuda.upload(torch.empty(0, device=device), tensor)
    return tensor.to(device)
