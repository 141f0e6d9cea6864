"""uint16 and int16 images, with any number of bands."""

import random

import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import torch_tvcuda
from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import ARRANGEMENTS

DTYPES = [torch.uint16, torch.int16]


def scene(shape, dtype):
    """Noise that takes in both ends of the range."""
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min - 9000, limits.max + 9000, shape).clamp(limits.min, limits.max).to(dtype)


class Flipping(v2.RandomHorizontalFlip):
    """torch cannot flip uint16 in every release."""

    def transform(self, inpt, params):
        return inpt.view(torch.int16).flip(-1).view(inpt.dtype) if inpt.dtype == torch.uint16 else inpt.flip(-1)


def any_step(choose, bands):
    mode = InterpolationMode(choose.choice(["nearest", "nearest-exact", "bilinear", "bilinear"]))
    return choose.choice(
        [
            lambda: v2.RandomResizedCrop(choose.randint(8, 90), interpolation=mode, antialias=choose.random() < 0.7),
            lambda: v2.Resize((choose.randint(8, 90), choose.randint(8, 90)), mode, antialias=choose.random() < 0.7),
            lambda: v2.CenterCrop(choose.randint(8, 70)),
            lambda: v2.Pad(choose.randint(0, 5), choose.choice([0, 31745, [7] * bands])),
            lambda: v2.Pad(3, padding_mode=choose.choice(["edge", "reflect"])),
            v2.RandomHorizontalFlip,
        ]
    )()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_chains_give_torchvisions_values(dtype, backend):
    is_exact = not backend.is_gpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    for seed in range(15 if backend.name == "emulated" else 400):
        choose = random.Random(seed)
        bands = choose.choice([1, 3, 4, 13])
        steps = [any_step(choose, bands) for _ in range(choose.randint(1, 3 if is_exact else 1))]
        ends = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * bands, [1.0] * bands)]
        steps += ends[: choose.randrange(3)]
        shape = (*choose.choice([(), (2,)]), bands, choose.randint(12, 90), choose.randint(12, 90))
        images = choose.choice(list(ARRANGEMENTS.values()))(scene(shape, dtype))
        torch.manual_seed(seed)
        wanted = v2.Compose([Flipping() if type(step) is v2.RandomHorizontalFlip else step for step in steps])(images)
        with torch_tvcuda.enable():
            for _ in range(3):  # so that the plan is remembered, with another box
                v2.Compose(steps)(backend.put(images))
            torch.manual_seed(seed)
            actual = v2.Compose(steps)(backend.put(images)).cpu()
        assert actual.dtype == wanted.dtype
        bound = 0 if is_exact else 2 / 32767 if wanted.is_floating_point() else 2
        assert (actual.double() - wanted.double()).abs().max() <= bound, (seed, steps)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", [torch.Tensor, tv_tensors.Image])
def test_a_training_pipeline_is_one_launch(kind, dtype, backend):
    steps = [v2.RandomResizedCrop(24), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
    pipeline, image = Compose([*steps, v2.Normalize([0.5] * 6, [0.2] * 6)]), scene((6, 50, 60), dtype).as_subclass(kind)
    for _ in range(3):
        with backend.must_launch(1):
            result = pipeline(backend.put(image))
        assert type(result) is kind and result.shape == (6, 24, 24) and result.dtype == torch.float32


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_value_is_moved_and_converted_exactly(dtype, backend):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(1, 256, 256)
    images = backend.put(values.view(dtype))
    with backend.must_launch(4):
        assert torch.equal(functional.horizontal_flip(images).cpu().view(torch.int16), values.flip(-1))
        padded = functional.pad(images, [1], 32257).cpu().view(torch.int16)
        floats, halves = (functional.to_dtype(images, each, True).cpu() for each in (torch.float32, torch.float16))
    assert torch.equal(padded, torch.nn.functional.pad(values, [1] * 4, value=32257))
    assert torch.equal(floats, v2.functional.to_dtype(images.cpu(), scale=True)) and torch.equal(halves, floats.half())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resize", {"size": [70, 33], "interpolation": InterpolationMode.BICUBIC}),
        ("rotate", {"angle": 17, "interpolation": InterpolationMode.BILINEAR, "fill": [1000]}),
        ("gaussian_blur", {"kernel_size": [5, 7]}),
    ],
)
def test_filters_round_and_saturate(name, options, dtype, backend):
    images, limits = scene((5, 40, 50), dtype), torch.iinfo(dtype)
    wanted = getattr(v2.functional, name)(images.float(), **options).clamp(limits.min, limits.max)
    with backend.must_launch(1):
        actual = getattr(functional, name)(backend.put(images), **options).cpu()
    errors = actual.float() - wanted
    assert actual.dtype == dtype and errors.abs().max() <= 2 and errors.mean().abs() < 0.05


def test_a_crop_is_a_view_and_other_steps_get_real_values(cpu):
    image = scene((3, 40, 50), torch.int16)
    assert functional.center_crop(image, [40, 48]).data_ptr() == image[..., 1:].data_ptr()
    steps = [v2.Resize(20, InterpolationMode.NEAREST), v2.RandomInvert(1), v2.ToDtype(torch.uint8, scale=True)]
    with cpu.must_launch(1):
        assert torch.equal(Compose(steps)(image), v2.Compose(steps)(image))
