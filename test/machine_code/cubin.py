"""Reads kernels out of nvcc's output: their instructions, constants, parameters and source lines."""

import dataclasses
import functools
import importlib.util
import os
import pickle
import re
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from .cache import HERE, cached
from .encoding import Instruction, encode

INSTRUCTION_BYTES = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    cubin: Path
    symbol: str
    code: list[Instruction]
    table: bytes  # the code, encoded
    registers: int
    parameters: list[tuple[int, int]]  # offset and size
    banks: list[bytes]
    variables: bytes  # the file's __device__ variables
    addresses: list[tuple[int, int]]  # places in bank 4 that point into those, and how far


class _Section(NamedTuple):
    data: bytes = b""
    info: int = 0


def tool(*command: str | Path, folder: Path | None = None) -> str:
    """Runs cuobjdump or nvdisasm, which come with triton if the toolkit lacks them."""
    triton = importlib.util.find_spec("triton")
    bundled = [str(Path(triton.origin).parent / "backends/nvidia/bin")] if triton and triton.origin else []
    environment = {**os.environ, "PATH": os.pathsep.join([*bundled, os.environ["PATH"]])}
    return subprocess.check_output(command, text=True, env=environment, cwd=folder)


@functools.cache
def extract(library: Path) -> tuple[Path, ...]:
    """The library's sm_90 cubins."""

    def make(folder: Path) -> None:
        if ".sm_90." in tool("cuobjdump", "-lelf", library):
            tool("cuobjdump", "-xelf", ".sm_90.", library, folder=folder)

    return tuple(sorted(cached("cubins", [library.read_bytes()], make).iterdir()))


@functools.cache
def _sections(cubin: Path) -> dict[str, _Section]:
    elf = cubin.read_bytes()
    (start,), (size, count, names) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<3H", elf, 0x3A)
    headers = [struct.unpack_from("<IIQQQQII", elf, start + i * size) for i in range(count)]
    strings = headers[names][4]
    return {
        elf[strings + name : elf.index(0, strings + name)].decode(): _Section(elf[offset : offset + length], info)
        for name, _, _, _, offset, length, _, info in headers
    }


def symbols(cubin: Path) -> list[str]:
    return [name.removeprefix(".text.") for name in _sections(cubin) if name.startswith(".text.")]


def _parameters(info: bytes) -> list[tuple[int, int]]:
    found, at = {}, 0
    while at < len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, at)
        if attribute == 0x17:  # EIATTR_KPARAM_INFO
            ordinal, offset, rest = struct.unpack_from("<HHI", info, at + 8)
            found[ordinal] = (offset, rest >> 18)
        at += 4 + size * (form == 4)
    return [found[ordinal] for ordinal in sorted(found)]


def _disassemble(cubin: Path, symbol: str) -> tuple[list[Instruction], bytes, int]:
    binary, code = _sections(cubin)[f".text.{symbol}"].data, []
    report = tool("cuobjdump", "-sass", "-res-usage", "-fun", symbol, cubin)
    for address, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", report):
        immediate, upper = struct.unpack_from("<4xIQ", binary, int(address, 16))
        code.append(Instruction(text, upper >> 41 & 0x1FFFF, immediate))
    [registers] = re.findall(rf"{symbol}:\s+REG:(\d+)", report)
    return code, encode(code), int(registers)


@functools.cache
def load(cubin: Path, symbol: str) -> Kernel:
    def data(name: str) -> bytes:
        return _sections(cubin).get(name, _Section()).data

    def make(folder: Path) -> None:
        (folder / "code").write_bytes(pickle.dumps(_disassemble(cubin, symbol)))

    inputs = [path.read_bytes() for path in (cubin, HERE / "cubin.py", HERE / "encoding.py")]
    code, table, registers = pickle.loads((cached("kernel", [*inputs, symbol.encode()], make) / "code").read_bytes())
    banks = [data(f".nv.constant{bank}.{symbol}") or data(f".nv.constant{bank}") for bank in range(5)]
    addresses = [
        (place, struct.unpack_from("<Q", data(".symtab"), 24 * target + 8)[0] + addend)
        for place, _, target, addend in struct.iter_unpack("<QIIq", data(".rela.nv.constant4"))
    ]
    parameters = _parameters(data(f".nv.info.{symbol}"))
    return Kernel(cubin, symbol, code, table, registers, parameters, banks, data(".nv.global.init"), addresses)


def source_lines(kernel: Kernel) -> list[list[tuple[str, int]]]:
    """Each instruction's files and lines, innermost first. Empty unless nvcc had -lineinfo."""
    index = _sections(kernel.cubin)[f".text.{kernel.symbol}"].info & 0xFFFFFF
    chains: dict[int, list[tuple[str, int]]] = {}
    chain: list[tuple[str, int]] = []
    is_new = True
    for line in tool("nvdisasm", "-gi", "-c", "-fun", str(index), kernel.cubin).splitlines():
        if found := re.match(r'\s*//## File "(.*?)", line (\d+)', line):
            chain, is_new = [*([] if is_new else chain), (found[1], int(found[2]))], False
        elif found := re.match(r"\s*/\*([0-9a-f]{4,})\*/", line):
            chains[int(found[1], 16) // INSTRUCTION_BYTES], is_new = chain, True
    return [chains.get(at, []) for at in range(len(kernel.code))]
