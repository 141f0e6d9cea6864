"""Measures each function's largest difference from torchvision, for docs/reference.md. Prints Markdown."""

import contextlib
import sys
import warnings
from pathlib import Path

from torch_tvcuda import functional
from torch_tvcuda.check.cases import CASES, noise
from torch_tvcuda.check.reference import PROMISES, Promise, difference, expected
from torch_tvcuda.engine.constants import DTYPES

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import emulator

warnings.simplefilter("ignore", DeprecationWarning)
print("| Function | Promise | uint8 | float16 | bfloat16 | float32 |\n|---|---|--:|--:|--:|--:|")
for name in sorted({case.name for case in CASES}):
    cells = []
    for dtype in DTYPES:
        largest = []
        for emulated in (False, True):
            with emulator.emulated() if emulated else contextlib.nullcontext():
                found = [
                    difference(case.run(functional, images), expected(case, images, emulated))
                    for case in CASES
                    if case.name == name and dtype in case.dtypes
                    for images in [noise((case.channels, 120, 160), dtype)]
                ]
            largest += [f"{max(found):.1g}".replace("e-0", "e-")] if found else []
        cells.append(" / ".join(dict.fromkeys(largest)) or "n/a")
    print(f"| `{name}` | {PROMISES.get(name, Promise())} | {' | '.join(cells)} |")
