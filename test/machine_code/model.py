"""Counts (exact), bounds on an H100 (counts over peak rates) and a modelled time (an uncalibrated estimate)."""

import collections
import dataclasses
import math
import statistics
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import native
from .launches import Launch

SMS, CYCLES_A_US, DRAM_BYTES_A_US = 132, 1755, 3.0e6  # H100 SXM
LANES, SECTOR_BYTES, RESERVED_SHARED = 32, 32, 1024


class Class(NamedTuple):
    pipe: int  # in timing.cpp
    latency: int  # if the compiler's stall counts do not cover it
    opcodes: str


CLASSES = {
    "fp32": Class(0, 0, "FADD FMUL FFMA HADD2 HMUL2 HFMA2"),
    "imad": Class(1, 30, "IMAD IDP VIADD DADD DMUL DFMA DSETP"),
    "alu": Class(
        2,
        12,
        "IADD3 LEA LOP3 PLOP3 SHF PRMT SEL FSEL ISETP FSETP FMNMX VIMNMX IMNMX VIADDMNMX MOV IABS SGXT R2P P2R CS2R "
        "I2FP F2FP F2IP I2IP VIMNMX3 FSET",
    ),
    "xu": Class(3, 18, "MUFU I2F F2I F2F FRND FCHK POPC FLO"),
    "lds": Class(4, 23, "LDS LDSM SHFL"),
    "sts": Class(4, 23, "STS ATOMS"),
    "ldg": Class(4, 28, "LDG LD LDGSTS"),
    "stg": Class(4, 28, "STG ST"),
    "local": Class(4, 33, "LDL STL"),
    "branch": Class(6, 0, "BRA BRX CALL RET EXIT BSSY BSYNC BREAK BMOV WARPSYNC"),
    "barrier": Class(6, 0, "BAR DEPBAR LDGDEPBAR"),
    "mma": Class(7, 0, "HMMA IMMA"),
    "other": Class(5, 25, ""),  # the uniform datapath, constants, special registers and whatever is not named
}
_CLASS_OF = {opcode: label for label, each in CLASSES.items() for opcode in each.opcodes.split()}
_ROLES = {"LDG": 1, "LD": 1, "STG": 2, "ST": 2, "LDGSTS": 3, "DEPBAR": 4, "BAR": 5}


@dataclasses.dataclass(frozen=True)
class Measured:
    """Counts are scaled to the whole launch."""

    launch: Launch
    issues: NDArray[np.floating]  # of each instruction, by warps
    passes: NDArray[np.floating]
    sectors: float
    modelled_us: float

    @property
    def issues_by_class(self) -> dict[str, float]:
        counts: dict[str, float] = collections.defaultdict(float)
        for instruction, count in zip(self.launch.kernel.code, self.issues):
            counts[_CLASS_OF.get(instruction.name, "other")] += count
        return counts

    @property
    def bounds_us(self) -> dict[str, float]:
        """Only `issue` assumes nothing about which pipe runs what."""
        peak, by_class = SMS * CYCLES_A_US, self.issues_by_class
        return {
            "issue": self.issues.sum() / 4 / peak,
            "alu": by_class["alu"] / 2 / peak,
            "xu": by_class["xu"] * 2 / peak,
            "lsu": self.passes.sum() / peak,
            "dram": self.sectors * SECTOR_BYTES / DRAM_BYTES_A_US,
        }


def warps_of(launch: Launch) -> int:
    return math.ceil(launch.threads / LANES)


def resident_blocks(launch: Launch) -> int:
    warps = warps_of(launch)
    by_registers = 4 * (512 // (math.ceil(launch.kernel.registers / 8) * 8)) // warps
    if by_registers == 0:
        raise RuntimeError(f"a block of {launch.name} needs more registers than an SM has")
    return min(by_registers, 228 * 1024 // (launch.shared_bytes + RESERVED_SHARED), 64 // warps, 32)


def _ops(launch: Launch) -> bytes:
    rows = []
    for instruction in launch.kernel.code:
        pipe, latency, _ = CLASSES[_CLASS_OF.get(instruction.name, "other")]
        rows.append(struct.pack("4i", instruction.control, pipe, _ROLES.get(instruction.name, 0), latency))
    return b"".join(rows)


def measure(launch: Launch, windows: int | None = None) -> Measured:
    """A window is the busiest SM's share of consecutive blocks. Averages all, or so many evenly spaced.

    The other blocks run too, uncounted, so that the launch's result is whole.
    """
    share = math.ceil(launch.blocks / SMS)
    every = [range(first, min(first + share, launch.blocks)) for first in range(0, launch.blocks, share)]
    whole = launch.blocks // share
    sampled = windows is not None and windows < whole
    chosen = [every[(2 * i + 1) * whole // (2 * windows)] for i in range(windows)] if windows and sampled else every
    sm = native.Sm(_ops(launch), resident_blocks(launch), DRAM_BYTES_A_US / CYCLES_A_US * share / launch.blocks)
    issues, passes = np.zeros((2, len(launch.kernel.code)), np.int64)
    tally, cycles, sectors = native.Tally(issues.ctypes.data, passes.ctypes.data), [], 0
    for window in every:
        if window in chosen:
            launch.run(window, sm, tally)
            sectors += tally.distinct_sectors
            if len(window) == share:  # a shorter last one would flatter the mean
                cycles.append(tally.cycles)
        else:
            launch.run(window)
    scale, time = launch.blocks / sum(map(len, chosen)), statistics.fmean(cycles) / CYCLES_A_US
    return Measured(launch, issues * scale, passes * scale, sectors * scale, time)
