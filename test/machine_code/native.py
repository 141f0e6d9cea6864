"""Builds the interpreter in this folder, and mirrors the structures of launch.cpp."""

import ctypes
import functools
import struct
import subprocess
import weakref
from ctypes import c_char, c_char_p, c_double, c_int64, c_size_t, c_void_p
from pathlib import Path

from .cache import HERE, cached
from .cubin import Kernel

FLAGS = ["-std=c++20", "-O3", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-strict-aliasing", "-fvisibility=hidden", "-fPIC", "-shared"]


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))


class Image(ctypes.Structure):
    _fields_ = (("parts", Bytes * 8), ("registers", c_int64))


class Sm(ctypes.Structure):
    _fields_ = (("ops", c_char_p), ("resident_blocks", c_int64), ("dram_bytes_a_cycle", c_double))


class Tally(ctypes.Structure):
    _fields_ = (("issues", c_void_p), ("passes", c_void_p), ("cycles", c_int64), ("distinct_sectors", c_int64))


class Fault(ctypes.Structure):
    _fields_ = (("instruction", c_int64), ("block", c_int64), ("message", c_char * 128))


@functools.cache
def library() -> ctypes.CDLL:
    sources, headers = sorted(HERE.glob("*.cpp")), sorted([*HERE.glob("*.h"), *HERE.parent.glob("emulator/*.h")])

    def make(folder: Path) -> None:
        subprocess.run(["c++", *FLAGS, *sources, "-o", folder / "interpreter.so"], check=True)

    target = subprocess.check_output(["c++", "-march=native", "-dM", "-E", "-x", "c++", "-"], input=b"")
    inputs = [target, " ".join(FLAGS).encode(), *(path.read_bytes() for path in sources + headers)]
    # It keeps the interpreter lock, since the trace's memory is shared.
    loaded = ctypes.PyDLL(str(cached("interpreter", inputs, make) / "interpreter.so"))
    loaded.load_program.restype, loaded.free_program.argtypes = c_void_p, [c_void_p]
    loaded.run_blocks.restype = ctypes.c_bool
    loaded.run_blocks.argtypes = [c_void_p, c_void_p, c_int64, c_int64, *map(ctypes.POINTER, (Sm, Tally, Fault))]
    return loaded


class Program:
    """A kernel, decoded."""

    def __init__(self, kernel: Kernel) -> None:
        variables = ctypes.create_string_buffer(kernel.variables, len(kernel.variables))
        addresses = bytearray(kernel.banks[4])
        for place, offset in kernel.addresses:
            struct.pack_into("<Q", addresses, place, ctypes.addressof(variables) + offset)
        parameters = b"".join(struct.pack("2I", *place) for place in kernel.parameters)
        parts = [Bytes(part, len(part)) for part in (kernel.table, parameters, *kernel.banks[:4], bytes(addresses))]
        parts.append(Bytes(ctypes.addressof(variables), len(variables)))
        self._kept = parts, variables
        self.handle = library().load_program(ctypes.byref(Image(tuple(parts), kernel.registers)))
        weakref.finalize(self, library().free_program, self.handle)


program_of = functools.cache(Program)
