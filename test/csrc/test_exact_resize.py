"""On the CPU, resizes in float32 have torch's own bits. That covers v1's uint8, and half precision."""

import platform
import random

import pytest
import torch
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional as v1
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, FILTERS, noise

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="follows the arithmetic of torch's x86 wheels")


@pytest.fixture(params=[1, 2], ids=["1 thread", "2 threads"])
def threads(request):
    """torch chooses a bilinear kernel by it."""
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("api", [v1, v2.functional], ids=["v1", "v2"])
@pytest.mark.parametrize("seed", range(4))
def test_any_size_filter_and_layout(api, seed, threads, cpu):
    draw = random.Random(seed)
    filters = [each for each in FILTERS if api is not v1 or each.get("interpolation") != Mode.LANCZOS]
    for _ in range(150):
        sides = [draw.randint(2, draw.choice([9, 70, 70, 700])) for _ in range(4)]
        if draw.random() < 0.2:
            axis = draw.randrange(2)
            sides[axis] = sides[axis + 2]
        shape = (*draw.choice([(), (2,)]), draw.choice([1, 3, 3, 3, 4, 9]), *sides[:2])
        dtype = draw.choice([torch.float32, torch.float32, torch.float16, *[torch.uint8] * 2 * (api is v1)])
        images, options = ARRANGEMENTS[draw.choice(list(ARRANGEMENTS))](noise(shape, dtype)), draw.choice(filters)
        wanted = api.resize(images, sides[2:], **options)
        with torch_tvcuda.enable(), cpu.must_launch(int(sides[:2] != sides[2:])):
            assert torch.equal(api.resize(images, sides[2:], **options), wanted), (shape, dtype, sides, options)


@pytest.mark.parametrize("options", FILTERS, ids=str)
def test_crops_and_flips_around_it_change_no_bit(options, threads, cpu):
    flips = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]
    steps = [*flips, v2.RandomResizedCrop((70, 1200), **options), v2.RandomCrop((50, 1111)), *flips]
    for seed in range(12):
        images = ARRANGEMENTS[["planar", "interleaved"][seed % 2]](noise((3, 300, 900), torch.float32))
        torch.manual_seed(seed)
        wanted = v2.Compose(steps)(images)
        torch.manual_seed(seed)
        with cpu.must_launch(1):
            assert torch.equal(torch_tvcuda.Compose(steps)(images), wanted)


def test_a_remembered_plan_follows_the_number_of_threads(cpu):
    images, before = noise((3, 90, 90), torch.float32), torch.get_num_threads()
    for count in (1, 2, 1, before):
        torch.set_num_threads(count)
        wanted = v2.functional.resize(images, [100, 101], antialias=False)
        assert torch.equal(torch_tvcuda.functional.resize(images, [100, 101], antialias=False), wanted)


@pytest.mark.parametrize("fill", [None, [0.5]])
@pytest.mark.parametrize("mode", [Mode.BILINEAR, Mode.BICUBIC])
@pytest.mark.parametrize("api", [v1, v2.functional], ids=["v1", "v2"])
def test_an_elastic_warp_too(api, mode, fill, cpu):
    images, shifts = noise((3, 41, 61), torch.float32), noise((1, 41, 61, 2), torch.float32) / 4 - 0.1
    wanted = api.elastic_transform(images, shifts, mode, fill)
    with torch_tvcuda.enable(), cpu.must_launch(1):
        assert torch.equal(api.elastic_transform(images, shifts, mode, fill), wanted)
