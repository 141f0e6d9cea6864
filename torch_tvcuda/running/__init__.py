"""The `run` command: runs a program unedited under enable(), and can report what that changed."""

import os
import runpy
import sys

from ..routing import enable
from .report import report_at_exit


def run(program: str, arguments: list[str], is_module: bool, reports: bool) -> None:
    if reports:
        report_at_exit()
    enable()
    sys.argv[:] = [program, *arguments]
    if is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
            sys.path[0] = os.path.dirname(os.path.realpath(program))  # as Python would
        runpy.run_path(program, run_name="__main__")
