"""Times torch_tvcuda beside torchvision, the peers installed and a plain copy. Prints Markdown.

A result is compared with torchvision's before it is timed. One of ours that differs ends the run; a
peer's is left out, and named.
"""

import argparse
import itertools
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import peers
import torch
import torchvision
from workloads import GOALS, WORKLOADS, Workload

import torch_tvcuda
from torch_tvcuda.check.cases import LAYOUTS, noise
from torch_tvcuda.check.pipelines import agree
from torch_tvcuda.check.reference import difference
from torch_tvcuda.check.timing import Timed, microseconds

COLUMNS = (
    "work|input|torchvision|compiled|fastest peer|copy|**enable()**|other interfaces|x torchvision|x fastest|notes"
)
CACHE_BYTES = 128 << 20  # more than a GPU's L2


def photograph_like(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Smooth shapes with grain."""
    coarse = noise((1, 3, shape[-2] // 16 + 2, shape[-1] // 16 + 2), torch.float32)
    smooth = torch.nn.functional.interpolate(coarse, shape[-2:], mode="bilinear")[0]
    images = smooth * 0.9 + noise(shape, torch.float32) * 0.1
    return (images * 255).to(dtype) if dtype == torch.uint8 else images.to(dtype)


def contenders(workload: Workload, inputs: list[torch.Tensor], compiles: bool) -> Iterator[tuple[str, Timed]]:
    yield "enable()", Timed(workload.stock, inputs, torch_tvcuda.enable)
    for name, function in workload.direct.items():
        yield name, Timed(function, inputs)
    # torchvision's random transforms break the graph, and recompile for every draw. Compiled noise is
    # other noise, and its JPEG codec does not compile.
    if compiles and not workload.is_random and workload.name not in ("noise", "jpeg"):
        torch.compiler.reset()
        yield "ours compiled", Timed(torch.compile(next(iter(workload.direct.values()))), inputs)
        yield "compiled", Timed(torch.compile(workload.stock), inputs)


def result_of(entry: Timed) -> torch.Tensor:
    torch.manual_seed(0)
    with entry.scope():
        return entry.function(entry.inputs[0])


def measure(workload: Workload, images: torch.Tensor, layout: str, compiles: bool) -> tuple[list[str], bool]:
    """The cells of one row, and whether it meets its goal."""
    device = images.device
    copies = 1 if device.type == "cpu" else min(CACHE_BYTES // images.nbytes + 1, 64)
    inputs = [images.clone() for _ in range(copies)]
    entries = {"torchvision": Timed(workload.stock, inputs)}
    wanted, notes = result_of(entries["torchvision"]), []

    def levels_off(result: torch.Tensor) -> float:
        if workload.is_random and agree(workload.name, result, wanted):
            return 0
        return round(difference(result, wanted) / workload.level, 2)

    for name, entry in contenders(workload, inputs, compiles):
        if (levels := levels_off(result_of(entry))) <= workload.peer_levels:
            entries[name] = entry
        elif name == "compiled":
            notes.append(f"compiled is {levels:.0f} levels off")
        else:
            sys.exit(f"{workload.name} through {name} differs from torchvision by {levels} levels")
    rivals = []
    for peer in peers.installed(device, images.ndim > 3):
        if workload.name in peer.work:
            entry = Timed(peer.work[workload.name], [peer.take(each) for each in inputs])
            if (levels := levels_off(peer.give(result_of(entry)))) <= workload.peer_levels:
                entries[peer.name] = entry
                rivals.append(peer.name)
            else:
                notes.append(f"{peer.name} is {levels:.0f} levels off")
    # A copy reads and writes each byte, so it moves the same number with half as many.
    moved = [torch.ones((images.nbytes + wanted.nbytes) // 2, dtype=torch.uint8, device=device) for _ in inputs]
    entries["copy"] = Timed(torch.empty_like(moved[0]).copy_, moved)

    times = dict(zip(entries, microseconds(list(entries.values()), device, workload.is_random)))
    ours = times["enable()"]
    fastest = min(times[name] for name in ["torchvision", "compiled", *rivals] if name in times)
    goal = GOALS[device.type].get(workload.name, (0, 0))[layout != "planar"]
    has_goal = images.shape[-2:] == (375, 500) and images.shape[:-3] == (() if device.type == "cpu" else (256,))
    met = not has_goal or times["torchvision"] / ours >= goal
    cells = [
        workload.name,
        f"{'x'.join(map(str, images.shape))} {layout}",
        f"{times['torchvision']:.0f}",
        f"{times['compiled']:.0f}" if "compiled" in times else "",
        min(((times[name], f"{times[name]:.0f} {name}") for name in rivals), default=(0, ""))[1],
        f"{times['copy']:.0f}",
        f"**{ours:.0f}**",
        ", ".join(f"{times[name]:.0f} {name}" for name in [*workload.direct, "ours compiled"] if name in times),
        f"{times['torchvision'] / ours:.1f}",
        f"{fastest / ours:.1f}",
        "; ".join(notes + [f"below the goal of {goal}x"] * (not met)),
    ]
    return cells, met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", help="a regular expression for the names of the workloads")
    parser.add_argument("--inputs", nargs="+", help="sizes, as HxW or NxHxW")
    parser.add_argument("--layouts", nargs="+", default=["planar", "interleaved"], choices=LAYOUTS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--no-compile", action="store_true", help="leave out torch.compile, which takes most of the time"
    )
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False  # which would cost torchvision's blur its precision
    warnings.simplefilter("ignore", DeprecationWarning)

    if options.device.type == "cpu":
        sizes = ["375x500", "1080x1920"]
        model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
        machine = ", ".join([*model, torch.backends.cpu.get_cpu_capability(), f"{options.threads} thread(s)"])
    else:
        sizes = ["256x375x500", "32x1080x1920", "375x500"]
        machine = torch.cuda.get_device_name(options.device)
    print(f"{machine}; torch {torch.__version__}, torchvision {torchvision.__version__}. Times in microseconds.\n")
    print(f"| {COLUMNS.replace('|', ' | ')} |\n|---|---|{'--:|' * 8}---|")
    all_met = True
    chosen = [workload for workload in WORKLOADS if re.search(options.only, workload.name)]
    if options.device.type == "cuda":  # where torchvision has no jpeg to compare with
        chosen = [workload for workload in chosen if workload.name != "jpeg"]
    for workload, size, layout in itertools.product(chosen, options.inputs or sizes, options.layouts):
        *batch, height, width = map(int, size.split("x"))
        images = LAYOUTS[layout](photograph_like((*batch, 3, height, width), workload.dtype).to(options.device))
        cells, met = measure(workload, images, layout, not options.no_compile)
        print(f"| {' | '.join(cells)} |", flush=True)
        all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
