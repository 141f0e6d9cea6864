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
    entries: Sequence[Timed],
    device: torch.device,
    same_draws: bool = True,
    rounds: int = ROUNDS,
    round_seconds: float = ROUND_SECONDS,
) -> list[float]:
    """The median time of one call, for each entry.

    The entries take turns, so that a slow spell of the machine falls on all of them. Each round has its
    own order and seed. With `same_draws` all make equally many calls, so that random pipelines do equal work.
    """
    # A call that outlasts all the usual rounds is timed only here, which is noisy but keeps a sweep short.
    first = [_seconds(entry, len(entry.inputs), device) for entry in entries]
    seconds = [min(each, _seconds(entry, 1 + (each < round_seconds), device)) for entry, each in zip(entries, first)]
    once = [each > ROUND_SECONDS * ROUNDS for each in seconds]
    calls = [max(round(round_seconds / each), 1) for each in seconds]
    if same_draws:
        calls = [max(min(calls), 8 if max(seconds) < round_seconds else 1)] * len(calls)
        once, rounds = [False] * len(once), 3 if any(once) else rounds
    results = []
    for seed in range(rounds):
        times = list(seconds)
        for index in random.Random(seed).sample(range(len(entries)), len(entries)):
            if not once[index]:
                times[index] = _seconds(entries[index], calls[index], device, seed)
        results.append(times)
    return [statistics.median(times) * 1e6 for times in zip(*results)]


def _seconds(entry: Timed, calls: int, device: torch.device, seed: int = 0) -> float:
    function, inputs = entry.function, entry.inputs

    def run(count: int = calls) -> None:
        for call in range(count):
            function(inputs[call % len(inputs)])

    with entry.scope():
        run((calls + 1) // 3)  # the entry before has cooled the caches, and a scope may reset Python's own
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
