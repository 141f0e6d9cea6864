"""Packs parameters, of which some have a value for each image, into the rows that operators take."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import rows
from ..stages import Step
from .dice import Dice


def stacked(fields: Sequence[Any], dtype: torch.dtype, dice: Dice) -> Tensor:
    """One row for the batch if that will do, and otherwise one for each image."""
    for field in fields:
        if isinstance(field, Tensor):
            # Joining columns end to end takes a quarter of the time of torch.stack.
            return torch.cat([dice.column(field, dtype) for field in fields]).view(len(fields), dice.count).T
    return (rows.integers if dtype == torch.int32 else rows.floats)(fields, dice.rows_on)


def programs(steps: Sequence[Step], dice: Dice) -> Tensor | None:
    for step in steps:
        if isinstance(step.operation, Tensor) or isinstance(step.operands[0], Tensor):
            return stacked(rows.program_fields(steps), torch.float32, dice).unflatten(1, (len(steps), -1))
    return rows.program(steps, dice.rows_on) if steps else None
