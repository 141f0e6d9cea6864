"""What nvcc made of the kernels, read from the built library."""

import functools
import importlib.util
import os
import re
import subprocess
from pathlib import Path

import pytest

from torch_tvcuda import _library

pytestmark = pytest.mark.skipif(not _library.HAS_CUDA, reason="built without nvcc")


@functools.cache
def dump(*options):
    tools = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin"
    environment = {**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.check_output(["cuobjdump", *options, _library.PATH], text=True, env=environment)


@pytest.mark.skipif("TORCH_CUDA_ARCH_LIST" in os.environ, reason="built for chosen cards")
def test_every_kernel_is_built_for_ampere_and_hopper():
    kernels = [set(re.findall(r"Function (\w+):", dump("-res-usage", "-arch", arch))) for arch in ("sm_80", "sm_90")]
    assert kernels[0] and kernels[0] == kernels[1]


def test_no_kernel_spills_or_has_a_stack_frame():
    usage = re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", dump("-res-usage"))
    assert usage
    assert [name for name, stack, local in usage if (stack, local) != ("0", "0")] == []


def test_every_kernel_loads_and_stores_16_bytes():
    kernels = dump("-sass", "-arch", "sm_90").split("Function : ")[1:]
    assert kernels
    lacking = lambda access: {re.search(r"[a-z_]+_kernel", code)[0] for code in kernels if access not in code}  # noqa: E731
    small = "draw_kernel", "embed_kernel", "erase_kernel"  # which move next to nothing
    # A warp of floats gathers single taps, and JPEG's first kernel stores rows of 8x8 blocks.
    assert lacking("LDG.E.128") == {"warp_kernel", *small}
    assert all("LDG.E.128" in code for code in kernels if "warp_kernelIh" in code.split()[0])
    assert lacking("STG.E.128") == {"jpeg_code_kernel", "report_kernel", *small}
