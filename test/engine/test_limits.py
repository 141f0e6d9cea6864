"""What users bring works. Past a limit, refusal is quick; and nothing grows from call to call."""

import os
import resource
import subprocess
import sys

import pytest
import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import noise

ops = torch.ops.tvcuda


@pytest.mark.parametrize("shape", [(3, 4320, 7680), (1, 20_000, 20_000), (200, 64, 64), (1_000_000, 3, 8, 8)], ids=str)
def test_large_inputs(shape, hardware):
    images = torch.full(shape, 100, dtype=torch.uint8, device=hardware.device)
    images[..., : shape[-2] // 2, :] = 20
    with hardware.must_launch(2):
        result = Compose([v2.RandomVerticalFlip(1), v2.Resize((8, 4)), v2.GaussianBlur(1)])(images)
    assert result[..., 0, :].eq(100).all() and result[..., -1, :].eq(20).all()


def test_a_result_past_2_to_the_31_elements(hardware):
    row = hardware.put(noise((1, 1, 47_000), torch.uint8))
    result = functional.horizontal_flip(row.expand(1, 46_000, -1))
    assert result.numel() > 2**31 and torch.equal(result[0, -1], row.flatten().flip(0))
    assert functional.image_sum(result)[0] == row.sum() * 46_000


def test_a_pipeline_has_no_limit_on_its_length(backend):
    images = backend.put(noise((3, 5, 5), torch.uint8))
    for per_sample in (False, True):
        with backend.must_launch(5):
            assert torch.equal(Compose([v2.RandomInvert(1)] * 301, per_sample=per_sample)(images[None])[0], ~images)


REFUSED = """
import resource, time, pytest, torch, torch_tvcuda
ops, one = torch.ops.tvcuda, torch.ones(1, 1, 1, dtype=torch.uint8)
torch.set_num_threads(1)
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
vast = torch.tensor([0, 1, 0, 0, 0, 1, 0, 0, 0, 2**20, 1, 0, 0, 2**20, 1, 0, 0], dtype=torch.int32)
for message, call in [
    ("sides of 1 to 1048576", lambda: ops.invert(one.expand(1, 1, 2**20 + 1))),
    ("sides of 1 to 1048576", lambda: ops.resize(one, [2**21, 2**21])),
    ("sides of 1 to 1048576", lambda: ops.pad(one, [2**40])),
    ("at most 1024 channels", lambda: ops.invert(one.expand(1025, 1, 1))),
    ("at most 2147483647 images", lambda: ops.invert(one.expand(2**31, 1, 1, 1))),
    ("at most 127", lambda: ops.gaussian_blur(one, [2**20 + 1] * 2)),
    ("must be within 1048576", lambda: torch_tvcuda.functional.copy_make_border(one, 2**30, 0, 0, 0)),
    ("at most 268435456 pixels", lambda: ops.resample(one, vast, None, [1, 1], 5, True, None, 1, torch.uint8, False)),
    ("allocate", lambda: torch_tvcuda.functional.resized_crop(one, 0, 0, 2**20, 2**20, [1, 1])),
    ("allocate", lambda: torch_tvcuda.functional.resize(one, [2**21, 2**21], "nearest")),
]:
    with pytest.raises((ValueError, RuntimeError), match=message):
        call()
# At the limits, tables stay in proportion.
for shape in [(1, 1, 2**20), (1, 2**20, 1)]:
    assert ops.resize(one.expand(shape).float(), [1, 1], "lanczos").item() == pytest.approx(1, abs=1e-2)
    assert ops.resize(one.expand(shape).contiguous(), [2, 2], "bicubic").shape == (1, 2, 2)
assert ops.resized_crop(one, 0, 0, 2**14, 2**14, [2, 2]).shape == (1, 2, 2)
"""


def test_past_a_limit_refusal_takes_under_a_gigabyte_and_twenty_seconds():
    subprocess.run([sys.executable, "-c", REFUSED], check=True, timeout=120)


@pytest.mark.parametrize(
    "call",
    [
        lambda: stock.invert(torch.rand(1025, 2, 2)),
        lambda: stock.resize(torch.rand(1, 1, 2**20 + 1), [1, 7]),
        lambda: stock.gaussian_blur(torch.rand(1, 70, 70), [129, 1], [20.0]),
    ],
)
def test_past_a_limit_enable_hands_the_call_to_torchvision(call, cpu):
    wanted = call()
    torch.manual_seed(0)
    with torch_tvcuda.enable(), cpu.must_launch(0):
        assert torch.equal(call(), wanted)


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer holds on to freed memory")
def test_100_000_calls_on_changing_sizes_leave_memory_flat():
    torch_tvcuda.enable()
    image, steps = noise((3, 150, 150), torch.uint8), [v2.RandomResizedCrop(8), v2.ColorJitter(0.5)]
    pipeline, batched = v2.Compose(steps), Compose(steps, per_sample=True)
    for index in range(25_000):
        if index == 5000:
            before = resident_bytes()
        own = image[:, : 2 + index % 149, : 2 + index // 170]
        stock.resize(own, [4, 1 + index % 7]), stock.adjust_brightness(own, index / 1e4), pipeline(own)
        batched([own] * (1 + index % 3))
    assert resident_bytes() - before < 2 << 20
