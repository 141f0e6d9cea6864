"""Pipelines on PIL images give Pillow's own values, modes, `info`, errors and random numbers."""

import random

import PIL.Image
import pytest
import torch
from pictures import ROUNDS, assert_same, picture, side
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda._compat.pillow import IS_SIMD
from torch_tvcuda.check.pipelines import MEAN, STD

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")


def painted(image):
    assert isinstance(image, PIL.Image.Image) and type(image).__module__.startswith("PIL.")
    return image.transpose(PIL.Image.Transpose.TRANSPOSE)


def random_steps(api, choose):
    kind, warping = choose.choice([Mode.BILINEAR, Mode.BICUBIC, *Mode]), choose.choice([0, 2, 3, 3, 1])
    fill = choose.choice([0, 0, 200, (9, 8, 7), 300])
    fill = {PIL.Image.Image: 99, "others": 5} if api is v2 and choose.random() < 0.2 else fill
    border = choose.choice(["constant", "constant", "edge", "reflect", "symmetric"])
    warp = {"interpolation": v1.functional._interpolation_modes_from_int(warping), "fill": fill}
    on_pictures = [
        api.Resize(choose.choice([side(choose), (side(choose), side(choose))]), kind, antialias=choose.random() < 0.9),
        api.RandomResizedCrop((side(choose), side(choose)), interpolation=kind),
        api.RandomResizedCrop(130, (0.9, 1), (1, 1), interpolation=kind),
        api.CenterCrop((side(choose), side(choose))),
        api.RandomApply([api.RandomHorizontalFlip(), api.RandomVerticalFlip()]),
        api.RandomChoice([api.RandomInvert(1), api.RandomOrder([api.RandomEqualize(), api.RandomAutocontrast()])]),
        api.RandomHorizontalFlip(),
        api.RandomVerticalFlip(),
        api.RandomCrop(side(choose), choose.choice([None, 4, (1, 2, 3, 4)]), choose.random() < 0.7, fill, border),
        api.Pad(choose.choice([3, (2, 5), -1]), fill, border),
        api.RandomRotation(90, expand=choose.random() < 0.3, **warp),
        api.RandomAffine(30, (0.1, 0.2), (0.7, 1.3), 15, **warp),
        api.RandomPerspective(p=0.9, **warp),
        api.ColorJitter(0.4, 0.4, 0.4, 0.2),
        api.Grayscale(choose.choice([1, 3])),
        api.RandomGrayscale(0.7),
        api.RandomPosterize(choose.randint(0, 8), 1),
        api.RandomSolarize(choose.choice([128, 30.5]), 1),
        api.RandomAdjustSharpness(1.7, 1),
        api.TrivialAugmentWide(**warp),
        api.RandAugment(**warp),
        api.AutoAugment(**warp),
        api.Lambda(painted),
        *([v2.RandomPhotometricDistort(), v2.RandomZoomOut(fill, (1, 1.5)), v2.RGB(), v2.JPEG(50)] * (api is v2)),
    ]
    endings = [
        [],
        [],
        [api.ToTensor(), api.Normalize([0.4], [0.3], choose.random() < 0.5), api.RandomErasing()],
        [api.ToTensor(), api.Normalize([0.4], [0.3])],
        [api.PILToTensor(), api.RandomHorizontalFlip()],
        [api.PILToTensor(), api.ConvertImageDtype(torch.float32), api.Normalize([0.4], [0.3])],
        [v2.ToImage(), v2.RandomResizedCrop(20), v2.ToDtype(torch.float32, True)],
        [api.ToTensor(), api.ToPILImage()],
        [api.Normalize([0.4], [0.3])],
    ]
    return choose.choices(on_pictures, k=choose.randint(1, 4)) + choose.choice(endings)


@pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("how", ["enabled", "always planned", "our Compose"])
def test_a_random_pipeline_is_pillows(api, how, cpu, request):
    if how != "enabled":
        request.getfixturevalue("always_planned")
    with cpu.launches() as called:
        for seed in range(500 * ROUNDS):
            choose = random.Random(f"{how} {seed}")
            mode = choose.choice(["RGB"] * 8 + ["L", "L", "RGBA", "P", "F", "1"])
            image, steps = picture(side(choose), side(choose), mode, seed), random_steps(api, choose)
            if choose.random() < 0.05:
                image.info["transparency"] = (1, 2, 3) if mode == "RGB" else 1
            assert_same(api.Compose(steps), image, seed, torch_tvcuda.Compose(steps) if how == "our Compose" else None)
    assert len(called) > 250


@pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("mode", ["RGB", "L", "P"])
@pytest.mark.parametrize(
    "make",
    [
        lambda api: [api.RandomCrop(32, 4), api.RandomHorizontalFlip()],
        lambda api: [api.RandomHorizontalFlip(), api.RandomCrop((30, 32), (0, 1, 0, 3), padding_mode="reflect")],
        lambda api: [api.RandomCrop(32), api.Resize(40), api.RandomVerticalFlip()],
        lambda api: [api.RandomResizedCrop(24), api.RandomHorizontalFlip()],
        lambda api: [api.RandomResizedCrop(24, interpolation=Mode.NEAREST)],
        lambda api: [api.RandomResizedCrop(32, (0.9, 1), interpolation=Mode.BICUBIC)],
    ],
)
def test_a_remembered_plan_follows_each_draw(make, mode, api, cpu):
    pipeline = api.Compose([*make(api), api.ToTensor(), api.Normalize([0.4], [0.2])])
    with cpu.must_launch():
        for seed in range(120):
            assert_same(pipeline, picture(32 + seed % 2, 32, mode, seed), seed)


@pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
def test_torchvisions_blur_of_a_pil_image_is_that_of_its_tensor(api, cpu):
    image, steps = picture(60, 70, seed=1), [api.GaussianBlur(9, (1.3, 1.3))]
    with cpu.must_launch(1):
        actual = torch_tvcuda.Compose(steps)(image)
    wanted = v2.Compose(steps)(image)
    assert (actual.mode, actual.info) == (wanted.mode, wanted.info)
    pixels = v2.functional.pil_to_tensor(image)
    assert torch.equal(v2.functional.pil_to_tensor(actual), torch_tvcuda.functional.gaussian_blur(pixels, [9, 9], 1.3))


TIMM_OPTIONS = [
    {},
    {"crop_mode": "border", "crop_pct": 0.9},
    {"crop_mode": "squash", "use_prefetcher": True},
    {"is_training": True},
    {"is_training": True, "auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25},
    {"is_training": True, "auto_augment": "rand-m9-n3-p1", "interpolation": "random", "use_prefetcher": True},
    {"is_training": True, "auto_augment": "rand-m7-tweights", "train_crop_mode": "rkrr", "normalize": False},
    {"is_training": True, "auto_augment": "original", "train_crop_mode": "rkrc"},
    {"is_training": True, "auto_augment": "3a", "grayscale_prob": 0.3},
    {"is_training": True, "auto_augment": "augmix-m3"},
]


@pytest.mark.parametrize("options", TIMM_OPTIONS, ids=str)
def test_timms_pipelines_are_pillows(options, cpu, always_planned):
    create_transform = pytest.importorskip("timm.data").create_transform
    for mode, mean, std in [("RGB", MEAN, STD), ("L", [0.5], [0.2])]:
        pipeline = create_transform(96, mean=mean, std=std, **options)
        with cpu.must_launch():
            for seed in range(60 * ROUNDS):
                image, is_ours = picture(100 + seed % 50, 130, mode, seed), seed % 2
                assert_same(pipeline, image, seed, torch_tvcuda.Compose(pipeline.transforms) if is_ours else None)


@pytest.mark.skipif(IS_SIMD, reason="its resize stays with it")
@pytest.mark.parametrize("to_array", [False, True])
def test_timms_randaugment_is_fused_to_the_end(to_array):
    create_transform = pytest.importorskip("timm.data").create_transform
    pipeline = create_transform(224, is_training=True, auto_augment="rand-m9-n3-p1", use_prefetcher=to_array)
    random.seed(0)
    for _ in range(40):
        assert not torch_tvcuda.explain(pipeline, picture(200, 300)).fallbacks


def test_a_replaced_function_still_runs_and_gets_a_real_image(monkeypatch):
    monkeypatch.setattr(v1.functional, "adjust_brightness", lambda image, factor: painted(image))
    assert_same(v1.Compose([v1.Resize(99), v1.ColorJitter(0.4, 0.4)]), picture(150, 200))
