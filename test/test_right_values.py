"""Inputs on which torchvision, or another image library, is wrong. We give the right value."""

import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda import functional
from torch_tvcuda.check.cases import noise


@pytest.fixture(params=["functional", "enabled"])
def api(request, backend):
    if request.param == "enabled":
        torch_tvcuda.enable()
    return functional if request.param == "functional" else stock


@pytest.fixture
def row(backend):
    return lambda values, dtype=torch.uint8: backend.put(torch.tensor([[values]], dtype=dtype))


def values(tensor):
    return tensor.flatten().tolist()


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_one_in_half_precision_scales_to_255(half, api, row):
    assert values(api.to_dtype(row([0, 0.25, 1], half), torch.uint8, scale=True)) == [0, 63, 255]


@pytest.mark.parametrize(("top", "left"), [(-5, 0), (0, -5), (9, 9), (-(10**12), 10**12)])
def test_crop_wholly_outside_is_zeros_of_the_size_asked(top, left, api, backend):
    result = api.crop(backend.put(torch.ones(1, 6, 6)), top, left, 3, 2)
    assert torch.equal(result.cpu(), torch.zeros(1, 3, 2))


def test_resized_crop_of_a_mask_honours_nearest_exact(api, row):
    mask = tv_tensors.Mask(row([1, 2, 3, 4, 5, 6]))
    assert values(api.resized_crop(mask, 0, 0, 1, 6, [1, 2], InterpolationMode.NEAREST_EXACT)) == [2, 5]


def test_antialiased_resize_to_width_one(api, row):
    column = row([0, 10, 20, 30], torch.float32).mT
    assert values(api.resize(column, [2, 1])) == pytest.approx([50 / 7, 160 / 7])


def test_planar_resize_to_one_pixel(api, backend):
    images = torch.tensor([10, 20, 30], dtype=torch.uint8).view(3, 1, 1).repeat(1, 5, 7)
    assert values(api.resize(backend.put(images), [1, 1])) == [10, 20, 30]


def test_in_place_on_zero_strides_is_out_of_place(api, row):
    grey = row([1.0, 3.0], torch.float32).expand(3, 1, 2)
    assert values(api.normalize(grey, [1.0, 2.0, 3.0], [1.0, 1.0, 1.0], inplace=True)) == [0, 2, -1, 1, -2, 0]


def test_huge_reduction(api, backend):
    assert values(api.resize(backend.put(torch.full((1, 2000, 2000), 0.25)), [2, 2])) == pytest.approx(
        [0.25] * 4, abs=1e-6
    )


def test_nearest_past_four_times(api, row):
    assert values(api.resize(row(list(range(24))), [1, 4], InterpolationMode.NEAREST)) == [0, 6, 12, 18]


def test_batch_past_65535(hardware):
    images = hardware.put(torch.tensor([1, 2, 3], dtype=torch.uint8).repeat(70_000, 1, 1, 1))
    with hardware.must_launch(1):
        assert values(functional.pad(images, [1, 0], padding_mode="reflect")[-1]) == [2, 1, 2, 3, 2]


def test_offsets_past_32_bits(backend):
    memory = torch.empty(2**31 + 8 + 60, dtype=torch.uint8, device=backend.device)
    dense = backend.put(noise((2, 3, 4, 5), torch.uint8))
    sparse = memory.as_strided(dense.shape, (2**31 + 8, 20, 5, 1)).copy_(dense)
    with backend.must_launch(4):
        assert torch.equal(functional.resize(sparse, [7, 3]), functional.resize(dense, [7, 3]))
        assert torch.equal(functional.horizontal_flip(sparse), functional.horizontal_flip(dense))
