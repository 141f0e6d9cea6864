"""Compose(per_sample=True): given its draws, each image is what torchvision makes of it alone."""

import random

import emulator
import pytest
import torch
from replay import ragged, recorded, replayed
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose
from torch_tvcuda.check.cases import noise
from torch_tvcuda.check.pipelines import MEAN, PIPELINES, STD
from torch_tvcuda.check.reference import difference
from torch_tvcuda.drivers.rules import RULES
from torch_tvcuda.inputs.adapting import Copied

# With the levels by which each may differ from torchvision.
TRANSFORMS = [
    (v2.Resize(17), 0),
    (v2.Resize(17, Mode.BICUBIC, max_size=20), 0),
    (v2.Resize((9, 140), Mode.NEAREST_EXACT), 0),
    (v2.Resize(None, max_size=150, antialias=False), 0),
    (v2.RandomResize(8, 70, Mode.NEAREST_EXACT), 0),
    (v2.RandomShortestSize([12, 30], 33), 0),
    (v2.ScaleJitter((40, 30), (0.4, 2)), 0),
    (v2.RandomResizedCrop((11, 18)), 0),
    (v2.CenterCrop(9), 0),
    (v2.CenterCrop((21, 34)), 0),
    (v2.RandomCrop(8), 0),
    (v2.RandomCrop((30, 28), 2, pad_if_needed=True, fill=(1, 0, 1)), 0),
    (v2.RandomCrop(9, (1, 3), padding_mode="reflect"), 0),
    (v2.Pad((1, 2, 3, 4), padding_mode="symmetric"), 0),
    (v2.RandomZoomOut(1, (1, 2)), 0),
    (v2.RandomHorizontalFlip(), 0),
    (v2.RandomVerticalFlip(), 0),
    (v2.RandomRotation(80, Mode.BILINEAR, fill=1), 1),
    (v2.RandomRotation((10, 30), center=(3, 4)), 0),
    (v2.RandomAffine(20, (0.2, 0.1), (0.7, 1.2), (-9, 5, 2, 8), Mode.BILINEAR), 1),
    (v2.RandomPerspective(p=0.7), 1),
    (v2.ColorJitter(0.5, None, 0.5, 0.2), 0),
    (v2.ColorJitter(0.5, 0.5, 0.5, 0.2), 1),
    (v2.ColorJitter(contrast=0.5), 1),
    (v2.RandomPhotometricDistort(), 1),
    (v2.RandomChannelPermutation(), 0),
    (v2.RandomGrayscale(0.5), 0),
    (v2.Grayscale(3), 0),
    (v2.RandomInvert(), 0),
    (v2.RandomPosterize(3), 0),
    (v2.RandomSolarize(0.5), 0),
    (v2.RandomEqualize(), 0),
    (v2.RandomAutocontrast(), 1),  # where torchvision falls a level short
    (v2.RandomAdjustSharpness(2.5), 0),
    (v2.GaussianBlur((3, 7)), 1),
    (v2.RandomErasing(value=(1, 0, 1)), 0),
    (v2.RandomErasing(1, (0.6, 0.9)), 0),
    (v2.RandAugment(1, fill=1), 1),
    (v2.TrivialAugmentWide(interpolation=Mode.BILINEAR), 1),
    (v2.RandomChoice([v2.RandomInvert(1), v2.Pad(1), v2.RandomVerticalFlip()], [1, 2, 3]), 0),
    (v2.RandomOrder([v2.RandomSolarize(0.3, 1), v2.Pad(1), v2.RandomInvert()]), 0),
    (v2.RandomApply([v2.Resize((12, 13)), v2.GaussianBlur(3)]), 1),
]
OTHERS = [
    v2.AutoAugment(),
    v2.RandAugment(3, 30),
    v2.JPEG((5, 90)),
    v2.Identity(),
    v2.RGB(),
    v2.Grayscale(),
    v2.ToDtype(torch.float16, True),
    v2.ConvertImageDtype(),
    v2.Normalize(MEAN, STD),
]


def run_and_replay(transforms, images, backend, oracle=None):
    on_device = [backend.put(image) for image in images] if isinstance(images, list) else backend.put(images)
    before, pipeline = [image.clone() for image in on_device], Compose(transforms, per_sample=True)
    with recorded() as log, backend.must_launch():
        results = pipeline(on_device)
    assert len(results) == len(images) and all(map(torch.equal, before, on_device))
    if oracle is None:
        with torch_tvcuda.enable():
            return results, [replayed(transforms, image, index, log) for index, image in enumerate(on_device)]
    return results, [replayed(transforms, image, index, log) for index, image in enumerate(images)]


