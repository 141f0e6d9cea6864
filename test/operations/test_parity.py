"""Every functional against torchvision, on every backend."""

import itertools
import random

import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as stock

from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import ALL, ARRANGEMENTS, CASES, FILTERS, Case, noise
from torch_tvcuda.check.reference import expected, mismatch

ONE_OF_EACH = list({case.name: case for case in reversed(CASES)}.values())
OF_ANY_CHANNELS = ["adjust_gamma", "equalize", "gaussian_blur", "gaussian_noise", "invert", "posterize", "solarize"]
OF_GREY = ["adjust_brightness", "adjust_contrast", "adjust_sharpness", "autocontrast", "jpeg", "rgb_to_grayscale"]


def assert_matches(case, images, backend):
    given = backend.put(images)
    before = given.clone()
    with backend.must_launch():
        actual = case.run(functional, given)
    assert torch.equal(given, before), "the input changed"
    wanted = expected(case, given, backend.is_gpu)
    problem = mismatch(case, images, actual, wanted, backend.is_gpu)
    assert problem is None, f"{case} on {images.dtype} {tuple(images.shape)}, strides {images.stride()}: {problem}"
    return actual, wanted


@pytest.mark.parametrize("case", CASES, ids=str)
def test_dtypes_and_layouts(case, backend):
    for dtype in case.dtypes:
        for layout in ARRANGEMENTS.values():
            assert_matches(case, layout(noise((case.channels, 19, 131), dtype)), backend)


@pytest.mark.parametrize("case", ONE_OF_EACH, ids=str)
def test_leading_dimensions(case, backend):
    images = noise((2, 3, 2, case.channels, 13, 14), case.dtypes[0])
    for view in (images, images.transpose(0, 1), images[:, ::2, :1], images[0, 0, :1].expand(2, -1, -1, -1)):
        assert_matches(case, view, backend)


@pytest.mark.parametrize("channels", [1, 2, 4, 5, 70])
@pytest.mark.parametrize("layout", ["planar", "interleaved", "cropped interleaved"])
def test_any_channel_count(channels, layout, backend):
    values = [0.1 + channel / 7 for channel in range(channels)]
    for dtype in (torch.uint8, torch.float32):
        images = ARRANGEMENTS[layout](noise((2, channels, 13, 37), dtype))
        assert_matches(Case("resize", {"size": [9, 50]}), images, backend)
        assert_matches(Case("horizontal_flip", {}), images, backend)
        assert_matches(Case("pad", {"padding": [2], "fill": values}), images, backend)
        if channels < 70:
            assert_matches(
                Case("rotate", {"angle": 9, "interpolation": InterpolationMode.BILINEAR, "fill": values}),
                images,
                backend,
            )
            assert_matches(
                Case("permute_channels", {"permutation": [(3 * c + 1) % channels for c in range(channels)]}),
                images,
                backend,
            )
            for case in ONE_OF_EACH:
                if case.name in (OF_ANY_CHANNELS + OF_GREY * (channels == 1)) and dtype in case.dtypes:
                    assert_matches(case, images, backend)
    assert_matches(Case("normalize", {"mean": values, "std": values[::-1]}), images, backend)


@pytest.mark.parametrize("options", FILTERS, ids=lambda options: str(Case("resize", options)))
def test_resize_at_random_sizes(options, backend):
    draw = random.Random(1)
    for seed in range(25 if backend.name == "emulated" else 300):
        # torchvision's own antialiased float resize to width 1 is wrong, so widths start at 2.
        height, width, new_height, new_width = (round(low * 90 ** draw.random()) for low in (1, 2, 1, 2))
        width *= draw.choice([1, 1, 9])
        images = draw.choice(list(ARRANGEMENTS.values()))(
            noise((draw.choice([1, 3, 4]), height, width), draw.choice(ALL + ALL[:1] * 2), seed)
        )
        if (height, width) != (new_height, new_width):
            assert_matches(Case("resize", {"size": [new_height, new_width], **options}), images, backend)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((3, 375, 500), [256, 341]), ((3, 9, 9000), [5, 4500]), ((1, 2100, 1100), [3, 2]), ((3, 2, 3), [70, 1500])],
)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
def test_resize_past_one_tile(shape, size, dtype, backend):
    for layout in ("planar", "interleaved"):
        case = Case("resize", {"size": size, "interpolation": InterpolationMode.BICUBIC})
        assert_matches(case, ARRANGEMENTS[layout](noise(shape, dtype)), backend)


