"""A user's generator, on its way to loader workers, into compiled graphs, and into code that takes none."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_CPU = torch.device("cpu")
HOLDS_NO_GENERATOR = "a CUDA graph or an exported program cannot hold a generator: leave it out"
DRAWS = frozenset(
    {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "multinomial"}
    | {"bernoulli", "normal", "poisson", "binomial", "_sample_dirichlet", "_standard_gamma"}
    | {"uniform_", "normal_", "random_", "bernoulli_", "exponential_", "geometric_", "cauchy_", "log_normal_"}
)


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


class Stream:
    """A compiled graph cannot hold a generator, so it holds the ticket."""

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
        if is_capturing():
            raise ValueError(HOLDS_NO_GENERATOR)
        # Every loader worker starts from a copy of the same state, in every epoch.
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            return self.generator
        if self._in_worker is None or self._in_worker[0] != worker.seed:
            self._in_worker = worker.seed, torch.Generator().manual_seed(_seed(self.generator) ^ worker.seed)
        return self._in_worker[1]

    def on(self, device: torch.device) -> torch.Generator:
        generator = self._current()
        return generator if device == _CPU else torch.Generator(device).manual_seed(_seed(generator))

    def draw(self, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
        return (torch.randn if normal else torch.rand)(size, generator=self.on(device), dtype=dtype, device=device)

    def lent(self) -> TorchFunctionMode:
        """Inside, this thread's draws come from here unless they name a generator."""
        return _Lending(self)


class _Lending(TorchFunctionMode):
    def __init__(self, stream: Stream) -> None:
        super().__init__()
        self._stream = stream

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(function, "__name__", None) in DRAWS and kwargs.get("generator") is None:
            beside = next((each.device for each in args if isinstance(each, Tensor)), None)
            device = torch.device(kwargs.get("device") or beside or torch.get_default_device())
            kwargs = {**kwargs, "generator": self._stream.on(device)}
        return function(*args, **kwargs)


_STREAMS: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()


def _stream_in_state(state: bytes) -> Stream:
    return Stream(torch.Generator().set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)))


_stream_in_state.__module__ = "torch_tvcuda"  # pickles name it by a path that never moves


def _seed(generator: torch.Generator) -> int:
    return int(torch.randint(2**62, (), generator=generator, device=_CPU))


# Claiming to change the ticket keeps the compiler from merging or reordering draws. The tag keeps them out of
# CUDA graphs, where noise would have one seed for ever.
@torch.library.custom_op("tvcuda::draw_from", mutates_args=["ticket"], tags=[torch.Tag.cudagraph_unsafe])
def draw_from(ticket: Tensor, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    return _STREAMS[int(ticket)].draw(size, normal, dtype, device)


@draw_from.register_fake
def _(ticket: Tensor, size: Sequence[int], normal: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.empty(size, dtype=dtype, device=device)
