"""What nvcc made of the kernels, read from the built library."""

import os
import re

import pytest
import torch
from machine_code.cubin import tool

from torch_tvcuda.engine import library

pytestmark = pytest.mark.skipif(not library.HAS_CUDA, reason="built without nvcc")
CARDS = ["sm_75", "sm_80", "sm_90", "sm_120"]


def dump(*options):
    return tool("cuobjdump", *options, library.PATH)


def dump_for(card, option):
    if f".{card}." not in dump("-lelf"):
        pytest.skip(f"built without {card}")
    return dump(option, "-arch", card)


@pytest.mark.skipif("TORCH_CUDA_ARCH_LIST" in os.environ or torch.cuda.is_available(), reason="built for chosen cards")
def test_every_kernel_is_built_for_every_card():
    first, *others = (set(re.findall(r"Function (\w+):", dump("-res-usage", "-arch", card))) for card in CARDS)
    assert first
    assert all(kernels == first for kernels in others)


@pytest.mark.parametrize("card", CARDS)
def test_no_kernel_spills_or_has_a_stack_frame(card):
    usage = re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", dump_for(card, "-res-usage"))
    assert usage
    assert [name for name, stack, local in usage if (stack, local) != ("0", "0")] == []


@pytest.mark.parametrize(("card", "copy"), [("sm_90", "LDGSTS.E.BYPASS.128"), ("sm_75", "LDG.E.128")])
def test_tiles_arrive_and_bytes_leave_in_chunks(card, copy):
    kernels = dump_for(card, "-sass").split("Function : ")[1:]
    staging = {f"{name}_kernel" for name in ("gather", "resample", "reduce", "blur_bytes", "sharpen", "warp")}
    assert {
        re.search(r"[a-z_]+_kernel", code)[0] for code in kernels if copy in code and "STG.E.128" in code
    } >= staging
