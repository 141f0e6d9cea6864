"""A user's generator, on its way to loader workers, into compiled graphs, and into code that takes none."""

import contextlib
import os
import random
import re
import threading
import weakref
import zlib
from collections.abc import Iterator, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.data import get_worker_info

from .._compat.pytorch import DRAWS, is_starting_a_spawned_worker
from ..engine.packing import CPU

HOLDS_NO_GENERATOR = "a CUDA graph or an exported program cannot hold a generator: leave it out"
_TAKES_NO_GENERATOR = re.compile("dropout|rrelu|gumbel|fractional_max|attention")
# A byte of a generator's state that no draw depends on: the Mersenne twister ignores its first word's low bits.
_SPENT_BYTE = 24
_TURN = threading.RLock()


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


class Randomness:
    """A user's generator. A compiled graph cannot hold one, so it holds the ticket that leads here."""

    _inherited: Tensor | None = None  # the state in which it reached this process

    def __init__(self, generator: torch.Generator) -> None:
        if not isinstance(generator, torch.Generator):
            raise TypeError(f"generator must be a torch.Generator, got {type(generator).__name__}")
        if generator.device != CPU:
            raise ValueError(f"generator must be on the CPU, whatever the images' device, got {generator.device}")
        self.generator = generator
        _BY_GENERATOR[id(generator)] = self
        with torch.inference_mode(False):
            self.ticket = torch.tensor(id(generator), device=CPU)
        if is_starting_a_spawned_worker():
            self.mark_as_inherited()

    @staticmethod
    def of(generator: torch.Generator) -> "Randomness":
        """Pipelines that share a generator share this too, so their copies share one too."""
        return _BY_GENERATOR.get(id(generator)) or Randomness(generator)

    def __reduce__(self) -> tuple[Any, ...]:
        return _stream_of, (self.generator,)

    def mark_as_inherited(self) -> None:
        """Flips a bit that no draw depends on, so that we can tell later whether the worker has seeded it."""
        self._inherited = self.generator.get_state()
        self._inherited[_SPENT_BYTE] ^= 1
        self.generator.set_state(self._inherited)

    def current(self) -> torch.Generator:
        if is_capturing():
            raise ValueError(HOLDS_NO_GENERATOR)
        # Every loader worker starts from the same state, in every epoch, unless the user has seeded it there.
        worker, inherited = get_worker_info(), self._inherited
        if worker is not None and inherited is not None and torch.equal(self.generator.get_state(), inherited):
            self.generator.manual_seed(_seed(self.generator) ^ worker.seed)
        return self.generator

    def on(self, device: torch.device) -> torch.Generator:
        generator = self.current()
        return generator if device == CPU else torch.Generator(device).manual_seed(_seed(generator))

    def draw(self, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
        if not normal:
            return torch.rand(size, generator=self.on(device), dtype=dtype, device=device)
        # A graph must draw as many as it might need, which must not move the draws that follow.
        generator = torch.Generator(device).manual_seed(_seed(self.current()))
        return torch.randn(size, generator=generator, dtype=dtype, device=device)

    @contextlib.contextmanager
    def lent(self, to_other_code: bool) -> Iterator[None]:
        """Inside, this thread's draws come from here unless they name a generator."""
        with _seeding_python_and_numpy(self.current()) if to_other_code else contextlib.nullcontext(), _Lending(self):
            yield


def _seed_python_and_numpy(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


@contextlib.contextmanager
def _seeding_python_and_numpy(generator: torch.Generator) -> Iterator[None]:
    """Seeds `random` and NumPy from a generator, which advances only if they are used. Threads take turns."""
    seed = zlib.crc32(generator.get_state().numpy().tobytes())
    with _TURN:
        python, numpy = random.getstate(), np.random.get_state(legacy=False)
        _seed_python_and_numpy(seed)
        unused = random.random(), np.random.random()
        _seed_python_and_numpy(seed)
        try:
            yield
        finally:
            if unused != (random.random(), np.random.random()):
                _seed(generator)
            random.setstate(python)
            np.random.set_state(numpy)


class _Lending(TorchFunctionMode):
    def __init__(self, randomness: Randomness) -> None:
        super().__init__()
        self._randomness = randomness

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if kwargs.get("generator") is not None or not (name in DRAWS or _TAKES_NO_GENERATOR.search(name)):
            return function(*args, **kwargs)
        beside = next((each.device for each in (*args, *kwargs.values()) if isinstance(each, Tensor)), None)
        device = torch.device(kwargs.get("device") or beside or torch.get_default_device())
        if name in DRAWS:
            return function(*args, **{**kwargs, "generator": self._randomness.on(device)})
        cards = [device] * (device.type == "cuda")
        with _TURN, torch.random.fork_rng(cards):
            default = torch.cuda.default_generators[device.index] if cards else torch.default_generator
            default.manual_seed(_seed(self._randomness.current()))
            return function(*args, **kwargs)


_BY_GENERATOR: weakref.WeakValueDictionary[int, Randomness] = weakref.WeakValueDictionary()


def _after_fork() -> None:
    global _TURN
    _TURN = threading.RLock()  # another thread may have held it
    for randomness in _BY_GENERATOR.values():
        randomness.mark_as_inherited()


os.register_at_fork(after_in_child=_after_fork)


def _stream_of(generator: torch.Generator) -> Randomness:
    return Randomness.of(generator)


def _generator_in_state(state: bytes, device: torch.device = CPU) -> torch.Generator:
    return torch.Generator(device).set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))


def _stream_in_state(state: bytes) -> Randomness:
    """Rebuilds a generator from a pickle of release 0.2."""
    return Randomness(_generator_in_state(state))


for _function in (_stream_of, _generator_in_state, _stream_in_state):
    _function.__module__ = "torch_tvcuda"  # pickles name it by a path that never moves

# A generator's own pickle does not survive being sent to a spawned worker.
ForkingPickler.register(
    torch.Generator, lambda each: (_generator_in_state, (each.get_state().numpy().tobytes(), each.device))
)


def _seed(generator: torch.Generator) -> int:
    return int(torch.randint(2**62, (), generator=generator, device=CPU))


# Claiming to change the ticket keeps the compiler from merging or reordering draws. The tag keeps them out of
# CUDA graphs, where noise would have one seed for ever.
@torch.library.custom_op("tvcuda::draw_from", mutates_args=["ticket"], tags=[torch.Tag.cudagraph_unsafe])
def draw_from(ticket: Tensor, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    return _BY_GENERATOR[int(ticket)].draw(size, normal, dtype, device)


@draw_from.register_fake
def _(ticket: Tensor, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.empty(size, dtype=dtype, device=device)