@pytest.mark.parametrize("case", [case for case in ONE_OF_EACH if "resize" not in case.name], ids=str)
def test_awkward_sizes(case, backend):
    draw = random.Random(case.name)
    sizes = [(draw.randint(12, 70), draw.randint(12, 300)) for _ in range(3 if backend.name == "emulated" else 40)]
    for seed, size in enumerate([*sizes, (12, 5500), (530, 129)]):
        dtype = torch.uint8 if seed >= len(sizes) and torch.uint8 in case.dtypes else draw.choice(case.dtypes)
        layout = draw.choice(list(ARRANGEMENTS.values())[:4])
        assert_matches(case, layout(noise((case.channels, *size), dtype, seed)), backend)


@pytest.mark.parametrize(
    "name", ["jpeg", "rotate", "elastic", "adjust_contrast", "autocontrast", "equalize", "adjust_hue"]
)
def test_tiny_images(name, backend):
    [case] = [case for case in ONE_OF_EACH if case.name == name]
    for size in [(1, 1), (1, 7), (7, 1), (2, 2), (3, 4), (4, 5), (6, 3), (16, 16), (17, 33), (18, 18)]:
        for layout in ("planar", "interleaved"):
            assert_matches(case, ARRANGEMENTS[layout](noise((3, *size), torch.uint8)), backend)


@pytest.mark.parametrize("name", ["adjust_contrast", "autocontrast", "equalize"])
def test_statistics_are_each_images_own(name, backend):
    [case] = [case for case in ONE_OF_EACH if case.name == name]
    for dtype, size in itertools.product((torch.uint8, torch.float32), ((40, 50), (270, 260))):
        images = noise((3, 3, *size), torch.float32) * torch.tensor([0.0, 0.3, 0.6]).view(3, 1, 1, 1) + 0.2
        images[1, 2] *= 0.5
        assert_matches(case, stock.to_dtype(images, dtype, scale=True), backend)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.name in ("adjust_hue", "adjust_saturation", "rgb_to_grayscale")], ids=str
)
def test_a_million_colours(case, hardware):
    colours = torch.arange(0, 2**24, 13)[: 1100 * 1100].view(1100, 1100)
    assert_matches(case, torch.stack([colours >> 16, colours >> 8, colours]).to(torch.uint8), hardware)


def test_blur_rarely_differs_at_all(backend):
    actual, wanted = assert_matches(
        Case("gaussian_blur", {"kernel_size": [23, 23], "sigma": [1.7]}), noise((3, 200, 300), torch.uint8), backend
    )
    assert (actual.cpu() != wanted).float().mean() <= 0.001


def test_the_widest_blur(backend):
    images = noise((3, 70, 300), torch.float32)
    assert_matches(Case("gaussian_blur", {"kernel_size": [127, 5]}), images, backend)
    assert_matches(Case("gaussian_blur", {"kernel_size": [301, 3], "sigma": [4.0]}), images, backend)


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in ONE_OF_EACH
        if torch.float32 in case.dtypes and case.name not in ("equalize", "to_dtype", "adjust_hue")
    ],
    ids=str,
)
def test_nan_goes_where_it_does_in_torchvision(case, backend):
    images = noise((case.channels, 20, 30), torch.float32)
    images[0, 7, 9] = torch.nan
    with backend.must_launch():
        actual = case.run(functional, backend.put(images))
    assert torch.equal(actual.isnan().cpu(), case.run(stock, images).isnan())


