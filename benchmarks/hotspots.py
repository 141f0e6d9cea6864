"""Says where a call's time goes, from a short recording by Linux's perf."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable

_PARTS = {"_kernels_torch": "our kernels", "python": "Python", "libc.so": "libc", "kernel.kallsyms": "the system"}


def hotspots(call: Callable[[], object]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        record = ["perf", "record", "-q", "-N", "-o", f"{folder}/data", "-p", str(os.getpid()), "--", "sleep", "0.4"]
        with subprocess.Popen(record) as recorder:
            while recorder.poll() is None:
                call()
        report = subprocess.check_output(
            ["perf", "report", "-q", "-i", f"{folder}/data", "--sort", "dso,sym"], text=True
        )
    shares, symbols = Counter[str](), list[str]()
    for share, library, symbol in re.findall(r"([\d.]+)% +(\S+) +\[.\] (.*)", report):
        if "gomp" not in library:  # where idle threads spin
            part = next((part for mark, part in _PARTS.items() if mark in library.replace("torch_python", "")), "torch")
            shares[part] += round(100 * float(share))
            symbols.append(symbol)
    parts = [
        f"{part} {count / shares.total():.0%}" for part, count in shares.most_common() if count > shares.total() / 20
    ]
    hottest = re.sub(r"\(anonymous namespace\)::|tvcuda::cpu::|at::native::|^void |^auto ", "", symbols[0])
    return f"{', '.join(parts)}; most in `{re.split(r'[<( ]', hottest)[0]}`"
