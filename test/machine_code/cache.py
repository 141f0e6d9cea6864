"""Keeps what is slow to make in the build folder, under a hash of what it is made from."""

import fcntl
import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build" / "machine-code"


def cached(label: str, inputs: list[bytes], make: Callable[[Path], object]) -> Path:
    """Returns a folder that `make` has filled, in this process or another."""
    folder = FOLDER / f"{label}-{hashlib.sha256(b''.join(inputs)).hexdigest()[:20]}"
    if not folder.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with open(FOLDER / f"{label}.lock", "w") as lock, tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                (unfinished := Path(scratch) / label).mkdir()
                make(unfinished)
                unfinished.rename(folder)
    return folder
