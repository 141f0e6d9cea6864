"""Says where a launch's instructions go. A slot is a warp-instruction x 32, for each output pixel."""

import collections
import linecache
from pathlib import Path

from . import cubin
from .model import LANES, Measured, resident_blocks, warps_of


def detail(measured: Measured, pixels: int) -> str:
    launch, scale = measured.launch, LANES / pixels
    classes = sorted(measured.issues_by_class.items(), key=lambda item: -item[1])
    slots = ", ".join(f"{name} {count * scale:.1f}" for name, count in classes if count)
    bounds = ", ".join(f"{name} {time:.1f}" for name, time in measured.bounds_us.items())
    return (
        f"  {launch.name}: {launch.blocks} blocks of {launch.threads} threads, {launch.kernel.registers} registers, "
        f"{launch.shared_bytes} B shared, {resident_blocks(launch) * warps_of(launch)} resident warps\n"
        f"    slots {measured.issues.sum() * scale:.1f}: {slots}\n"
        f"    bounds, us: {bounds}; model {measured.modelled_us:.1f}"
    )


def listing(measured: Measured, pixels: int) -> str:
    """Every instruction that ran, and then the slots of each source line."""
    kernel, scale = measured.launch.kernel, LANES / pixels
    lines = [detail(measured, pixels), "", "address   slots  passes an issue"]
    own: dict[tuple[str, int], float] = collections.defaultdict(float)
    inclusive: dict[tuple[str, int], float] = collections.defaultdict(float)
    rows = zip(kernel.code, cubin.source_lines(kernel), measured.issues, measured.passes)
    for at, (instruction, chain, issues, passes) in enumerate(rows):
        if not issues:
            continue
        origin = " < ".join(f"{Path(file).name}:{line}" for file, line in chain)
        each = f"{passes / issues:.2f}" if passes else ""
        lines.append(
            f"{at * cubin.INSTRUCTION_BYTES:7x} {issues * scale:7.3f} {each:>6}  {instruction.text:64} {origin}"
        )
        for place in chain[:1]:
            own[place] += issues * scale
        for place in set(chain):
            inclusive[place] += issues * scale
    lines += [
        "",
        "slots with what is inlined there, and without"
        if inclusive
        else "No source lines: build with NVCC_APPEND_FLAGS=-lineinfo.",
    ]
    for (file, line), slots in sorted(inclusive.items(), key=lambda item: -item[1]):
        label = f"{Path(file).name}:{line}"
        lines.append(f"{slots:8.2f} {own[file, line]:7.2f}  {label:24} {linecache.getline(file, line).strip()}")
    return "".join(f"{line.rstrip()}\n" for line in lines)