@pytest.mark.parametrize("gamma", [0.0, 0.5, 1.0, 2.0, 3.0, 2.25, 300.0])
def test_gamma_outside_the_unit_range(gamma, backend):
    images = torch.tensor([[[0.0, 1e-42, 1e-20, 1.0, 1.5, 1e9, -0.5, -3.0, torch.inf, torch.nan]]])
    with backend.must_launch():
        actual = functional.adjust_gamma(backend.put(images), gamma)
    torch.testing.assert_close(actual.cpu(), stock.adjust_gamma(images, gamma), rtol=4e-7, atol=1e-44, equal_nan=True)


@pytest.mark.parametrize("gamma", [0.01, 1 / 2.2, 0.8, 2.2, 7.3, 63.0])
def test_gamma_is_accurate_at_every_magnitude(gamma, hardware):
    images = torch.cat([torch.rand(1, 1, 100_000), 2 ** ((torch.rand(1, 1, 100_000) - 0.5) * 250 / max(gamma, 1))], 1)
    with hardware.must_launch():
        actual = functional.adjust_gamma(hardware.put(images), gamma).cpu()
    exact = images.double() ** torch.tensor(gamma).item()
    torch.testing.assert_close(actual.double(), exact, rtol=4e-7, atol=1e-44)
    images[..., ::2] = -1
    assert torch.equal(functional.adjust_gamma(hardware.put(images), gamma).cpu()[..., 1::2], actual[..., 1::2])


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 9, 20, 70])
@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_large_reductions(channels, layout, cpu):
    for width, mode in itertools.product([90, 127, 200, 333, 700, 3000], ["bilinear", "bicubic"]):
        images = ARRANGEMENTS[layout](noise((channels, 9, width), torch.uint8))
        actual, _ = assert_matches(
            Case("resize", {"size": [5, 29], "interpolation": InterpolationMode(mode)}), images, cpu
        )
        flipped = Compose([v2.Resize((5, 29), InterpolationMode(mode)), v2.RandomHorizontalFlip(1)])
        assert torch.equal(flipped(images), actual.flip(-1))


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("scale", [0.15, 0.7, 1.0, 4.0])
def test_warps_at_any_scale(mode, scale, backend):
    for layout, angle in itertools.product(["planar", "interleaved", "cropped"], [2.3, 44.3, 101.7]):
        options = {"angle": angle, "translate": [3.1, -2.2], "scale": scale, "shear": [0.0, 0.0]}
        case = Case("affine", {**options, "interpolation": InterpolationMode(mode)})
        assert_matches(case, ARRANGEMENTS[layout](noise((3, 70, 150), torch.uint8)), backend)


def test_copies_past_one_strip(backend):
    for layout in ("planar", "interleaved"):
        images = ARRANGEMENTS[layout](noise((3, 3, 12_001), torch.uint8))
        assert_matches(Case("horizontal_flip", {}), images, backend)
        assert_matches(Case("pad", {"padding": [7000, 1], "padding_mode": "reflect"}), images, backend)
        assert_matches(Case("to_dtype", {"dtype": torch.float16, "scale": True}), images, backend)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_every_half_value_converts_exactly(half, backend):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(half).reshape(1, 256, 256)
    wide = values.float()
    ties = (wide + wide.roll(1)) / 2
    for images, dtype in ((values, torch.float32), (wide, half), (ties, half), (wide * 1.0001, half)):
        with backend.must_launch():
            actual = functional.to_dtype(backend.put(images), dtype)
        torch.testing.assert_close(actual.cpu(), images.to(dtype), rtol=0, atol=0, equal_nan=True)


def test_casts_to_uint8_wrap_as_torch_does(backend):
    images = torch.tensor([[[-1.5, -0.5, 255.9, 300.0, 1e6 + 3, 1e12, float("nan")]]])
    with backend.must_launch():
        assert functional.to_dtype(backend.put(images), torch.uint8).flatten().tolist() == [255, 0, 255, 44, 67, 0, 0]


