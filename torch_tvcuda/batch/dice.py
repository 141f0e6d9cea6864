"""Where a batch's random numbers come from."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..rows import uploaded
from ..stages import Each
from ..stream import HOLDS_NO_GENERATOR, Stream, draw_from, is_capturing
from ..tracing import is_exporting

_CPU = torch.device("cpu")


class Dice:
    """Draws one value for each of `count` images.

    Draws are made on the host, so that nothing waits for a GPU. In a graph they are made beside the images, so
    that it replays with fresh ones.
    """

    def __init__(self, count: int, stream: Stream | None = None, device: torch.device = _CPU, traced: bool = False):
        self.count, self.stream, self.traced = count, stream, traced
        self.captured = not traced and device.type == "cuda" and is_capturing()
        if stream is not None and (self.captured or is_exporting()):
            raise ValueError(HOLDS_NO_GENERATOR)
        self.readable = not (traced or self.captured)  # whether the host may look at a draw
        self.device = _CPU if self.readable or stream is not None else device
        self.rows_on = device if traced else None

    def _draw(self, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
        if self.stream is None:
            return (torch.randn if normal else torch.rand)(size, dtype=dtype, device=device)
        if self.traced:
            return draw_from(self.stream.ticket, size, normal, dtype, device)
        return self.stream.draw(size, normal, dtype, device)

    def unit(self, *each: int) -> Tensor:
        """In [0, 1), of shape (count, *each)."""
        return self._draw((self.count, *each), False, torch.float32, self.device)

    def normal(self, size: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
        return self._draw(size, True, dtype, device)

    def uniform(self, low: Any, high: Any) -> Tensor:
        return self.unit() * (high - low) + low

    def chance(self, probability: float | Tensor) -> Tensor:
        return self.unit() < self.column(probability, torch.float32)

    def below(self, end: Each) -> Tensor:
        return (self.unit() * end).int()

    def permutation(self, length: int) -> Tensor:
        return self.unit(length).argsort(1)

    def table(self, values: tuple[Any, ...], dtype: torch.dtype) -> Tensor:
        """Constants, where the draws are. Nobody may change them."""
        if self.traced:
            return torch.tensor(values, dtype=dtype, device=self.device)
        return uploaded(_cached_table(values, dtype), self.device)

    def column(self, value: float | Tensor, dtype: torch.dtype) -> Tensor:
        """A value for each image. Nobody may change it."""
        if self.readable and type(value) in (int, float):
            return _cached_column(value, self.count, dtype)
        if isinstance(value, Tensor):
            return value if value.dtype == dtype else value.to(dtype)
        return torch.full((self.count,), value, dtype=dtype, device=self.device)

    def lent(self, to_other_code: bool) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.stream is None else self.stream.lent(to_other_code)


@functools.lru_cache(maxsize=64)
def _cached_table(values: tuple[Any, ...], dtype: torch.dtype) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=_CPU)


@functools.lru_cache(maxsize=256)
def _cached_column(value: float, count: int, dtype: torch.dtype) -> Tensor:
    return torch.tensor(value, dtype=dtype, device=_CPU).repeat(count)
