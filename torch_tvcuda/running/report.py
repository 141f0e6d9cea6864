"""Says at exit what ran on our kernels and what did not, in this process and those that it started."""

import atexit
import os
import shutil
import sys
import tempfile

from ..routing import disable, enable, is_enabled
from ..routing.children import run_in_children
from .probes import count_into
from .tally import Tally, totals

_MOST_ROWS = 20


def report_at_exit() -> None:
    _count_in(folder := tempfile.mkdtemp(prefix="torch_tvcuda-"))
    atexit.register(_print, folder, os.getpid())


def _count_in(folder: str) -> None:
    was_enabled = is_enabled()  # as in a child, whose script has called it on being imported
    disable()
    count_into(Tally(folder))
    run_in_children("report", _count_in, folder)
    if was_enabled:
        enable()


def _print(folder: str, owner: int) -> None:
    if os.getpid() != owner:
        return
    sums, processes = totals(folder)
    shutil.rmtree(folder, ignore_errors=True)
    rank = f" of rank {os.environ['RANK']}" if "RANK" in os.environ else ""
    lines = [f"torch_tvcuda's report{rank}, from {max(processes, 1)} process{'es' * (processes > 1)}"]
    rows = sorted(sums.items(), key=lambda row: -row[1][1])
    for title, is_ours in (("On our kernels", True), ("Not on our kernels", False)):
        own = [(name, reason, calls, time) for (name, reason), (calls, time) in rows if is_ours != bool(reason)]
        lines.append(f"{title}:" if own else f"{title}: nothing{', so enable() sped up nothing' * is_ours}.")
        for name, reason, calls, seconds in own[:_MOST_ROWS]:
            counted = f"{calls:,.0f} call{'s' if calls != 1 else ' '}"
            lines.append(f"{seconds:10.3f} s {counted:>15}  {name}{reason and f', because {reason}'}")
        if rest := own[_MOST_ROWS:]:
            lines.append(f"{sum(row[3] for row in rest):10.3f} s in {len(rest)} more rows")
    sys.stderr.write("\n".join(["", *lines, ""]))
