"""Times callables side by side."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch

ROUNDS = 9
ROUND_SECONDS = 0.02


class Timed(NamedTuple):
    function: Callable[[Any], Any]
    inputs: Sequence[Any]  # used in rotation
    scope: Callable[[], AbstractContextManager[Any]] = nullcontext


def microseconds(
    entries: Sequence[Timed], device: torch.device, same_draws: bool = True, rounds: int = ROUNDS
) -> list[float]:
    """The median time of one call, for each entry.

    The entries take turns, so that a slow spell of the machine falls on all of them. Each round has its
    own seed. With `same_draws` all make equally many calls, so that random pipelines do equal work.
    """
    calls, slowest = [], 0.0
    for entry in entries:
        _seconds(entry, len(entry.inputs), device)
        seconds = _seconds(entry, 2, device)
        calls.append(max(round(ROUND_SECONDS / seconds), 1))
        slowest = max(slowest, seconds)
    if same_draws:
        calls = [max(min(calls), 8 if slowest < ROUND_SECONDS else 1)] * len(calls)
    results = []
    for seed in range(rounds):
        times = []
        for entry, count in zip(entries, calls):
            times.append(_seconds(entry, count, device, seed))
        results.append(times)
    return [statistics.median(times) * 1e6 for times in zip(*results)]


def _seconds(entry: Timed, calls: int, device: torch.device, seed: int = 0) -> float:
    function, inputs = entry.function, entry.inputs

    def run(count: int = calls) -> None:
        for call in range(count):
            function(inputs[call % len(inputs)])

    with entry.scope():
        run((calls + 6) // 8)  # the entry before has cooled the caches, and a scope may reset Python's own
        torch.default_generator.manual_seed(seed)
        random.seed(seed)  # which timm draws from
        if device.type == "cpu":
            began = time.perf_counter()
            run()
            return (time.perf_counter() - began) / calls
        with torch.cuda.device(device):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            run()
            end.record()
            end.synchronize()
    return start.elapsed_time(end) / 1e3 / calls
