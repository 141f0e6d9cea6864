"""Takes launches over from the emulator, and runs them as machine code."""

import contextlib
import ctypes
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import emulator

from torch_tvcuda.engine import library

from . import cubin, names, native


class _Grid(ctypes.Structure):
    """The start of emulator::Diverted."""

    _fields_ = tuple((name, ctypes.c_size_t) for name in ("kernel", "blocks", "threads", "shared_bytes"))


@dataclasses.dataclass(frozen=True)
class Launch:
    name: str
    kernel: cubin.Kernel
    blocks: int
    threads: int
    shared_bytes: int
    diverted: int  # the emulator's description, which lasts until the executor returns

    def run(self, blocks: range | None = None, sm: native.Sm | None = None, tally: native.Tally | None = None) -> None:
        blocks = range(self.blocks) if blocks is None else blocks
        program, fault = native.program_of(self.kernel), native.Fault()
        if native.library().run_blocks(program.handle, self.diverted, blocks.start, len(blocks), sm, tally, fault):
            return
        where = self.name
        if fault.instruction >= 0:
            address, text = fault.instruction * cubin.INSTRUCTION_BYTES, self.kernel.code[fault.instruction].text
            where = f"`{text}` at {address:#x} of {self.name}, block {fault.block}"
        raise RuntimeError(f"machine code: {fault.message.decode()}: {where}")


def built_cubins() -> tuple[Path, ...]:
    return cubin.extract(Path(str(library.PATH))) if library.HAS_CUDA else ()


@contextlib.contextmanager
def interpreted(
    execute: Callable[[Launch], object] = Launch.run,
    cubins: tuple[Path, ...] | None = None,
    card: emulator.Card = emulator.H100,
) -> Iterator[list[Launch]]:
    """Inside, torch_tvcuda runs CPU tensors through the built library's sm_90 code. Yields the launches so far."""
    launches: list[Launch] = []
    message = ctypes.create_string_buffer(4096)

    def executor(diverted: int) -> int | None:
        try:
            grid = _Grid.from_address(diverted)
            name = names.name_at(grid.kernel)
            kernel = names.kernel_named(name, cubins or built_cubins())
            launches.append(Launch(name, kernel, grid.blocks, grid.threads, grid.shared_bytes, diverted))
            execute(launches[-1])
        except BaseException as error:  # which cannot pass through C++, so the emulator throws it anew
            message.value = (str(error) or repr(error)).encode()[: len(message) - 1]
            return ctypes.addressof(message)
        return None

    callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(executor)
    with emulator.emulated(ctypes.cast(callback, ctypes.c_void_p).value or 0, card):
        yield launches
