"""Every v2 transform in Compose: the same bits as its routed functionals, and the same draws as torchvision."""

import copy
import random
from unittest import mock

import emulator
import pytest
import torch
from torch.utils._pytree import tree_leaves
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.check.pipelines import MEAN, PIPELINES, STD, mismatch_of_pipeline
from torch_tvcuda.check.reference import PROMISES, Promise, difference
from torch_tvcuda.drivers.rules import RULES
from torch_tvcuda.operations.colour import exact_autocontrast
from torch_tvcuda.operations.records import OPERATIONS, Operation

BILINEAR = InterpolationMode.BILINEAR
JITTER = v2.ColorJitter(0.5, 0.5, 0.5, 0.2)
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)
POLICIES = [v2.AutoAugment(), v2.RandAugment(3, interpolation=BILINEAR, fill=9), v2.TrivialAugmentWide(), v2.AugMix()]
# Each takes any dtype and 1 or 3 channels.
TRANSFORMS = [
    JITTER,
    v2.CenterCrop(30),
    v2.ConvertImageDtype(torch.float16),
    v2.ElasticTransform(20.0, 1.5),
    v2.GaussianBlur((5, 9)),
    v2.GaussianNoise(),
    v2.Grayscale(1),
    v2.Grayscale(3),
    v2.Pad(3, fill=1),
    v2.RandomAdjustSharpness(2, 0.8),
    v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 5, BILINEAR),
    v2.RandomApply([JITTER, v2.RandomInvert()], 0.8),
    v2.RandomAutocontrast(0.8),
    v2.RandomChannelPermutation(),
    v2.RandomChoice([JITTER, v2.RandomVerticalFlip(1), v2.Identity()], [3, 2, 1]),
    v2.RandomCrop(33, pad_if_needed=True),
    v2.RandomEqualize(0.8),
    v2.RandomErasing(0.8),
    v2.RandomErasing(0.8, value="random", inplace=True),
    v2.RandomGrayscale(0.8),
    v2.RandomHorizontalFlip(0.8),
    v2.RandomInvert(0.8),
    v2.RandomOrder([JITTER, v2.RandomSolarize(0.5), v2.RandomRotation(30)]),
    v2.RandomPerspective(p=0.8),
    v2.RandomPhotometricDistort(),
    v2.RandomPosterize(3, 0.8),
    v2.RandomResize(20, 40),
    v2.RandomResizedCrop((25, 35)),
    v2.RandomRotation(40, expand=True),
    v2.RandomRotation((90, 90), expand=True),
    v2.RandomShortestSize([20, 30], 50),
    v2.RandomSolarize(0.4, 0.8),
    v2.RandomVerticalFlip(0.8),
    v2.RandomZoomOut(side_range=(1.0, 1.5), p=0.8),
    v2.Resize(27),
    v2.RGB(),
    v2.ScaleJitter((30, 30), (0.8, 1.5)),
    v2.ToDtype(torch.uint8, scale=True),
    TO_FLOAT,
    *POLICIES,
]
PICKY = [v2.JPEG((20, 90)), v2.Compose([TO_FLOAT, v2.Normalize(MEAN, STD)])]
# They do no work on pixels that a kernel could take over, or make several images of one.
NOT_RECORDED = {
    *("ClampBoundingBoxes", "ClampKeyPoints", "ConvertBoundingBoxFormat", "SanitizeBoundingBoxes", "SanitizeKeyPoints"),
    *("SetClampingMode", "CutMix", "MixUp", "FiveCrop", "TenCrop", "Lambda", "LinearTransformation", "ToPILImage"),
    *("ToTensor", "UniformTemporalSubsample", "Transform"),
}

# Several operations in one, of which a later may widen an earlier's difference of a level.
CHAINS = (v2.ColorJitter, v2.RandomPhotometricDistort, *map(type, POLICIES))
STOCK = {name: getattr(v2.functional, f"{name}_image") for name in OPERATIONS} | {"autocontrast": exact_autocontrast}


def name_of(transform):
    return type(transform).__name__


def seeded(pipeline, sample, seed):
    torch.manual_seed(seed)
    return pipeline(sample), torch.get_rng_state()


def one_by_one(transforms):
    """torchvision's own forward of each transform, on our kernels. Each call of one must keep its promise."""

    def checked(operation, image, arguments, keywords, planned=Operation.planned):
        work, name = planned(operation, image, arguments, keywords), operation.name
        # Noise has drawn by now. For the other two, torchvision's own rounding is no measure: see the reference.
        is_exempt = (
            name == "gaussian_noise" or image.itemsize == 2 or (name == "adjust_sharpness" and image.size(-3) == 1)
        )
        if type(image) is not tv_tensors.Mask and not is_exempt:
            plain = image.as_subclass(torch.Tensor)
            wanted = STOCK[name](plain.clone(), *arguments, **keywords)
            promise = PROMISES.get(name, Promise())
            allowed = promise.levels if plain.dtype == torch.uint8 else promise.float32 + 50 * promise.per_pixel
            assert difference(work(image.clone()), wanted) <= allowed, name
        return work

    def run(sample):
        with mock.patch.object(Operation, "planned", checked), torch_tvcuda.enable():
            for transform in transforms:
                sample = transform(sample)
        return sample

    return run


def test_every_transform_is_recorded_or_listed():
    kinds = {kind for kind in vars(v2).values() if isinstance(kind, type) and issubclass(kind, v2.Transform)}
    assert kinds - set(RULES) == {v2.Transform}
    assert {kind.__name__ for kind in kinds & set(RULES) if not RULES[kind].records} <= NOT_RECORDED


