"""Transparency: a random program sees under enable() what it sees without.

TVCUDA_PROGRAMS=50000 is the long mode.
"""

import os
import subprocess
import sys

import pytest
import torch
from programs import largest_difference, program_for, run_of

import torch_tvcuda

PROGRAMS, PARTS = int(os.environ.get("TVCUDA_PROGRAMS", 3000)), 10
# torchvision raises these where we give the result, as the reference lists.
MENDED = ("single memory location",)
pytestmark = pytest.mark.filterwarnings("ignore")


def order_of(strides):
    return sorted(range(len(strides)), key=strides.__getitem__)


def assert_same_run(ours, theirs, program):
    if "error" in theirs.seen or "error" in ours.seen:
        assert ours.seen.get("error") is theirs.seen.get("error"), (
            ours.seen.get("message"),
            theirs.seen.get("message"),
        )
        return
    for what, wanted in theirs.seen.items():
        assert what == "strides" or ours.seen[what] == wanted, what
    for tensor, strides, wanted in zip(theirs.tensors, ours.seen["strides"], theirs.seen["strides"]):
        # Where torchvision returns a crop of a result of its own, or repeats a plane, ours is dense.
        is_dense = torch._debug_has_internal_overlap(tensor) == 0
        follows = strides == wanted if is_dense else 0 in wanted or order_of(strides) == order_of(wanted)
        is_planar = order_of(strides) == order_of(range(len(strides)))[::-1]
        assert follows or (is_planar and program.repeats_a_plane_of_a_lone_image())
    for actual, wanted in zip(ours.tensors, theirs.tensors):
        if (allowed := program.tolerance(wanted.dtype)) is not None:
            assert largest_difference(actual, wanted) <= allowed


@pytest.mark.parametrize("part", range(PARTS))
def test_eager(part, cpu):
    launched = 0
    for seed in range(part, PROGRAMS, PARTS):
        program = program_for(seed)
        wanted = run_of(program.whole(), program)
        if any(fault in wanted.seen.get("message", "") for fault in MENDED):
            continue
        with cpu.launches() as called:
            fused = run_of(program.whole(), program, torch_tvcuda.enable)
        unfused = run_of(program.step_by_step(), program, torch_tvcuda.enable)
        launched += bool(called)
        try:
            assert_same_run(fused, wanted, program)
            assert_same_run(unfused, wanted, program)
            assert all(largest_difference(*pair) == 0 for pair in zip(fused.tensors, unfused.tensors))
        except AssertionError as error:
            raise AssertionError(str(program)) from error
    assert launched > 0.6 * PROGRAMS / PARTS


@pytest.mark.parametrize("how", ["compile", "export", "onnx"])
def test_traced_in_a_fresh_process(how):
    """A tracer's first call differs from its later ones."""
    if how == "onnx":
        pytest.importorskip("onnxscript")
    report = subprocess.run(
        [sys.executable, "traced_programs.py", how, str(PROGRAMS // 250)],
        cwd=os.path.dirname(os.path.dirname(__file__)),
        capture_output=True,
        text=True,
    )
    assert report.returncode == 0, report.stderr[-4000:]
