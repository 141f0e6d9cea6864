"""What nvcc made of the kernels, read from the built library."""

import os
import re

import pytest
import torch
from machine_code.cubin import tool

from torch_tvcuda import _library

pytestmark = pytest.mark.skipif(not _library.HAS_CUDA, reason="built without nvcc")


def dump(*options):
    return tool("cuobjdump", *options, _library.PATH)


def code_for(card):
    if f".{card}." not in dump("-lelf"):
        pytest.skip(f"built without {card}")
    return dump("-sass", "-arch", card).split("Function : ")[1:]


def families(kernels):
    return {re.search(r"[a-z_]+_kernel", code)[0] for code in kernels}


@pytest.mark.skipif("TORCH_CUDA_ARCH_LIST" in os.environ or torch.cuda.is_available(), reason="built for chosen cards")
def test_every_kernel_is_built_for_every_card():
    first, *others = (
        set(re.findall(r"Function (\w+):", dump("-res-usage", "-arch", card)))
        for card in ("sm_75", "sm_80", "sm_90", "sm_120")
    )
    assert first
    assert all(kernels == first for kernels in others)


def test_no_kernel_spills_or_has_a_stack_frame():
    usage = re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", dump("-res-usage"))
    assert usage
    assert [name for name, stack, local in usage if (stack, local) != ("0", "0")] == []


@pytest.mark.parametrize(("card", "copy"), [("sm_90", "LDGSTS.E.BYPASS.128"), ("sm_75", "LDG.E.128")])
def test_tiles_arrive_and_bytes_leave_in_chunks(card, copy):
    kernels = code_for(card)
    staging = {f"{name}_kernel" for name in ("gather", "resample", "reduce", "blur_bytes", "sharpen", "warp")}
    assert families(code for code in kernels if copy in code and "STG.E.128" in code) >= staging