@pytest.mark.parametrize("transform", TRANSFORMS + PICKY, ids=name_of)
@pytest.mark.parametrize("kind", [torch.Tensor, tv_tensors.Image, tv_tensors.Video])
@pytest.mark.filterwarnings("ignore:.*passing through")
def test_a_sample_comes_out_as_torchvision_makes_it(transform, kind, cpu):
    shape = (2, 3, 40, 50) if kind is tv_tensors.Video else (3, 40, 50)
    sample = {"image": (noise(shape, torch.uint8) // 2 + 30).as_subclass(kind), "label": 3}
    if transform not in POLICIES:
        sample["mask"] = tv_tensors.Mask(noise((40, 50), torch.uint8) % 5)
        sample["boxes"] = tv_tensors.BoundingBoxes([[3.0, 4, 30, 35]], format="XYXY", canvas_size=(40, 50))
        sample["points"] = tv_tensors.KeyPoints([[8.0, 9.0]], canvas_size=(40, 50))
    pipeline = [v2.Resize((36, 45)), transform]
    for seed in range(30 if transform in POLICIES else 5):
        wanted, wanted_state = seeded(v2.Compose(pipeline), copy.deepcopy(sample), seed)
        unfused, _ = seeded(one_by_one(pipeline), copy.deepcopy(sample), seed)
        with cpu.must_launch():
            actual, state = seeded(torch_tvcuda.Compose(pipeline), copy.deepcopy(sample), seed)
        assert torch.equal(state, wanted_state)
        assert [type(leaf) for leaf in tree_leaves(actual)] == [type(leaf) for leaf in tree_leaves(wanted)]
        torch.testing.assert_close(actual, unfused, rtol=0, atol=0)
        ours, theirs = actual.pop("image"), wanted.pop("image")
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert isinstance(transform, CHAINS) or difference(ours, theirs) <= (1 if ours.dtype == torch.uint8 else 1e-5)
        torch.testing.assert_close(actual, wanted, rtol=0, atol=1e-4)


@pytest.mark.parametrize("transform", [each for each in TRANSFORMS + PICKY if type(each) is not v2.AugMix], ids=name_of)
def test_nothing_falls_back(transform):
    for seed in range(10):
        torch.manual_seed(seed)
        assert torch_tvcuda.explain(transform, noise((3, 40, 50), torch.uint8)).fallbacks == []


def test_the_detection_recipe(cpu):
    recipe = [v2.RandomZoomOut(), v2.RandomIoUCrop(), v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes(), TO_FLOAT]
    boxes = tv_tensors.BoundingBoxes([[3.0, 4, 30, 35], [20, 20, 45, 30]], format="XYXY", canvas_size=(40, 50))
    sample = tv_tensors.Image(noise((3, 40, 50), torch.uint8)), {"boxes": boxes, "labels": torch.tensor([1, 2])}
    for seed in range(10):
        with cpu.must_launch():
            actual = seeded(torch_tvcuda.Compose(recipe), sample, seed)
        torch.testing.assert_close(actual, seeded(v2.Compose(recipe), sample, seed), rtol=0, atol=0)


def test_random_chains_give_the_same_bits_fused_and_unfused(backend):
    saved = 0
    for seed in range(80 if backend.name == "emulated" else 1500):
        draw = random.Random(seed)
        transforms = draw.choices(TRANSFORMS, k=draw.randint(2, 7))
        if draw.random() < 0.2:
            transforms.insert(draw.randrange(len(transforms)), v2.Compose([v2.ToDtype(torch.uint8, True), PICKY[0]]))
        dtype = draw.choice([torch.uint8, torch.uint8, torch.bfloat16, torch.float32])
        shape = (*draw.choice([(), (2,)]), draw.choice([1, 3, 3]), draw.randint(25, 50), draw.randint(25, 60))
        layout = ARRANGEMENTS[draw.choice(list(ARRANGEMENTS)[:4])]
        with backend.launches() as separate:
            unfused = seeded(one_by_one(transforms), backend.put(layout(noise(shape, dtype, seed))), seed)
        with backend.launches() as together:
            fused = seeded(torch_tvcuda.Compose(transforms), backend.put(layout(noise(shape, dtype, seed))), seed)
        torch.testing.assert_close(fused, unfused, rtol=0, atol=0, equal_nan=True, msg=f"seed {seed}: {transforms}")
        saved += len(separate) - len(together)
    assert saved > seed


# Blocks share the images of a batch too small to fill the card, so contrast's mean is then a kernel of its own.
@pytest.mark.parametrize(("count", "kernels"), [(1, 4), (2, 3)])
def test_simclr_takes_three_launches(count, kernels, emulated):
    transforms = PIPELINES["SimCLR"].transforms
    everything = [*transforms[:2], JITTER, v2.RandomGrayscale(1), v2.GaussianBlur(23), *transforms[-2:]]
    for seed in range(4):
        torch.manual_seed(seed)
        with emulated.must_launch(3):
            torch_tvcuda.Compose(everything)(noise((count, 3, 375, 500), torch.uint8))
        assert emulator.take_counts().launches == kernels


def test_no_draw_of_simclr_needs_more():
    images = noise((3, 60, 80), torch.uint8)
    for seed in range(200):
        torch.manual_seed(seed)
        explanation = torch_tvcuda.explain(PIPELINES["SimCLR"], images)
        assert len(explanation.launches) <= 3 and not explanation.fallbacks


@pytest.mark.parametrize("name", ["SimCLR", "RandAugment"])
def test_augmentation_pipelines_match_torchvision(name, hardware):
    with hardware.must_launch():
        assert (
            mismatch_of_pipeline(
                name, torch_tvcuda.Compose(PIPELINES[name].transforms), hardware.put(noise((3, 375, 500), torch.uint8))
            )
            is None
        )
