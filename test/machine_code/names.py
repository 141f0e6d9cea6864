"""Finds nvcc's kernel for a function of the emulator's build, by its demangled name."""

import ctypes
import functools
import re
import subprocess
from pathlib import Path

from . import cubin


class _Symbol(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("nearest", ctypes.c_void_p * 2))


def _demangled(symbols: list[str]) -> list[str]:
    """Without parameters, in whose types the two compilers differ."""
    text = subprocess.check_output(["c++filt", "--no-params"], input="\n".join(symbols), text=True)
    text = re.sub(
        r"Vector(\d)<(unsigned int|float)> ?", lambda found: found[2].replace("nsigned ", "") + found[1], text
    )
    return re.sub(r"\(anonymous namespace\)::|tvcuda::(cuda::)?| (?=>)", "", text).splitlines()


@functools.cache
def _functions(file: bytes) -> dict[int, str]:
    table = subprocess.check_output([b"nm", b"--defined-only", file], text=True)
    return {int(address, 16): symbol for address, symbol in re.findall(r"^(\w+) [tTW] (\w+)$", table, re.MULTILINE)}


@functools.cache
def name_at(address: int) -> str:
    found = _Symbol()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(found))
    return _demangled([_functions(found.file)[address - found.base]])[0]


@functools.cache
def _kernels(cubins: tuple[Path, ...]) -> list[tuple[str, tuple[Path, str]]]:
    places = [(path, symbol) for path in cubins for symbol in cubin.symbols(path)]
    return list(zip(_demangled([symbol for _, symbol in places]), places))


@functools.cache
def kernel_named(name: str, cubins: tuple[Path, ...]) -> cubin.Kernel:
    places = [place for own, place in _kernels(cubins) if own == name]
    if len(places) != 1:
        advice = "give each its own name" if places else "rebuild it"
        raise LookupError(f"the library has {len(places)} sm_90 kernels named {name}: {advice}")
    return cubin.load(*places[0])
