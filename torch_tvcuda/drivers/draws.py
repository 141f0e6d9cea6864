"""Draws for one sample. They take the same numbers from torch's generator as torchvision's, in less time."""

import threading

import torch

from .._compat.pytorch import has_function_mode, without_dispatch_modes


class _Cells(threading.local):
    """One tensor for each thread to draw into, since making a tensor takes longer than a draw."""

    def __init__(self) -> None:
        with torch.inference_mode(False), without_dispatch_modes():
            self.own = torch.empty(1, dtype=torch.float32, device="cpu")


_CELLS = _Cells()


def drawing_cell() -> torch.Tensor:
    # A default dtype or device changes what torchvision draws, and from which generator.
    return _CELLS.own if torch.get_default_dtype() is torch.float32 and not has_function_mode() else torch.empty(1)


def chance(probability: float) -> bool:
    cell = drawing_cell()
    value = cell.uniform_().item()
    # torchvision compares in the tensor's precision, which matters only this close.
    return value < probability if abs(value - probability) > 1e-6 else bool(cell < probability)


def below(end: int) -> int:
    """As torch.randint, for an `end` that a float32 counts exactly."""
    return int(drawing_cell().random_(end).item())
