"""Where a batch's random numbers come from."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._compat.tracing import is_exporting
from ...engine import families
from ...engine.constants import BOX_UNIFORMS
from ...engine.each import Each
from ...engine.packing import CPU, PerImagePacker, uploaded
from ..generators import HOLDS_NO_GENERATOR, Randomness, draw_from, is_capturing


class BatchDraws(PerImagePacker):
    """Draws one value for each of `count` images.

    Draws are made on the host, so that nothing waits for a GPU. In a graph they are made beside the images, so
    that it replays with fresh ones.
    """

    def __init__(
        self, count: int, randomness: Randomness | None = None, device: torch.device = CPU, traced: bool = False
    ):
        self.randomness, self.traced = randomness, traced
        self.captured = not traced and device.type == "cuda" and is_capturing()
        if randomness is not None and (self.captured or is_exporting()):
            raise ValueError(HOLDS_NO_GENERATOR)
        readable = not (traced or self.captured)
        super().__init__(
            count, CPU if readable or randomness is not None else device, device if traced else None, readable
        )

    def _draw(self, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
        if self.randomness is None:
            return (torch.randn if normal else torch.rand)(size, dtype=dtype, device=device)
        if self.traced:
            return draw_from(self.randomness.ticket, size, normal, dtype, device)
        return self.randomness.draw(size, normal, dtype, device)

    def unit(self, *each: int) -> Tensor:
        """Uniform values in [0, 1), of shape (count, *each)."""
        return self._draw((self.count, *each), False, torch.float32, self.device)

    def normal(self, size: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
        return self._draw(size, True, dtype, device)

    def uniform(self, low: Any, high: Any) -> Tensor:
        return self.unit() * (high - low) + low

    def chance(self, probability: float | Tensor) -> Tensor:
        return self.unit() < self.each(probability, torch.float32)

    def below(self, end: Each) -> Tensor:
        return (self.unit() * end).int()

    def permutation(self, length: int) -> Tensor:
        return self.unit(length).argsort(1)

    def table(self, values: tuple[Any, ...], dtype: torch.dtype) -> Tensor:
        """A tensor of constants on the draws' device. It may be cached, so do not change it."""
        if self.traced:
            return torch.tensor(values, dtype=dtype, device=self.device)
        return uploaded(_cached_table(values, dtype), self.device)

    def boxes(self, transform: Any, height: Each, width: Each, erases: bool) -> tuple[Tensor, ...]:
        """Tops, lefts, heights and widths, by the transform's `scale` and `ratio`."""
        if self.traced:  # beside the draws, which a generator makes on the host
            sizes = torch.stack([self.each(side, torch.int32) for side in (height, width)], 1)
        else:
            sizes = self.integers([height, width])
        return families.draw_boxes(self.unit(BOX_UNIFORMS), sizes, transform.scale, transform.ratio, erases).unbind()

    def lent(self, to_other_code: bool) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.randomness is None else self.randomness.lent(to_other_code)


@functools.lru_cache(maxsize=64)
def _cached_table(values: tuple[Any, ...], dtype: torch.dtype) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=CPU)
