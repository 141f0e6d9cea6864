"""On the CPU, uint8 is normalised by multiplying, and must still get the bits of torch's divisions."""

import random

import pytest
import torch
from torchvision.transforms import v2

from torch_tvcuda import Compose
from torch_tvcuda.check.cases import ARRANGEMENTS

# Among these are deviations whose reciprocals leave float32, for which multiplying cannot work.
UNUSUAL = [(0.0, 1.0), (0.0, -3.0), (1.0, 1e-39), (0.5, 3e38), (0.2, 1e-38), (1e30, 7e37), (0.4, float("inf"))]


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("layout", ["planar", "interleaved"])
@pytest.mark.parametrize("channels", [1, 3, 4, 5])
def test_every_level(channels, layout, scale, cpu):
    draw = random.Random(channels)
    levels = torch.arange(256, dtype=torch.uint8).repeat(channels, 3, 1)
    image = ARRANGEMENTS[layout](levels)
    for last in [*UNUSUAL, *[(draw.random(), draw.uniform(0.01, 70)) for _ in range(100)]]:
        mean, std = zip(*[(draw.random(), draw.uniform(0.1, 1)) for _ in range(channels - 1)], last)
        steps = [v2.ToDtype(torch.float32, scale), v2.Normalize(mean, std)]
        with cpu.must_launch(1):
            actual = Compose(steps)(image)
        assert torch.equal(actual.view(torch.int32), v2.Compose(steps)(image).view(torch.int32)), (mean, std)
