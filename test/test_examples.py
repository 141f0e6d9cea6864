"""Every example runs, and does what it says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import PIL.Image
import pytest
import torch
from torchvision.transforms.v2.functional import pil_to_tensor

ROOT = Path(__file__).parents[1]


def run(name, *arguments, launcher=()):
    command = [sys.executable, *launcher, ROOT / "examples" / name, *map(str, arguments)]
    # Ray's workers otherwise have a low priority, and time out while other tests keep the cores busy.
    for_ray = {"RAY_worker_niceness": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | for_ray)


@pytest.fixture
def folder(tmp_path):
    for label, colour in enumerate(["red", "blue"]):
        (tmp_path / colour).mkdir()
        for index in range(8):
            PIL.Image.new("RGB", (70 + index, 90 - label), colour).save(tmp_path / colour / f"{index}.jpg")
    return tmp_path


def test_train_learns_in_every_way(folder):
    result = run("train.py", folder, "--batch", 8, "--epochs", 8)
    rows = re.findall(r"(\w+) +\d+ images a second on \w+, loss ([\d.]+)", result.stdout)
    assert [name for name, _ in rows] == ["torchvision", "enable", "batches"], result.stderr
    assert all(float(loss) < 0.4 for _, loss in rows) and "16/16" in result.stderr


def test_train_names_a_missing_folder(tmp_path):
    assert "cannot read the folder" in run("train.py", tmp_path / "none").stderr


def test_the_gallery_in_the_docs_is_what_the_example_draws(tmp_path):
    assert run("gallery.py", tmp_path / "gallery.png").returncode == 0
    ours, shown = (pil_to_tensor(PIL.Image.open(folder / "gallery.png")) for folder in (tmp_path, ROOT / "docs"))
    assert torch.isclose(ours.float(), shown.float(), atol=3).float().mean() > 0.98  # Pillow's shapes vary a little


def test_every_example_is_run_here():
    source = Path(__file__).read_text()
    assert [path.name for path in (ROOT / "examples").glob("*.py") if f'run("{path.name}"' not in source] == []


def test_demo():
    result = run("demo.py")
    for words in ("2 launches, 0 fallbacks", "1. decode:", "  0 of 150528 values differ", "with enable()"):
        assert result.stdout.count(words) == 2, result.stderr


def test_two_ranks_draw_apart_and_learn_together(folder):
    launcher = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    result = run("ddp.py", folder, "--batch", 4, "--epochs", 8, launcher=launcher)
    rows = sorted(re.findall(r"rank (\d): seed (\d+), loss ([\d.]+), weights (-?[\d.]+)", result.stdout))
    assert [row[0] for row in rows] == ["0", "1"], result.stderr
    assert rows[0][1] != rows[1][1] and rows[0][3] == rows[1][3] and all(float(row[2]) < 0.4 for row in rows)


def test_ray_maps_batches_in_two_processes(folder):
    result = run("ray_data.py", folder, "--batch", 2, "--workers", 2)
    assert "16 images of shape (224, 224, 3) from 2 processes" in result.stdout, result.stderr
    # Half are red and half are blue.
    assert re.search(r"mean colour 0\.(50|49) 0\.00 0\.(50|49)", result.stdout)
