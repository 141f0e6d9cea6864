"""What setup.py asks the compiler for, and what it says when it cannot build."""

import importlib
import os
import runpy
from pathlib import Path
from unittest import mock

import pytest
import torch

SETUP = Path(__file__).parents[1] / "setup.py"
CODES = {"12.6": "50 60 70 72 75 80 86 87 89 90", "13.0": "75 80 86 87 88 89 90 100 110 103 120 121"}


@pytest.fixture
def build(monkeypatch, tmp_path):
    """Runs setup.py on a pretended machine, and gives the cards that it builds for."""

    def run(nvcc="13.0", cuda="13.0", cards=(), system="linux", machine="x86_64", **variables):
        (tmp_path / "bin").mkdir()
        codes = " ".join(f"sm_{code}" for code in CODES.get(nvcc, "").split())
        answers = f"echo Cuda compilation tools, release {nvcc}, {codes}; echo '#$ _HERE_={tmp_path}/bin' >&2"
        (tmp_path / "bin/nvcc").write_text(f"#!/bin/sh\n{answers if nvcc else 'echo no host compiler >&2; exit 1'}\n")
        (tmp_path / "bin/nvcc").chmod(0o755)
        importlib.import_module("torch.utils.cpp_extension")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr("platform.machine", lambda: machine)
        with (
            mock.patch.dict(os.environ, {"CUDA_HOME": str(tmp_path), **variables}, clear=True),
            mock.patch.multiple(
                torch.cuda,
                is_available=lambda: bool(cards),
                device_count=lambda: len(cards),
                get_device_capability=cards.__getitem__,
            ),
            mock.patch("torch.utils.cpp_extension.CUDAExtension"),
            mock.patch("setuptools.setup"),
            mock.patch("sys.platform", system),
        ):
            runpy.run_path(str(SETUP), run_name="__main__")
            return os.environ.get("TORCH_CUDA_ARCH_LIST")

    return run


@pytest.mark.parametrize(
    ("machine", "targets"),
    [
        ({}, "7.5;8.0;9.0;10.0;12.0+PTX"),
        ({"nvcc": "12.6", "cuda": "12.8"}, "7.5;8.0;9.0+PTX"),
        ({"machine": "aarch64"}, "7.5;8.0;8.7;9.0;10.0;11.0;12.0+PTX"),
        ({"cards": [(7, 5)]}, "7.5+PTX"),
        ({"cards": [(12, 0), (8, 6), (8, 6), (6, 1)]}, "8.6;12.0+PTX"),
        ({"cards": [(12, 0)], "nvcc": "12.6", "cuda": "12.6"}, "9.0+PTX"),
        ({"cards": [(7, 0)]}, "7.5;8.0;9.0;10.0;12.0+PTX"),
        ({"cards": [(7, 5)], "TORCH_CUDA_ARCH_LIST": "9.0"}, "9.0"),
        ({"nvcc": "12.6", "TORCH_TVCUDA_CPU_ONLY": "1"}, None),
    ],
    ids=str,
)
def test_the_cards_built_for(machine, targets, build):
    assert build(**machine) == targets


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ({"nvcc": "12.6"}, "from CUDA 12.6, but torch .* with CUDA 13.0. Set CUDA_HOME to a CUDA 13 .*CPU_ONLY"),
        ({"nvcc": ""}, "(?s)does not work.*no host compiler.*CPU_ONLY"),
        ({"system": "darwin"}, "only on Linux.*darwin.*container"),
        ({"system": "win32"}, "only on Linux.*win32.*WSL"),
    ],
    ids=["another CUDA", "a broken nvcc", "macOS", "Windows"],
)
def test_what_cannot_build_names_the_cause_and_the_way_out(machine, message, build):
    with pytest.raises(SystemExit, match=message):
        build(**machine)


def test_rocm_builds_for_the_cpu_and_is_not_told_to_find_nvcc(build, monkeypatch, capsys):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert build(cuda=None) is None
    assert capsys.readouterr().out == "torch_tvcuda: building the CPU kernels only; there are none for ROCm\n"
