"""Every example runs, and does what it says."""

import re
import subprocess
import sys
from pathlib import Path

import PIL.Image
import pytest
import torch
from torchvision.io import decode_image

ROOT = Path(__file__).parents[1]


def run(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.fixture
def folder(tmp_path):
    for label, colour in enumerate(["red", "blue"]):
        (tmp_path / colour).mkdir()
        for index in range(8):
            PIL.Image.new("RGB", (60 + index, 90 - label), colour).save(tmp_path / colour / f"{index}.jpg")
    return tmp_path


def test_train_learns_in_both_ways(folder):
    result = run("train.py", folder, "--batch", 8, "--epochs", 8)
    rows = re.findall(r"(\w+) +\d+ images a second on \w+, loss ([\d.]+)", result.stdout)
    assert [name for name, _ in rows] == ["torchvision", "torch_tvcuda"], result.stderr
    assert all(float(loss) < 0.4 for _, loss in rows) and "16/16" in result.stderr


def test_train_names_a_missing_folder(tmp_path):
    assert "cannot read the folder" in run("train.py", tmp_path / "none").stderr


def test_the_gallery_in_the_docs_is_what_the_example_draws(tmp_path):
    assert run("gallery.py", tmp_path / "gallery.png").returncode == 0
    ours, shown = (decode_image(folder / "gallery.png") for folder in (tmp_path, ROOT / "docs"))
    assert torch.isclose(ours.float(), shown.float(), atol=3).float().mean() > 0.98  # Pillow's shapes vary a little
