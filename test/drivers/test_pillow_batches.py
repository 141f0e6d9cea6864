"""per_sample on PIL images and with v1's classes: given its draws, each image is what torchvision makes of it."""

import copy
import pickle
import random
from unittest import mock

import pytest
import torch
from pictures import ROUNDS, described, picture
from replay import ragged, recorded, replayed
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose, Packed, collate, uncollate
from torch_tvcuda._compat.pillow import IS_SIMD
from torch_tvcuda.check.pipelines import MEAN, STD
from torch_tvcuda.drivers.batch import walk
from torch_tvcuda.drivers.rules import RULES

pytestmark = pytest.mark.skipif(IS_SIMD, reason="what stays with Pillow-SIMD goes image by image")
TO_MODEL = [v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
TRANSFORMS = [
    v2.Resize(17),
    v2.Resize((31, 9), Mode.LANCZOS),
    v2.Resize(50, Mode.NEAREST),
    v2.RandomApply([v2.Resize((20, 33), Mode.NEAREST)]),
    v2.RandomApply([v2.RandomResizedCrop(21, interpolation=Mode.BICUBIC)]),
    v2.RandomResizedCrop((11, 18)),
    v2.RandomResizedCrop(20, interpolation=Mode.NEAREST),
    v2.ScaleJitter((40, 30), (0.4, 2)),
    v2.CenterCrop((21, 34)),
    v2.RandomCrop((30, 28), pad_if_needed=True, fill=200),
    v2.RandomCrop(9, (1, 3), padding_mode="reflect"),
    v2.RandomZoomOut(7, (1, 2)),
    v2.RandomHorizontalFlip(),
    v2.RandomRotation(80, Mode.BICUBIC, fill=9),
    v2.RandomRotation((90, 90)),
    v2.RandomAffine(20, (0.2, 0.1), (0.7, 1.2), (-9, 5, 2, 8), Mode.BILINEAR),
    v2.RandomPerspective(0.3, 0.7),
    v2.ColorJitter(0.5, 0.5, 0.5, 0.2),
    v2.RandomPhotometricDistort(),
    v2.RandomGrayscale(0.5),
    v2.Grayscale(),
    v2.RGB(),
    v2.RandomInvert(),
    v2.RandomPosterize(3),
    v2.RandomSolarize(100.5),
    v2.RandomEqualize(),
    v2.RandomAutocontrast(),
    v2.RandomAdjustSharpness(2.5),
    v2.RandAugment(3, fill=128),
    v2.TrivialAugmentWide(interpolation=Mode.BILINEAR),
    v2.AutoAugment(interpolation=Mode.BICUBIC),
]


def pictures(count, mode="RGB"):
    choose = random.Random(0)
    return [picture(choose.randint(12, 40), choose.randint(12, 40), mode, seed) for seed in range(count)]


def check(transforms, images, backend):
    pipeline = Compose(transforms, per_sample=True, device=backend.device)
    with recorded() as log, backend.must_launch():
        results = pipeline(images)
    for index, image in enumerate(images):
        actual, wanted = results[index], replayed(transforms, image, index, log)
        if isinstance(wanted, torch.Tensor):
            assert actual.device.type == backend.device.type and torch.equal(actual.cpu(), wanted), index
        else:
            is_same = described(actual) == described(wanted)
            assert is_same, index
    assert not torch_tvcuda.explain(pipeline, images).fallbacks


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda each: type(each).__name__)
def test_each_image_is_pillows(transform, mode, backend):
    check(
        [transform, v2.RandomVerticalFlip()] if isinstance(transform, v2.RandomGrayscale) else [transform],
        pictures(12 if backend.name == "emulated" else 60, mode),
        backend,
    )


def test_a_random_chain_is_pillows(cpu):
    for seed in range(150 * ROUNDS):
        choose = random.Random(seed)
        steps = [copy.deepcopy(each) for each in choose.choices(TRANSFORMS, k=choose.randint(2, 4))]
        check([v2.CenterCrop((21, 34))] * (seed % 2) + steps, pictures(choose.choice([1, 7])), cpu)


