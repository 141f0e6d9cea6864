"""Times the works of cuda_counts.py on a GPU, beside their floors. Prints Markdown.

Device time is taken while the host is ahead of the GPU, and holds every launch and copy of a call. Call time is that of
calls in a row, so it is the host's where that is longer. The floor is the bytes that the work needs, at the speed of a
large copy on the same card.
"""

import collections
import itertools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from cuda_works import Images, Work, chosen_works, images_for, needed_bytes, parser_for

ROTATED_BYTES = 200 << 20  # of inputs, and of results: several times a GPU's L2
CALLS, ROUNDS = 12, 5
MOST_CYCLES_A_SECOND = 3e9
HEADING = """| work | layout | shape | call | device | floor | device over floor | goal | model over floor |
|---|---|---|--:|--:|--:|--:|--:|--:|"""


def rotating(function: Callable[[Any], Any], images: Images, seed: int) -> Callable[[], None]:
    """Each call has the same draws, but finds neither its input nor its result's memory in the cache."""
    is_list = isinstance(images, list)
    count = min(ROTATED_BYTES // sum(image.nbytes for image in images) + 2, CALLS)
    copies = [[image.clone() for image in images] if is_list else images.clone() for _ in range(count)]  # type: ignore[union-attr]
    inputs, results = itertools.cycle(copies), collections.deque[Any](maxlen=count)

    def call() -> None:
        torch.default_generator.manual_seed(seed)
        results.append(function(next(inputs)))

    return call


def _seconds(call: Callable[[], Any], head_start: float) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(int(head_start * MOST_CYCLES_A_SECOND))
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / CALLS


def call_and_device_us(call: Callable[[], Any], rounds: int = ROUNDS) -> tuple[float, float]:
    _seconds(call, 0)
    began = time.perf_counter()
    in_a_row = statistics.median(_seconds(call, 0) for _ in range(rounds))
    head_start = 1.5 * (time.perf_counter() - began) / rounds
    _seconds(call, head_start)  # which takes more pinned memory, once
    return in_a_row * 1e6, statistics.median(_seconds(call, head_start) for _ in range(rounds)) * 1e6


def copied_bytes_a_us() -> float:
    source = torch.randint(256, (1 << 30,), dtype=torch.uint8, device="cuda")
    return 2 * source.nbytes / call_and_device_us(source.clone)[1]


def measure(work: Work, layout: str, seed: int, exact_sides: bool, bandwidth: float) -> dict[str, Any]:
    images, function = images_for(work, layout, seed, exact_sides, "cuda"), work.function
    call_us, device_us = call_and_device_us(rotating(function, images, seed))
    result = function(images)
    torch.manual_seed(seed)
    return {
        "work": work.name,
        "layout": layout,
        "shape": [len(images)] if work.is_list else [len(images), *images[0].shape],
        "call_us": call_us,
        "device_us": device_us,
        "floor_us": needed_bytes(work, images, result) / bandwidth,
        "goal": work.goal,
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--counts", type=Path, metavar="FILE", help="the rows of cuda_counts.py for the same seed")
    options = parser.parse_args()
    chosen = chosen_works(parser, options)
    if not torch.cuda.is_available():
        parser.exit(1, "This needs a GPU. cuda_counts.py does not.\n")
    counted = json.loads(options.counts.read_text()) if options.counts else []
    modelled = {(row["work"], row["layout"]): f"{row['modelled_us'] / row['floor_us']:.2f}" for row in counted}

    bandwidth, rows = copied_bytes_a_us(), []
    print(f"{torch.cuda.get_device_name()}, which copies at {bandwidth / 1e6:.2f} TB/s; torch {torch.__version__}.")
    print(f"Times are microseconds.\n\n{HEADING}")
    for work, layout in itertools.product(chosen, ["planar", "interleaved"]):
        rows.append(row := measure(work, layout, options.seed, options.exact_sides, bandwidth))
        cells = [work.name, layout, "x".join(map(str, row["shape"]))]
        cells += [f"{row[name]:.1f}" for name in ("call_us", "device_us", "floor_us")]
        cells += [f"{row['device_us'] / row['floor_us']:.2f}", work.goal or "", modelled.get((work.name, layout), "")]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