def name_of(value):
    return type(value).__name__ if isinstance(value, v2.Transform) else None


def test_every_rule_is_tested():
    tested = {type(transform) for transform in [*(row[0] for row in TRANSFORMS), *OTHERS]}
    elsewhere = {v2.Compose, Compose, v2.GaussianNoise, v2.ToImage, v2.ToPureTensor, v2.PILToTensor}
    elsewhere |= {v1.Compose, v2.ToTensor, v1.ToTensor, v1.PILToTensor}
    elsewhere |= {Copied, *(getattr(torch_tvcuda.transforms, name) for name in torch_tvcuda.transforms.__all__)}
    assert {kind for kind, rule in RULES.items() if rule.vectorises} - tested == elsewhere


@pytest.mark.parametrize("dense", [False, True], ids=["list", "dense"])
@pytest.mark.parametrize(("transform", "levels"), TRANSFORMS, ids=name_of)
def test_each_image_equals_torchvision_on_it_alone(transform, levels, dense, cpu):
    images = noise((40, 3, 23, 31), torch.uint8) if dense else ragged(40)
    assert torch_tvcuda.explain(Compose([transform], per_sample=True), images).fallbacks == []
    for result, wanted in zip(*run_and_replay([transform], images, cpu, "torchvision")):
        assert result.shape == wanted.shape and difference(result, wanted) <= levels


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("transform", [row[0] for row in TRANSFORMS], ids=name_of)
def test_each_image_equals_our_functionals_bit_for_bit(transform, dtype, backend):
    count = 30 if isinstance(transform, (v2.RandAugment, v2.TrivialAugmentWide)) else 6
    for result, wanted in zip(*run_and_replay([transform], ragged(count, dtype), backend)):
        torch.testing.assert_close(result, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(24))
def test_random_chains_of_clips(seed, backend):
    choose = random.Random(seed)
    transforms = [choose.choice([*(row[0] for row in TRANSFORMS), *OTHERS[:4]]) for _ in range(4)]
    transforms = [v2.RandomApply([each]) if choose.random() < 0.3 else each for each in transforms]
    transforms = [part for each in transforms for part in (each, v2.RandomCrop(14, pad_if_needed=True))[: 1 + seed % 2]]
    transforms += choose.choice([OTHERS[5:7], [OTHERS[5], OTHERS[4]], OTHERS[7:], [v2.RandomApply(OTHERS[2:3])]])
    images = (
        noise((4, 2, 3, 30, 33), torch.uint8) if seed % 3 == 0 else ragged(4, frames=(2,), sides=(28, 40), seed=seed)
    )
    for result, wanted in zip(*run_and_replay(transforms, images, backend)):
        torch.testing.assert_close(result, wanted, rtol=0, atol=0)


@pytest.mark.parametrize(
    "transform",
    [v2.AutoAugment(), v2.RandomAutocontrast(), v2.RandomEqualize(), v2.ColorJitter(contrast=1), v2.JPEG(40)],
    ids=name_of,
)
def test_large_and_small_images_share_a_launch(transform, backend):
    images = [noise((3, *size), torch.uint8) for size in [(270, 260), (1, 1), (3, 300), (140, 2), (270, 131)]]
    for result, wanted in zip(*run_and_replay([v2.RandomApply([transform], 0.8)], images, backend)):
        assert torch.equal(result, wanted)


@pytest.mark.parametrize(("name", "most"), [("eval", 1), ("train", 1), ("SimCLR", 3), ("RandAugment", 8)])
def test_launches_do_not_grow_with_the_batch(name, most, hardware):
    counts = []
    for images in (ragged(2, sides=(200, 300)), ragged(256, sides=(200, 300))):
        pipeline = Compose(PIPELINES[name].transforms, per_sample=True)
        with hardware.launches() as called:
            result = pipeline([hardware.put(image) for image in images])
        assert result.shape == (len(images), 3, 224, 224) and result.is_contiguous()
        counts += [len(called), len(torch_tvcuda.explain(pipeline, images).launches)]
    assert counts == [most] * 4


def test_a_step_of_a_policy_makes_each_image_once():
    images = noise((60, 3, 20, 24), torch.uint8)
    launches = torch_tvcuda.explain(Compose([v2.RandAugment(num_ops=1)], per_sample=True), images).launches
    assert [launch.family for launch in launches] == ["warp", "sharpen", "reduce"]
    assert all(launch.bytes_written for launch in launches)
    assert sum(launch.bytes_written for launch in launches) == images.nbytes


