"""Where a batch's random numbers come from."""

import contextlib
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..rows import uploaded
from ..stages import Each

_CPU = torch.device("cpu")


class Stream:
    """A user's generator. A compiled graph cannot hold one, so it holds the ticket."""

    def __init__(self, generator: torch.Generator) -> None:
        if not isinstance(generator, torch.Generator):
            raise TypeError(f"generator must be a torch.Generator, got {type(generator).__name__}")
        if generator.device != _CPU:
            raise ValueError(f"generator must be on the CPU, whatever the images' device, got {generator.device}")
        self.generator = generator
        self._in_worker: tuple[int, torch.Generator] | None = None
        _STREAMS[id(generator)] = self
        with torch.inference_mode(False):
            self.ticket = torch.tensor(id(generator), device=_CPU)

    @staticmethod
    def of(generator: torch.Generator) -> "Stream":
        """Pipelines that share a generator share its stream, so their copies share one too."""
        return _STREAMS.get(id(generator)) or Stream(generator)

    def __reduce__(self) -> tuple[Any, ...]:
        # A generator's own pickle does not survive being sent to a spawned worker.
        return _stream_in_state, (bytes(self.generator.get_state().tolist()),)

    def _current(self) -> torch.Generator:
        # Every loader worker starts from a copy of the same state, in every epoch.
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            return self.generator
        if self._in_worker is None or self._in_worker[0] != worker.seed:
            self._in_worker = worker.seed, torch.Generator().manual_seed(_seed(self.generator) ^ worker.seed)
        return self._in_worker[1]

    def draw(self, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
        generator = self._current()
        if device != _CPU:
            generator = torch.Generator(device).manual_seed(_seed(generator))
        return (torch.randn if normal else torch.rand)(size, generator=generator, dtype=dtype, device=device)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """For code that knows only torch's own generators, which are then put back as they were."""
        generators = [torch.default_generator, *torch.cuda.default_generators]
        states, seed = [generator.get_state() for generator in generators], _seed(self._current())
        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states):
                generator.set_state(state)


_STREAMS: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()


def _stream_in_state(state: bytes) -> Stream:
    return Stream(torch.Generator().set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)))


_stream_in_state.__module__ = "torch_tvcuda"  # pickles name it by a path that never moves


def _seed(generator: torch.Generator) -> int:
    return int(torch.randint(2**62, (), generator=generator, device=_CPU))


# Claiming to change the ticket keeps the compiler from merging or reordering draws.
@torch.library.custom_op("tvcuda::draw_from", mutates_args=["ticket"])
def _draw_from(ticket: Tensor, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    return _STREAMS[int(ticket)].draw(size, normal, dtype, device)


@_draw_from.register_fake
def _(ticket: Tensor, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.empty(size, dtype=dtype, device=device)


class Dice:
    """Draws one value for each of `count` images.

    Draws are made on the host, so that nothing waits for a GPU. In a graph they are made beside the images, so
    that it replays with fresh ones.
    """

    def __init__(self, count: int, stream: Stream | None = None, device: torch.device = _CPU, traced: bool = False):
        self.count, self.stream, self.traced = count, stream, traced
        captured = not traced and device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        if stream is not None and (captured or torch.compiler.is_exporting()):
            raise ValueError("a CUDA graph or an exported program cannot hold a generator: leave it out")
        self.readable = not (traced or captured)  # whether the host may look at a draw
        self.device = _CPU if self.readable or stream is not None else device
        self.rows_on = device if traced else None

    def _draw(self, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
        if self.stream is None:
            return (torch.randn if normal else torch.rand)(size, dtype=dtype, device=device)
        if self.traced:
            return _draw_from(self.stream.ticket, size, normal, dtype, device)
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

    def lent(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.stream is None else self.stream.lent()


@functools.lru_cache(maxsize=64)
def _cached_table(values: tuple[Any, ...], dtype: torch.dtype) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=_CPU)


@functools.lru_cache(maxsize=256)
def _cached_column(value: float, count: int, dtype: torch.dtype) -> Tensor:
    return torch.tensor(value, dtype=dtype, device=_CPU).repeat(count)
