"""The CPU kernels and the decoder, cross-built for Arm and run under qemu, give the bits that they give on x86."""

import collections
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from jpeg_files import write_seeds

ROOT = Path(__file__).parents[2]
CROSS, QEMU = "aarch64-linux-gnu-g++", "qemu-aarch64"
FLAGS = ["-std=c++20", "-w", "-fwrapv", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=off", "-static"]


@pytest.mark.skipif(
    not (shutil.which(CROSS) and shutil.which(QEMU) and platform.machine() == "x86_64")
    or torch.backends.cpu.get_cpu_capability() == "DEFAULT",
    reason="needs x86 with AVX2, and the packages g++-aarch64-linux-gnu and qemu-user",
)
def test_neon_gives_the_results_of_x86(tmp_path):
    write_seeds(tmp_path / "files")

    def results(compiler, *launcher):
        source = f"-I{ROOT}/torch_tvcuda/csrc", ROOT / "test/arm/results.cpp"
        subprocess.run([*compiler, *FLAGS, *source, "-o", tmp_path / "program"], check=True)
        command = [*launcher, tmp_path / "program", *sorted((tmp_path / "files").iterdir())]
        return subprocess.check_output(command, text=True).splitlines()

    # x86 fuses multiplies and adds here as Arm does, and has vectors of the same width.
    wanted, actual = results(["c++", "-O1", "-mfma"]), results([CROSS, "-O1"], QEMU)
    assert [line for line, other in zip(actual, wanted, strict=True) if line != other] == []
    distinct = collections.Counter(family for family, _ in {(line.split()[0], line.split()[2]) for line in wanted})
    assert len(distinct) == 14 and "irregular" not in distinct and min(distinct.values()) > 100
