"""Times every workload at the usual sizes, and exits with 1 if one misses its goal. Prints Markdown."""

import argparse
import functools
import itertools
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
import torchvision
from measure import Row, measure, photograph_like, print_table
from workloads import WORKLOADS, Workload

from torch_tvcuda.check.cases import ARRANGEMENTS


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", help="a regular expression for the names of the workloads")
    parser.add_argument(
        "--no-compile", action="store_true", help="leave out torch.compile, which takes most of the time"
    )
    return parser


def begin(options: argparse.Namespace) -> list[Workload]:
    """Prints what the machine is, and returns the chosen workloads."""
    torch.backends.cudnn.allow_tf32 = False  # which would cost torchvision's blur its precision
    warnings.simplefilter("ignore", DeprecationWarning)
    if options.device.type == "cpu":
        model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
        machine = ", ".join([*model, torch.backends.cpu.get_cpu_capability()])
    else:
        machine = torch.cuda.get_device_name(options.device)
    print(f"{machine}; torch {torch.__version__}, torchvision {torchvision.__version__}. Times in microseconds.\n")
    lacking = ["jpeg"] * (options.device.type == "cuda")  # where torchvision has none to compare with
    return [each for each in WORKLOADS if re.search(options.only, each.name) and each.name not in lacking]


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--inputs", nargs="+", help="sizes, as HxW or NxHxW")
    parser.add_argument("--layouts", nargs="+", default=["planar", "interleaved"], choices=ARRANGEMENTS)
    parser.add_argument("--dtype", type=lambda name: getattr(torch, name))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    sizes = ["375x500", "1080x1920"] if options.device.type == "cpu" else ["256x375x500", "32x1080x1920", "375x500"]

    @functools.cache
    def made(size: str, dtype: torch.dtype) -> torch.Tensor:
        *batch, height, width = map(int, size.split("x"))
        return photograph_like((*batch, 3, height, width), dtype).to(options.device)

    def rows(workloads: list[Workload]) -> Iterator[Row]:
        for workload, size, layout in itertools.product(workloads, options.inputs or sizes, options.layouts):
            dtype = options.dtype if options.dtype in workload.dtypes else workload.dtype
            images = ARRANGEMENTS[layout](made(size, dtype))
            # A GPU's times are steady, so short rounds will do.
            yield measure(workload, images, layout, not options.no_compile, quickly=images.is_cuda)

    return int(any(row.share_of_goal < 1 for row in print_table(rows(begin(options)))))


if __name__ == "__main__":
    sys.exit(main())
