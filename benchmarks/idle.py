"""Leaves the pixels out of a call, so that only the host's time remains."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._ops import OpOverload
from torch.utils import cpp_extension

from torch_tvcuda.engine import families

ROOT = Path(__file__).parents[1]
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h


def without_pixels() -> Callable[[], Any]:
    """A scope in which operators check their arguments and build their tables, but launch nothing."""
    build = ROOT / "build" / f"idle-{torch.__version__}"
    build.mkdir(parents=True, exist_ok=True)
    cpp_extension.load(
        "tvcuda_idle",
        [str(ROOT / "benchmarks/idle_backend.cpp")],
        ["-std=c++20", "-O3"],
        extra_include_paths=[str(ROOT / "torch_tvcuda/csrc")],
        build_directory=str(build),
        is_python_module=False,
    )
    # Mapping fresh pages for each result is a cost of the pixels, which a GPU's allocator does not have.
    for option, value in ((M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1)):
        ctypes.CDLL(None).mallopt(option, value)
    # Drawing boxes is the host's own work.
    names = [name for name, each in vars(families).items() if isinstance(each, OpOverload) and name != "draw_boxes"]
    return functools.partial(
        mock.patch.multiple, families, **{name: getattr(torch.ops.tvcuda_idle, name).default for name in names}
    )
