"""How the CPU's time follows threads, pixels and the batch, through enable(). Prints Markdown."""

import contextlib
from collections.abc import Iterator
from functools import partial

import torch
from measure import photograph_like
from run import begin, parser_for

import torch_tvcuda
from torch_tvcuda.check.timing import Timed, microseconds

# Each ratio is the first case's time over the second's. A case is threads, batch, height and width.
RATIOS = {
    "two threads' speed on 32 images": ((1, 32, 375, 500), (2, 32, 375, 500)),
    "time for 10x the pixels": ((1, 1, 1186, 1581), (1, 1, 375, 500)),
    "time for 10x the batch": ((1, 20, 375, 500), (1, 2, 375, 500)),
}


@contextlib.contextmanager
def enabled_on(threads: int) -> Iterator[None]:
    torch.set_num_threads(threads)
    with torch_tvcuda.enable():
        yield


options = parser_for(__doc__).parse_args()
workloads = begin(options)
print(f"| work | {' | '.join(RATIOS)} |\n|---|--:|--:|--:|")
for workload in workloads:
    cells = []
    for cases in RATIOS.values():
        entries = [
            Timed(workload.stock, [photograph_like((count, 3, *size), workload.dtype)], partial(enabled_on, threads))
            for threads, count, *size in cases
        ]
        first, second = microseconds(entries, torch.device("cpu"), workload.is_random, 5, 0.01)
        cells.append(f"{first / second:.1f}")
    print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)
