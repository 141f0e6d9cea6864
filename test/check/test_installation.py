"""The check command, and the CPU kernels that this processor would not choose."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torchvision.transforms import v2

from torch_tvcuda import check, functional


def test_check_passes():
    report = subprocess.run([sys.executable, "-m", "torch_tvcuda", "check"], capture_output=True, text=True)
    assert report.returncode == 0, report.stdout + report.stderr
    assert "All results match" in report.stdout


@pytest.mark.parametrize(
    ("pretence", "message"),
    [
        ("torch.__version__ = '2.99.0'", "was built for torch"),
        ("torch.ops.load_library = lambda path: open(path + '.missing')", "another build of torch"),
    ],
)
def test_another_torch_is_met_with_the_command_that_fixes_it(pretence, message):
    report = subprocess.run(
        [sys.executable, "-c", f"import torch, torchvision; {pretence}; import torch_tvcuda"],
        capture_output=True,
        text=True,
    )
    assert message in report.stderr and f"{sys.executable} -m pip install --no-build-isolation" in report.stderr


def test_check_fails_on_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(functional, "vertical_flip", functional.horizontal_flip)
    assert not check.check()
    assert "vertical_flip(), torch.uint8, planar: differs" in capsys.readouterr().out


def test_check_fails_if_torchvision_did_the_work(monkeypatch, capsys):
    monkeypatch.setattr(functional, "vertical_flip", v2.functional.vertical_flip)
    assert not check.check()
    assert "vertical_flip(), torch.uint8, planar: no kernel of ours ran" in capsys.readouterr().out


# torchvision's convolution must be narrowed too, or it would fuse where such a processor cannot.
ONEDNN_NAMES = {"avx2": "AVX2", "default": "SSE41"}
NARROWER = {"AVX512": ["avx2", "default"], "AVX2": ["default"]}.get(torch.backends.cpu.get_cpu_capability(), [])


@pytest.mark.parametrize("capability", NARROWER)
def test_narrower_instruction_sets(capability):
    tests = [
        "operations/test_parity.py",
        "operations/test_right_values.py",
        "test_compose.py",
        "engine/test_operators.py",
        "operations/test_borders.py",
        "operations/test_remap.py",
        "operations/test_statistics.py",
        "csrc/test_exact_resize.py",
        "routing/test_v1.py",
        "csrc/test_decoder.py",
        "drivers/test_per_sample.py",
        "-k",
        "not opcheck and not compile",
    ]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--backend=cpu", *tests],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "ATEN_CPU_CAPABILITY": capability, "ONEDNN_MAX_CPU_ISA": ONEDNN_NAMES[capability]},
        check=True,
    )