def test_a_nearest_resize_of_some_images_steps_in_double(cpu):
    check([v2.CenterCrop((21, 34)), v2.RandomApply([v2.Resize((20, 33), Mode.NEAREST)])], pictures(9), cpu)


def test_a_training_pipeline_is_pillows_to_the_tensor(backend):
    steps = [v2.RandomResizedCrop(24), v2.RandomHorizontalFlip(), v2.RandAugment(), v2.ColorJitter(0.4, 0.4), *TO_MODEL]
    check(steps, pictures(16), backend)


def test_palettes_move_with_their_images(backend):
    steps = [v2.RandomResizedCrop(24), v2.RandomHorizontalFlip(), v2.RandomRotation(30, Mode.BILINEAR, fill=255)]
    check(steps, pictures(6, "P"), backend)


def test_masks_and_labels_follow(hardware):
    images = pictures(8)
    masks = [tv_tensors.Mask(torch.randint(5, image.size[::-1])) for image in images]
    steps = [v2.RandomResizedCrop(24), v2.RandomHorizontalFlip(), *TO_MODEL]
    with recorded() as log:
        result = Compose(steps, per_sample=True, device=hardware.device)(images, masks, torch.arange(8))
    assert {each.device.type for each in result} == {hardware.device.type} and result[2].tolist() == list(range(8))
    for index, sample in enumerate(zip(images, masks)):
        wanted = replayed(steps, sample, index, log)
        assert torch.equal(result[0][index].cpu(), wanted[0])
        assert result[1][index].shape == wanted[1].shape and result[1].dtype == torch.int64


def v1_steps():
    return [
        v1.Resize(30, Mode.BICUBIC),
        v1.RandomResizedCrop(24),
        v1.RandomCrop(22, 2, fill=3),
        v1.Pad(2, padding_mode="edge"),
        v1.CenterCrop(23),
        v1.RandomApply([v1.RandomHorizontalFlip(), v1.RandomVerticalFlip()], 0.8),
        v1.RandomChoice([v1.RandomInvert(), v1.RandomSolarize(99), v1.RandomPosterize(5)]),
        v1.RandomOrder([v1.RandomEqualize(), v1.RandomAdjustSharpness(2)]),
        v1.Compose([v1.ColorJitter(0.4, 0, 0.4, 0.1), v1.RandomGrayscale(0.3)]),
    ]


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_v1s_classes_draw_as_their_twins(cpu):
    more = [v1.RandomRotation(20), v1.RandomAffine(9, shear=5), v1.RandomPerspective(), v1.TrivialAugmentWide()]
    more += [v1.RandAugment(), v1.AutoAugment(), v1.RandomAutocontrast()]
    steps = [*v1_steps(), *more, v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomErasing()]

    def twin_of(step):
        if type(step) is v1.Compose:
            return v2.Compose(list(map(twin_of, step.transforms)))
        if type(step) is v1.ToTensor:
            return v2.ToTensor()
        twin = walk._twin_of(step, RULES[type(step)], mock.Mock(images=[]))
        if hasattr(twin, "transforms"):
            twin.transforms = list(map(twin_of, twin.transforms))
        return twin

    results = []
    for each in (steps, list(map(twin_of, steps))):
        torch.manual_seed(0)
        results.append(Compose(each, per_sample=True)(pictures(20), torch.arange(20))[0])
    assert results[0].shape == (20, 3, 23, 23) and torch.equal(*results)
    assert not torch_tvcuda.explain(Compose(steps, per_sample=True), pictures(20)).fallbacks


