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


@pytest.mark.parametrize(("dtype", "top"), [(torch.uint8, 255), (torch.int16, 32767)])
def test_brightness_by_an_int_saturates(dtype, top, api, row):
    assert values(api.adjust_brightness(row([top - 55, 3], dtype), 2)) == [top, 6]


def test_solarize_below_zero_inverts_everything(api, row):
    assert values(api.solarize(row([0, 128, 255]), -1)) == [255, 127, 0]


def test_autocontrast_reaches_the_top(api, row):
    assert values(api.autocontrast(row([10, 20, 30]))) == [0, 127, 255]
    assert values(api.autocontrast(row([10, 20, 30], torch.int16))) == [0, 16383, 32767]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_scripted_autocontrast_agrees():
    with torch_tvcuda.enable():
        scripted = torch.jit.script(stock.autocontrast_image)
    assert values(scripted(torch.tensor([[[10, 20, 30]]], dtype=torch.uint8))) == [0, 127, 255]


def test_equalize_in_half_precision_keeps_white(api, row):
    assert values(api.equalize(row([0, 1], torch.float16))) == [0, 1]


def test_uint16_scales_to_its_top(api, row):
    assert values(api.to_dtype(row([0, 1], torch.float32), torch.uint16, scale=True)) == [0, 65535]
    assert values(api.to_dtype(row([0, 1], torch.float16), torch.int16, scale=True)) == [0, 32767]
    assert values(api.to_dtype(row([0, 32768, 65535], torch.uint16), torch.float16, scale=True)) == [0, 0.5, 1]
    assert values(api.adjust_gamma(row([0, 65535], torch.uint16), 2.0)) == [0, 65535]


@pytest.mark.parametrize("dtype", [torch.int16, torch.uint16], ids=str)
def test_bicubic_overshoot_saturates_in_resize(dtype, api, row):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    edge = row([low, low, high, high], dtype)
    for result in (
        api.resize(edge, [1, 8], InterpolationMode.BICUBIC),
        api.resized_crop(edge, 0, 0, 1, 4, [1, 8], InterpolationMode.BICUBIC),
    ):
        assert values(result) == sorted(values(result)) and values(result)[1::5] == [low, high]


def test_bicubic_overshoot_saturates_in_elastic(api, backend):
    edge = backend.put(torch.tensor([0] * 4 + [255] * 4, dtype=torch.uint8).repeat(1, 5, 1))
    half_a_pixel = torch.tensor([1 / 8, 0]).expand(1, 5, 8, 2)
    assert values(api.elastic(edge, half_a_pixel, InterpolationMode.BICUBIC)[0, 2, 1:6]) == [0, 0, 128, 255, 255]


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_an_identity_warp_in_half_precision_changes_nothing(half, needs_gradient, api, backend):
    stripes = backend.put((torch.arange(224) % 2).to(half).repeat(1, 200, 1)).requires_grad_(needs_gradient)
    assert torch.equal(api.affine(stripes, 0.0, [0, 0], 1.0, [0.0, 0.0]), stripes)


def test_autocast_changes_nothing(api, backend):
    images = backend.put(noise((3, 40, 300), torch.float32))
    calls = [
        lambda: api.rotate(images, 30.0, InterpolationMode.BILINEAR, expand=True),
        lambda: api.gaussian_blur(images, [3, 3]),
        lambda: api.adjust_sharpness(images, 2.0),
    ]
    for call in calls:
        with torch.autocast(backend.device.type, torch.bfloat16):
            actual = call()
        torch.testing.assert_close(actual, call(), rtol=0, atol=0)


def test_hue_never_divides_by_zero(api, backend):
    assert api.adjust_hue(backend.put(torch.tensor([0, -0.25, -0.5]).view(3, 1, 1)), 0.1).isfinite().all()
    assert values(api.adjust_hue(backend.put(torch.zeros(3, 1, 1, dtype=torch.float16)), 0.1)) == [0, 0, 0]


def test_hue_has_a_gradient(api, backend):
    images = backend.put(noise((3, 4, 4), torch.float32)).requires_grad_()
    result = api.adjust_hue(images, 0.2)
    torch.testing.assert_close(result.detach(), api.adjust_hue(images.detach(), 0.2), rtol=0, atol=1e-6)
    result.sum().backward()
    assert images.grad.isfinite().all() and images.grad.any()


def test_blur_wider_than_the_image(api, row):
    assert values(api.gaussian_blur(row([40] * 5), [13, 3])) == [40] * 5


def test_faults_are_avoided_in_dtypes_without_kernels(api, row):
    assert values(api.crop(row([1] * 6, torch.int64).repeat(1, 6, 1), -5, 0, 3, 2)) == [0] * 6
    assert values(api.crop(tv_tensors.Mask(row([1] * 6, torch.int64).repeat(1, 6, 1)), -5, 0, 3, 2)) == [0] * 6
    column = tv_tensors.Image(row([0, 10, 20, 30], torch.float64).mT)
    assert values(api.resize(column, [2, 1])) == pytest.approx([50 / 7, 160 / 7])
    assert type(api.resize(column, [2, 1])) is tv_tensors.Image


@pytest.mark.parametrize("height", [25, 31, 135, 163])
def test_nearest_exact_at_the_tie_between_two_rows(height, cpu):
    rows, mode = torch.tensor([[[0.0], [1.0]]]), InterpolationMode.NEAREST_EXACT
    with cpu.must_launch(1):
        result = functional.resize(rows, [height, 150], mode)
    assert torch.equal(result, stock.resize(rows, [height, 150], mode))