@pytest.mark.parametrize("options", FILTERS, ids=lambda options: str(Case("resize", options)))
def test_nan_spreads_no_further_than_in_torchvision(options, backend):
    images = noise((3, 40, 50), torch.float32)
    images[1, 17, 23] = torch.nan
    with backend.must_launch():
        actual = functional.resize(backend.put(images), [47, 31], **options)
    assert torch.equal(actual.isnan().cpu(), stock.resize(images, [47, 31], **options).isnan())


@pytest.mark.parametrize("case", ONE_OF_EACH, ids=str)
@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
def test_memory_format_follows_torchvision(case, batch, cpu):
    for layout in ("planar", "interleaved", "cropped"):
        actual, wanted = assert_matches(
            case, ARRANGEMENTS[layout](noise((*batch, case.channels, 20, 30), case.dtypes[0])), cpu
        )
        assert actual.is_contiguous() or not wanted.is_contiguous()
        assert actual.stride(-3) == 1 or wanted.stride(-3) != 1


@pytest.mark.parametrize("kind", [tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask])
def test_tv_tensors_keep_their_type_and_rules(kind, backend):
    images = kind(noise({tv_tensors.Mask: (20, 30)}.get(kind, (2, 3, 20, 30)), torch.uint8) // 128 * 200)
    calls = [("resize", [40, 60]), ("pad", [2]), ("horizontal_flip",), ("to_dtype", torch.float32, True)]
    for name, *arguments in calls:
        with backend.must_launch():
            actual = getattr(functional, name)(backend.put(images), *arguments)
        assert type(actual) is kind
        torch.testing.assert_close(
            actual.cpu(), getattr(stock, name)(images, *arguments), rtol=0, atol=name == "resize"
        )


def test_inputs_and_views_come_back_as_in_torchvision(cpu):
    images = noise((3, 8, 9), torch.float32)
    with cpu.must_launch(0):
        assert functional.resize(images, [8, 9]) is images
        assert functional.to_dtype(images, torch.float32) is images
        assert functional.crop(images, 1, 2, 3, 4).data_ptr() == images[:, 1:, 2:].data_ptr()
        assert functional.center_crop(images, 5).data_ptr() == stock.center_crop(images, [5]).data_ptr()
    assert functional.pad(images, [0]).data_ptr() != images.data_ptr()


@pytest.mark.parametrize("layout", ARRANGEMENTS)
def test_normalize_in_place(layout, backend):
    original = noise((2, 3, 19, 140), torch.float32)
    images = backend.put(ARRANGEMENTS[layout](original.clone()))
    version = images._version
    with backend.must_launch(1):
        assert functional.normalize(images, [0.1, 0.2, 0.3], torch.tensor([2.0, 3.0, 4.0]), inplace=True) is images
    assert torch.equal(images.cpu(), stock.normalize(original, [0.1, 0.2, 0.3], [2.0, 3.0, 4.0]))
    assert images._version > version


def test_normalize_broadcasts_one_channel(backend):
    assert_matches(
        Case("normalize", {"mean": [0.1, 0.2, 0.3], "std": [2.0]}), noise((2, 1, 5, 6), torch.float32), backend
    )


@pytest.mark.parametrize(
    "images", [noise((3, 8, 9), torch.float64), torch.ones(3, 8, 9, dtype=torch.int8), torch.ones(0, 3, 8, 9)]
)
def test_what_we_do_not_cover_runs_on_torchvision(images, cpu):
    with cpu.must_launch(0):
        assert torch.equal(
            functional.resize(images, [4, 5], "bicubic"), stock.resize(images, [4, 5], InterpolationMode.BICUBIC)
        )


def test_gradients_flow_through_torchvision():
    images = torch.ones(1, 2, 2, requires_grad=True)
    functional.normalize(images, [0.0], [4.0]).sum().backward()
    assert images.grad.flatten().tolist() == [0.25] * 4