@pytest.mark.parametrize(
    "step",
    [
        v1.Resize((17, 20)),
        v1.ColorJitter(saturation=(1.3, 1.3)),
        v1.ColorJitter(hue=(0.25, 0.25)),
        v1.RandomAdjustSharpness(1.7, 1),
        v1.Grayscale(3),
        v1.ConvertImageDtype(torch.float32),
    ],
    ids=lambda each: type(each).__name__,
)
def test_v1s_classes_keep_v1s_arithmetic_on_tensors(step, cpu):
    images, pipeline = ragged(6), Compose([step], per_sample=True)
    assert not torch_tvcuda.explain(pipeline, images).fallbacks
    with cpu.must_launch(1):
        results = pipeline(images)
    assert all(torch.equal(actual, step(image)) for actual, image in zip(results, images))


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("converts", [v1.PILToTensor(), v2.ToImage()], ids=["v1", "v2"])
def test_geometry_follows_a_step_that_gives_interleaved_memory(converts, count, cpu):
    steps = [converts, v2.CenterCrop(11), v2.ToPureTensor(), v1.ColorJitter(hue=(0.25, 0.25)), v1.CenterCrop(9)]
    with cpu.must_launch():
        actual = Compose(steps, per_sample=True)(pictures(count))
    assert torch.equal(actual, torch.stack([v2.Compose(steps)(image) for image in pictures(count)]))


def test_other_code_gets_real_images_and_other_modes_go_image_by_image():
    images = [*pictures(3), *pictures(2, "RGBA"), *pictures(2, "L")]
    steps = [v1.Resize((20, 21)), lambda image: image.convert("RGB"), v1.CenterCrop(9), v1.ToTensor()]
    wanted = torch.stack([v1.Compose(steps)(image) for image in images])
    assert torch.equal(Compose(steps, per_sample=True)(images), wanted)
    assert torch.equal(Compose(steps, per_sample=True)(images[:3]), wanted[:3])


def test_a_step_for_tensors_refuses_pil_images_as_torchvision_does():
    with pytest.raises(TypeError):
        Compose([v2.Resize(9), v2.Normalize(MEAN, STD)], per_sample=True)(pictures(3))


@pytest.mark.parametrize("mode", ["RGB", "L", "P"])
def test_collate_packs_pil_images(mode, hardware):
    images = pictures(6, mode)
    [(packed, labels)] = DataLoader(list(zip(images, range(6))), 6, num_workers=1, collate_fn=collate)
    packed = pickle.loads(pickle.dumps(packed))
    assert type(packed) is Packed and described(list(packed)) == described(images)
    assert described(packed[2]) == described(images[2])
    assert described([image for image, _ in uncollate((packed, labels))]) == described(images)
    steps = [v1.Resize((20, 21)), v1.ToTensor()]
    pipeline = Compose(steps, per_sample=True, device=hardware.device)
    pipeline(packed)
    with hardware.must_launch(1):
        actual, _ = pipeline(packed, labels)
    assert torch.equal(actual.cpu(), torch.stack([v1.Compose(steps)(image) for image in images]))


def test_collate_lists_pil_images_that_the_kernels_lack():
    for images in (pictures(3, "RGBA"), [*pictures(2), *pictures(2, "L")]):
        assert collate(images) == images


def test_device_needs_a_batch():
    with pytest.raises(ValueError, match="per_sample=True"):
        Compose([v2.Resize(9)], device="cpu")


@pytest.mark.parametrize("form", [list, collate, torch.stack, lambda images: list(map(v2.ToPILImage(), images))])
def test_host_images_reach_the_device_in_one_copy(form):
    images, copies = ragged(5, sides=(20, 20)), []

    def to(tensor, *arguments, stock=torch.Tensor.to, **keywords):
        result = stock(tensor, *arguments, **keywords)
        copies.extend([tensor.numel()] * (result.device != tensor.device))
        return result

    with mock.patch.object(torch.Tensor, "to", to), mock.patch("torch_tvcuda.drivers.batch.pixels.check_covered"):
        result = Compose([v2.Resize((9, 9)), v2.ToImage()], per_sample=True, device="meta")(form(images))
    assert result.is_meta and result.shape == (5, 3, 9, 9) and copies == [5 * 3 * 20 * 20]
