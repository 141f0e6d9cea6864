"""How the CPU's time and memory follow threads, pixels and the batch, through enable(). Prints Markdown.

One large input is compared with ten small ones whose results are all kept, so that both sides fill the caches alike.
"""

import contextlib
import ctypes
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from measure import photograph_like
from run import begin, parser_for
from workloads import Workload

import torch_tvcuda
from torch_tvcuda.check.timing import Timed, microseconds


@contextlib.contextmanager
def enabled_on(threads: int) -> Iterator[None]:
    torch.set_num_threads(threads)
    with torch_tvcuda.enable():
        yield


def timed(workload: Workload, count: int, height: int, width: int, calls: int = 1, threads: int = 1) -> Timed:
    inputs = [photograph_like((count, 3, height, width), workload.dtype) for _ in range(calls)]
    return Timed(lambda each: list(map(workload.stock, each)), [inputs], partial(enabled_on, threads))


def ratio(workload: Workload, *entries: Timed) -> float:
    first, second = microseconds(entries, torch.device("cpu"), workload.is_random, 7, 0.02)
    return first / second


def peak_over_result(entry: Timed) -> float:
    """The most resident memory that a call adds, over the bytes of its result."""

    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    with entry.scope():
        torch.manual_seed(0)
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
        before = kilobytes("VmRSS")
        [result] = entry.function(entry.inputs[0])
        return 1024 * (kilobytes("VmHWM") - before) / result.nbytes


options = parser_for(__doc__).parse_args()
workloads = begin(options)
# glibc would return some sizes of result to the system after each call, and keep others.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**30), ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
print(
    "| work | two threads' speed on 32 images | time for 10x the pixels | time for 10x the batch "
    "| peak memory over the result, 4 images | the same, 40 |\n|---|--:|--:|--:|--:|--:|"
)
for workload in workloads:
    small, large = timed(workload, 4, 375, 500), timed(workload, 40, 375, 500)
    cells = [
        ratio(workload, timed(workload, 32, 375, 500), timed(workload, 32, 375, 500, threads=2)),
        10 * ratio(workload, timed(workload, 1, 1186, 1581), timed(workload, 1, 375, 500, calls=10)),
        10 * ratio(workload, large, timed(workload, 4, 375, 500, calls=10)),
        peak_over_result(small),
        peak_over_result(large),
    ]
    print(f"| {workload.name} | {' | '.join(f'{cell:.1f}' for cell in cells)} |", flush=True)
