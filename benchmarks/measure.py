"""Times one workload on one input, beside torchvision, the peers installed and a plain copy.

A result is compared with torchvision's before it is timed. One of ours that differs ends the run; a
peer's that differs does not count, and is named with its time.
"""

import functools
import sys
from collections.abc import Iterator
from typing import NamedTuple

import peers
import torch
from workloads import Workload

import torch_tvcuda
from torch_tvcuda.check.cases import noise
from torch_tvcuda.check.pipelines import PIPELINES, agree
from torch_tvcuda.check.reference import difference
from torch_tvcuda.check.timing import Timed, microseconds

CACHE_BYTES = 128 << 20  # more than a GPU's L2


class Row(NamedTuple):
    """In microseconds."""

    work: str
    input: str
    ours: dict[str, float]
    peers: dict[str, float]
    copy: float
    notes: list[str]

    @property
    def routed(self) -> float:
        return self.ours["enable()"]

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def share_of_goal(self) -> float:
        """Twice the fastest peer; or for one operation, 70% of a copy. Never 5% behind torchvision."""
        twice = self.peers[self.fastest_peer] / 2 / self.routed
        share = twice if self.work in PIPELINES else max(twice, self.copy / 0.7 / self.routed)
        return min(share, 1.05 * self.peers["torchvision"] / self.routed)


def photograph_like(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Smooth shapes with grain."""
    coarse = noise((1, 3, shape[-2] // 16 + 2, shape[-1] // 16 + 2), torch.float32)
    smooth = torch.nn.functional.interpolate(coarse, shape[-2:], mode="bilinear")[0]
    images = smooth * 0.9 + noise(shape, torch.float32) * 0.1
    return (images * 255).to(dtype) if dtype == torch.uint8 else images.to(dtype)


def _contenders(workload: Workload, inputs: list[torch.Tensor], compiles: bool) -> Iterator[tuple[str, Timed]]:
    yield "enable()", Timed(workload.stock, inputs, torch_tvcuda.enable)
    for name, function in workload.direct.items():
        yield name, Timed(function, inputs)
    # torchvision's random transforms break the graph, and recompile for every draw. Compiled noise is
    # other noise, and its JPEG codec does not compile.
    if compiles and not workload.is_random and workload.name not in ("noise", "jpeg"):
        torch.compiler.reset()
        yield "compiled", Timed(torch.compile(next(iter(workload.direct.values()))), inputs)
        yield "torchvision compiled", Timed(torch.compile(workload.stock), inputs)


def _result_of(entry: Timed) -> torch.Tensor:
    torch.manual_seed(0)
    with entry.scope():
        return entry.function(entry.inputs[0])


def measure(workload: Workload, images: torch.Tensor, layout: str, compiles: bool, quickly: bool = False) -> Row:
    device = images.device
    copies = 0 if device.type == "cpu" else min(CACHE_BYTES // images.nbytes, 63)
    inputs = [images, *(images.clone() for _ in range(copies))]
    theirs, notes = {"torchvision": Timed(workload.stock, inputs)}, []
    ours: dict[str, Timed] = {}
    aside: dict[str, Timed] = {}  # peers whose results are not torchvision's
    wanted = _result_of(theirs["torchvision"])
    wanted_on_cpu = functools.cache(lambda: _result_of(Timed(workload.stock, [images.cpu()])))
    level = workload.level / 255 if workload.level == 1 and images.is_floating_point() else workload.level

    def levels_off(result: torch.Tensor, is_ours: bool = True) -> float:
        if workload.is_random and agree(workload.name, result, wanted):
            return 0
        levels = difference(result, wanted) / level
        # A GPU's matrix product moves the ties of torchvision's warps, and with a nearest filter a whole pixel.
        if levels > workload.peer_levels and is_ours and not images.is_cpu:
            levels = min(levels, difference(result, wanted_on_cpu()) / level)
        return round(levels, 2)

    for name, entry in _contenders(workload, inputs, compiles):
        # In half precision torchvision is itself no measure: it rounds after each step, positions too.
        if (levels := levels_off(_result_of(entry))) <= workload.peer_levels or images.dtype.itemsize == 2:
            (theirs if name.startswith("torchvision") else ours)[name] = entry
        elif name.startswith("torchvision"):
            notes.append(f"{name} is {levels:.0f} levels off")
        else:
            sys.exit(f"{workload.name} through {name} differs from torchvision by {levels} levels")
    if workload.name in PIPELINES and images.ndim > 3:  # whose draws are its own
        ours["per sample"] = Timed(torch_tvcuda.Compose(PIPELINES[workload.name].transforms, per_sample=True), inputs)
    for peer in peers.installed(device, images.ndim > 3):
        if peer.floats_only and images.dtype != torch.float32:
            continue
        if workload.name in peer.work and (
            images.dtype == workload.dtype or (images.dtype == torch.float32 and workload.name in peer.on_floats)
        ):
            entry = Timed(peer.work[workload.name], [peer.take(each) for each in inputs])
            try:
                levels = levels_off(peer.give(_result_of(entry)), False)
            except (RuntimeError, TypeError, ValueError) as error:
                notes.append(f"{peer.name} raises {type(error).__name__}")
                continue
            if levels <= workload.peer_levels:
                theirs[peer.name] = entry
            else:
                aside[f"{peer.name}, {levels:.0f} levels off"] = entry
        if "per sample" in ours and (function := peer.work.get(f"{workload.name}, per sample")):
            aside[f"{peer.name} per sample"] = Timed(function, [peer.take(each) for each in inputs])
    # A copy reads and writes each byte, so it moves the same number with half as many.
    moved = [torch.ones((images.nbytes + wanted.nbytes) // 2, dtype=torch.uint8, device=device) for _ in inputs]
    entries = [*ours.values(), *theirs.values(), Timed(torch.Tensor.clone, moved), *aside.values()]
    times = iter(microseconds(entries, device, workload.is_random, *((7, 0.004) if quickly else ())))
    label = f"{'x'.join(map(str, images.shape))} {str(images.dtype)[6:]} {layout}"
    row = Row(workload.name, label, dict(zip(ours, times)), dict(zip(theirs, times)), next(times), notes)
    notes += [f"{time:.0f} {name}" for name, time in zip(aside, times)]
    return row


def print_table(rows: Iterator[Row] | list[Row]) -> list[Row]:
    print(
        "| work | input | torchvision | fastest peer | copy | **enable()** | others "
        "| x torchvision | x fastest | of the goal |"
    )
    print("|---|---|--:|--:|--:|--:|---|--:|--:|--:|")
    printed = []
    for row in rows:
        stock, fastest = row.peers["torchvision"], row.peers[row.fastest_peer]
        shown = "enable()", "torchvision", row.fastest_peer
        others = [f"{time:.0f} {name}" for name, time in (row.ours | row.peers).items() if name not in shown]
        cells = [
            row.work,
            row.input,
            f"{stock:.1f}",
            f"{fastest:.1f} {row.fastest_peer}",
            f"{row.copy:.1f}",
            f"**{row.routed:.1f}**",
        ]
        cells += [
            ", ".join(others + row.notes),
            f"{stock / row.routed:.2f}",
            f"{fastest / row.routed:.2f}",
            f"{row.share_of_goal:.0%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        printed.append(row)
    return printed
