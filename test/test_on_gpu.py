"""benchmarks/on_gpu.sh and what it runs, under the conditions of a bare GPU machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torchvision.transforms.v2 import functional as stock

from torch_tvcuda.check.cases import Case, noise
from torch_tvcuda.check.reference import expected

ROOT = Path(__file__).parents[1]


class OnCard(torch.Tensor):
    """Says that it is on a GPU, until cpu() is called."""

    is_cuda, is_cpu = True, False

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def pytest_without(packages, *arguments, **variables):
    program = f"import sys, pytest; sys.modules.update(dict.fromkeys({packages})); sys.exit(pytest.main())"
    command = [sys.executable, "-c", program, "-q", "-rs", "-p", "no:cacheprovider", *arguments]
    report = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert report.returncode == 0, report.stdout[-3000:]
    return report.stdout


def test_a_missing_package_skips_only_its_own_file():
    report = pytest_without(["expecttest", "skimage", "ray"], "--collect-only")
    assert "test_parity.py::" in report and "test_stored.py::" not in report


def test_what_needs_a_download_is_skipped_offline(tmp_path):
    pytest.importorskip("test_libraries")
    chosen = "test/routing/test_libraries.py", "--backend=cpu"
    report = pytest_without([], *chosen, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "29 skipped" in report and "needs a download" in report


def test_the_tests_run_in_parallel_and_the_build_is_for_the_cards_present(tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\necho "$@" "list=$TORCH_CUDA_ARCH_LIST"\n')
    python.chmod(0o755)
    variables = os.environ | {"PYTHON": str(python), "TORCH_CUDA_ARCH_LIST": "5.0"}
    subprocess.run([ROOT / "benchmarks/on_gpu.sh", tmp_path, "build", "test"], env=variables, check=True)
    assert (tmp_path / "build.log").read_text() == "setup.py build_ext --inplace list=\n"
    assert " -n auto " in (tmp_path / "test.log").read_text()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
def test_a_resize_that_torch_refuses_on_a_gpu_has_the_cpus_float32_for_reference(dtype, monkeypatch):
    def resize(images, **arguments):
        if images.is_cuda:
            raise RuntimeError("Please reduce the scale factor. Too much shared memory required: 50000 vs 49152")
        return on_cpu(images, **arguments)

    on_cpu, images = stock.resize, noise((3, 90, 80), dtype)
    monkeypatch.setattr(stock, "resize", resize)
    wanted = on_cpu(images.float(), [30, 20])
    actual = expected(Case("resize", {"size": [30, 20]}), images.as_subclass(OnCard), True)
    assert torch.equal(actual, wanted.round().byte() if dtype == torch.uint8 else wanted)


@pytest.mark.parametrize("ours_is_right", [True, False])
def test_the_benchmark_forgives_a_tie_that_torchvision_moves_on_a_gpu(ours_is_right, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import measure
    from workloads import Workload

    def rotate(images, moved=None):
        result = stock.rotate(images.cpu(), 17.0)
        if moved is not None:
            result[0, moved, moved] ^= 128
        return result

    monkeypatch.setattr(measure.peers, "installed", lambda *arguments: [])
    ours = {"functional": lambda images: rotate(images, None if ours_is_right else 5)}
    workload = Workload("rotate nearest", lambda images: rotate(images, 9 if images.is_cuda else None), ours, 1)
    images = noise((3, 20, 20), torch.uint8).as_subclass(OnCard)
    if ours_is_right:
        assert "functional" in measure.measure(workload, images, "planar", False, True).ours
    else:
        with pytest.raises(SystemExit, match="differs from torchvision by 128"):
            measure.measure(workload, images, "planar", False, True)
