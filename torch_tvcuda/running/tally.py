"""Calls and seconds for each kind of work, in files that outlast a worker that is killed."""

import collections
import json
import mmap
import os
import tempfile
import threading
from pathlib import Path

Label = tuple[str, str]  # what ran, and why not on our kernels, or ""

_MOST_LABELS = 1024
_OTHER = "other calls", "they have too many different reasons to list"


class Tally:
    """One process's counts."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._places: dict[Label, int] = {}
        self._lock = threading.Lock()

    def add(self, label: Label, seconds: float) -> None:
        with self._lock:
            if label not in self._places and len(self._places) >= _MOST_LABELS - 1:
                label = _OTHER
            if label not in self._places:
                self._make_place(label)
            self._values[place := self._places[label]] += 1
            self._values[place + 1] += seconds

    def _make_place(self, label: Label) -> None:
        if not self._places:
            descriptor, self._path = tempfile.mkstemp(".counts", dir=self.folder)
            os.ftruncate(descriptor, 16 * _MOST_LABELS)
            self._values = memoryview(mmap.mmap(descriptor, 0)).cast("d")
            os.close(descriptor)
        with open(f"{self._path}.labels", "a") as labels:
            print(json.dumps(label), file=labels)
        self._places[label] = 2 * len(self._places)


def totals(folder: str) -> tuple[dict[Label, list[float]], int]:
    """The calls and seconds of every label, and how many processes had any."""
    sums: dict[Label, list[float]] = collections.defaultdict(lambda: [0, 0])
    paths = list(Path(folder).glob("*.labels"))
    for path in paths:
        values = memoryview(path.with_suffix("").read_bytes()).cast("d")
        for place, line in enumerate(path.read_text().splitlines()):
            total = sums[tuple(json.loads(line))]
            total[0] += values[2 * place]
            total[1] += values[2 * place + 1]
    return sums, len(paths)
