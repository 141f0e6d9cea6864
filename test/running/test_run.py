"""python -m torch_tvcuda run."""

import re
import subprocess
import sys

import pytest
from jpeg_files import photo

TRAINING = """
import sys
import torch
from torchvision import datasets, transforms
from torchvision.transforms import v2

def own_step(image):
    return image

if __name__ == "__main__":
    steps = [transforms.RandomResizedCrop(32), transforms.ToTensor(), own_step]
    for start in ("fork", "spawn", "forkserver"):
        folder = datasets.ImageFolder("photos", transforms.Compose(steps))
        options = {"num_workers": 1, "multiprocessing_context": start, "persistent_workers": True}
        loader = torch.utils.data.DataLoader(folder, **options)
        print(len(list(loader)))
    v2.functional.resize(torch.ones(3, 9, 9, dtype=torch.float64), [4, 4])
    sys.exit(3)
"""
ECHO = "import sys, beside, torch_tvcuda\nprint(__name__, sys.argv[1:], torch_tvcuda.is_enabled())"


@pytest.fixture
def run(tmp_path):
    def run(*words, launcher=()):
        command = [sys.executable, *launcher, "-m", "torch_tvcuda", "run", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


def test_a_report_counts_every_kind_of_worker(run, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    (tmp_path / "photos/cats").mkdir(parents=True)
    for index in range(5):
        (tmp_path / f"photos/cats/{index}.jpg").write_bytes(photo(progressive=index == 0))
    result = run("--report", "train.py")
    assert result.returncode == 3 and result.stdout.split() == ["5"] * 3, result.stderr
    ours, others = [re.findall(r"([\d.]+) s +(\d+) calls? +(.*)", part) for part in result.stderr.split("Not on our")]
    assert {name: int(calls) for _, calls, name in ours} == {"decoding JPEG": 12, "pillow_resample": 12, "pixel": 3}
    assert {name: int(calls) for _, calls, name in others} == {
        "decoding JPEG, because we decode only baseline JPEG files, in grey or YCbCr": 3,
        "resized_crop, because Pillow is as fast on this PIL image": 3,
        "own_step, because we cannot record it": 15,
        "resize, because images must be uint8, float16, bfloat16 or float32, got torch.float64": 1,
    }
    assert "from 4 processes" in result.stderr and others == sorted(others, key=lambda row: -float(row[0]))


def test_a_script_gets_its_own_arguments_and_folder(run, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/beside.py").touch()
    (tmp_path / "code/echo.py").write_text(ECHO)
    result = run("code/echo.py", "--report", "-m", "--", "-h")
    assert result.stdout == "__main__ ['--report', '-m', '--', '-h'] True\n" and "report" not in result.stderr


def test_a_module_under_torchrun(run, tmp_path):
    (tmp_path / "beside.py").touch()
    (tmp_path / "echo.py").write_text(ECHO)
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    result = run(
        "--report", "-m", "echo", "7", launcher=[*launcher, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    )
    assert result.stdout.count("['7']") == result.stdout.count("True") == 2, result.stderr
    assert result.stderr.count("enable() sped up nothing") == 2 and "of rank 1" in result.stderr


def test_a_missing_script_is_named(run):
    assert "there is no script none.py" in run("none.py").stderr
