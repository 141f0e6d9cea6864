"""Builds the CUDA kernels with g++ against the shim in this folder, and swaps them in for the CPU's."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils import cpp_extension

from torch_tvcuda.engine import families

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "torch_tvcuda" / "csrc"
PROBE = HERE / "probe.cu"
# Drawing is the host's work, except inside a graph.
FAMILIES = [
    name for name, value in vars(families).items() if isinstance(value, torch._ops.OpOverload) and name != "draw_boxes"
]
SECTOR_BYTES = 32


class Counts(NamedTuple):
    launches: int
    sectors_read: int
    sectors_written: int
    bytes_in_chunks: int
    bytes_accessed: int

    @property
    def bytes_moved(self) -> int:
        return (self.sectors_read + self.sectors_written) * SECTOR_BYTES


class Card(NamedTuple):
    """What the launch code is told, which decides how it cuts a job into blocks and tiles."""

    multiprocessors: int
    shared_bytes: int  # of each


H100, T4 = Card(132, 228 * 1024), Card(40, 64 * 1024)
TINY = Card(1, 64 * 1024)  # on which even a test's small images take several tiles


# "sanitizes" needs libasan in LD_PRELOAD.
VARIANT = os.environ.get("TVCUDA_EMULATOR", "plain")
FLAGS = ["-std=c++20", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden"]
if VARIANT == "sanitizes":
    FLAGS += ["-fsanitize=address,undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all", "--param=asan-stack=0"]
BUILD = HERE.parents[1] / "build" / f"emulator-{VARIANT}-{torch.__version__}"


@functools.cache
def operators() -> Any:
    BUILD.mkdir(parents=True, exist_ok=True)
    # torch would hand a .cu file to nvcc.
    wrappers = {BUILD / f"{source.stem}.cpp": source for source in [*sorted(CSRC.glob("cuda/*.cu")), PROBE]}
    for wrapper, source in wrappers.items():
        text = f'#include "{source}"\n'
        if not wrapper.exists() or wrapper.read_text() != text:
            wrapper.write_text(text)
    sources, linked = [*sorted(HERE.glob("*.cpp")), *wrappers], ["-lubsan"] * (VARIANT == "sanitizes")
    # ninja lies beside this Python even when its environment is not activated.
    with mock.patch.dict(os.environ, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"):
        cpp_extension.load(
            "tvcuda_emulated",
            [str(path) for path in sources],
            extra_cflags=FLAGS,
            extra_ldflags=linked,
            extra_include_paths=[str(HERE), str(CSRC)],
            build_directory=str(BUILD),
            is_python_module=False,
        )
    return torch.ops.tvcuda_emulated


def take_counts() -> Counts:
    return Counts(*operators().take_counts())


@contextlib.contextmanager
def emulated(executor: int = 0, card: Card = TINY) -> Iterator[None]:
    """Inside, torch_tvcuda runs CPU tensors through the CUDA kernels: on fibers, or by an emulator::Executor."""
    take_counts()
    before, card_before = operators().divert(executor), operators().swap_card(*card)
    try:
        with mock.patch.multiple(families, **{name: getattr(operators(), name).default for name in FAMILIES}):
            yield
    finally:
        operators().divert(before)
        operators().swap_card(*card_before)