@pytest.mark.parametrize(("name", "kernels"), [("train", 1), ("SimCLR", 3), ("RandAugment", 8)])
def test_each_launch_is_one_cuda_kernel(name, kernels, emulated):
    pipeline = Compose([v2.RandomResizedCrop(6), *PIPELINES[name].transforms[1:]], per_sample=True)
    images = ragged(256 if name == "train" else 32)
    emulator.take_counts()
    pipeline(images)
    assert emulator.take_counts().launches == kernels


@pytest.mark.parametrize("name", ["train", "SimCLR", "RandAugment"])
def test_peak_memory_is_the_output_and_one_uint8_batch(name):
    pipeline, images = Compose(PIPELINES[name].transforms, per_sample=True), ragged(32, sides=(200, 300))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        result = pipeline(images)
    events = sorted(
        (event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"),
        key=lambda event: event.start_ns(),
    )
    peak = torch.tensor([event.nbytes() for event in events]).cumsum(0).max()
    assert result.nbytes <= peak <= 1.01 * (result.nbytes + result.numel() * (name != "train"))


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_nothing_synchronises(name):
    pipeline, images = Compose(PIPELINES[name].transforms, per_sample=True), [image.cuda() for image in ragged(64)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert pipeline(images).is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_result_is_dense_exactly_when_the_pipeline_fixes_the_size():
    def is_dense(transforms, images):
        return isinstance(Compose(transforms, per_sample=True)(images), torch.Tensor)

    dense = noise((3, 3, 20, 20), torch.uint8)
    either = v2.RandomChoice([v2.Resize((8, 8)), v2.RandomCrop(8)])
    assert is_dense([either], ragged(3)) and is_dense([v2.RandomZoomOut(), v2.Resize((8, 8))], dense)
    assert is_dense([v2.RandomApply([v2.Pad(2), v2.RandomCrop(20)])], dense)
    assert not is_dense([v2.RandomInvert()], list(dense)) and not is_dense([v2.Resize(8)], ragged(1))
    assert not is_dense([v2.RandomApply([v2.Pad(1)])], dense)


def test_types_and_channels_last_are_kept():
    pipeline = Compose([v2.RandomResizedCrop(8), v2.RandomInvert()], per_sample=True)
    images = noise((4, 3, 20, 20), torch.uint8).to(memory_format=torch.channels_last)
    assert pipeline(images).is_contiguous(memory_format=torch.channels_last)
    assert type(pipeline([tv_tensors.Image(image) for image in images])) is tv_tensors.Image
    assert type(pipeline(tv_tensors.Video(images[:, None]))) is tv_tensors.Video
    assert type(Compose([v2.PILToTensor(), v2.ToImage()], per_sample=True)(images)) is tv_tensors.Image
    assert type(Compose([v2.ToPureTensor()], per_sample=True)(tv_tensors.Image(images))) is torch.Tensor


def test_images_differ_but_a_clips_frames_agree():
    pipeline, image = Compose(PIPELINES["SimCLR"].transforms, per_sample=True), noise((3, 30, 30), torch.uint8)
    clips = pipeline(image.expand(8, 2, 3, 30, 30))
    assert torch.equal(clips[:, 0], clips[:, 1]) and len(clips[:, 0].unique(dim=0)) == 8
    short, long = pipeline([image.expand(2, 3, 30, 30), image.expand(5, 3, 30, 30)])
    assert len(long) == 5 and len(long.unique(dim=0)) == len(short.unique(dim=0)) == 1
    assert not torch.equal(short[0], long[0])
    assert len(pipeline(tv_tensors.Video(image.expand(4, 3, 30, 30))).unique(dim=0)) == 1
    assert pipeline(image).shape == (3, 224, 224)


def test_noise_and_random_erasing_take_their_own_normals(backend):
    images = [backend.put(image) for image in ragged(12, torch.float32)]
    noising, erasing = v2.RandomApply([v2.GaussianNoise(0.1, 0.2, False)]), v2.RandomErasing(0.7, value="random")
    with recorded() as log, backend.must_launch(2):
        results = Compose([noising, erasing], per_sample=True)(images)
    normals, values = log["normal"]
    [boxes], [noised], [erased] = log[id(erasing), "params"], log[id(noising), "applies"], log[id(erasing), "applies"]
    assert 0 < noised.sum() < 12 and 0 < erased.sum() < 12
    for index, (image, own) in enumerate(zip(images, normals.split([image.numel() for image in images]))):
        wanted = image + (own.view(image.shape) * 0.2 + 0.1) * int(noised[index])
        top, left, height, width = (int(boxes[key][index]) for key in "ijhw")
        if erased[index]:
            patch, values = values[: 3 * height * width], values[3 * height * width :]
            wanted[:, top : top + height, left : left + width] = patch.view(3, height, width)
        assert torch.equal(results[index], wanted)


class Brighten(torch.nn.Module):
    def forward(self, image):
        assert image.ndim == 3
        return image // 2 + int(torch.randint(100, ()))


@pytest.mark.parametrize("per_sample", [False, True])
def test_the_same_generator_state_gives_the_same_batch(per_sample, hardware):
    own = [v2.GaussianNoise(), v2.ElasticTransform(), *[Brighten()] * per_sample]
    generator = torch.Generator().manual_seed(1)
    pipeline = Compose([*own, *PIPELINES["RandAugment"].transforms], per_sample=per_sample, generator=generator)
    images, state = hardware.put(noise((4, 3, 50, 50), torch.uint8)), torch.get_rng_state()
    first, second = pipeline(images), pipeline(images)
    assert torch.equal(state, torch.get_rng_state()) and not torch.equal(first, second)
    torch.manual_seed(5)
    generator.manual_seed(1)
    torch_tvcuda.explain(pipeline, images)
    assert torch.equal(pipeline(images), first)


def test_a_users_transform_goes_image_by_image(cpu):
    pipeline = Compose([v2.RandomResizedCrop(8), v2.RandomApply([Brighten()]), v2.RandomInvert(1)], per_sample=True)
    images = [torch.full((3, 9, 9 + index), 250, dtype=torch.uint8) for index in range(40)]
    with cpu.must_launch(2):
        levels = 255 - pipeline(images)[:, 0, 0, 0]
    assert 10 < (levels == 250).sum() < 30 and len(levels.unique()) > 10
    [fallback] = torch_tvcuda.explain(pipeline, images).fallbacks
    assert fallback.name == "Brighten" and "image by image" in fallback.reason


def test_what_the_kernels_lack_goes_image_by_image_and_fusion_resumes(cpu):
    images = ragged(6)
    pipeline = Compose([v2.RandomHorizontalFlip(1), v2.ToImage(), v2.CenterCrop(8)], per_sample=True)
    with cpu.must_launch(1):
        result = pipeline([v2.functional.to_pil_image(image) for image in images])
    assert torch.equal(result, pipeline(images))
    doubles = [image.double().requires_grad_() for image in images]
    assert pipeline(doubles).requires_grad and torch.equal(pipeline(doubles), result.double())
    assert isinstance(Compose([v2.RandomRotation(40, expand=True)], per_sample=True)(images[:1]), list)


def test_a_transform_may_make_several_views():
    views = Compose([v2.Resize((12, 12)), v2.FiveCrop(4)], per_sample=True)(ragged(3))
    assert [view.shape for view in views] == [(3, 3, 4, 4)] * 5


def test_it_stays_per_sample_inside_another_compose():
    images = noise((3, 9, 9), torch.uint8).expand(16, 3, 9, 9)
    assert len(Compose([Compose([v2.RandomInvert()], per_sample=True)])(images).unique(dim=0)) == 2


@pytest.mark.parametrize(
    ("odd", "error", "message"),
    [
        (torch.zeros(3, 9, 9), TypeError, "item 2 of the batch has dtype torch.float32"),
        (torch.zeros(1, 9, 9, dtype=torch.uint8), ValueError, "item 2 of the batch has a channel count of 1"),
        (torch.zeros(9, 9, dtype=torch.uint8), ValueError, "item 2 of the batch has a dimension count of 2"),
        (torch.zeros(3, 9, 9, dtype=torch.uint8, device="meta"), ValueError, "item 2 of the batch has device meta"),
        (None, TypeError, "item 2 of the batch has type"),
        (torch.zeros(3, 4, 9, dtype=torch.uint8), ValueError, "item 2 of the batch is smaller than the crop"),
    ],
)
def test_an_odd_item_is_named(odd, error, message):
    with pytest.raises(error, match=message):
        Compose([v2.RandomCrop(8)], per_sample=True)([*ragged(2), odd, *ragged(1)])


def test_an_empty_batch_stays_empty():
    pipeline = Compose(PIPELINES["train"].transforms, per_sample=True)
    assert pipeline([]) == []
    assert pipeline(torch.empty(0, 3, 9, 9, dtype=torch.uint8)).shape == (0, 3, 224, 224)
