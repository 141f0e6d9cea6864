"""torchvision's v1 API under enable(): its own arithmetic, and fused pipelines and presets."""

import random

import pytest
import torch
from torchvision import models, transforms
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional as F

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.check.pipelines import LEVEL, MEAN, STD
from torch_tvcuda.check.reference import difference
from torch_tvcuda.drivers.rules import RULES
from torch_tvcuda.operations.records import V1_OPERATIONS
from torch_tvcuda.transforms.base import ThroughFunctionals

CORNERS = [[0, 0], [60, 0], [60, 40], [0, 40]], [[3, 5], [55, 2], [58, 37], [6, 33]]
SHIFTS = noise((1, 41, 61, 2), torch.float32) / 9
# The kernel, a call, and by how many levels and how much of float32's range it may differ.
CALLS = [
    ("resize", lambda x: F.resize(x, 23), 1, 2e-6),
    ("resize", lambda x: F.resize(x, [90, 17], Mode.BICUBIC), 1, 2e-6),
    ("resize", lambda x: F.resize(x, [20, 99], antialias=False), 1, 1e-5),
    ("resize", lambda x: F.resize(x, [20, 99], Mode.NEAREST), 0, 0),
    ("crop", lambda x: F.crop(x, -3, 50, 20, 20), 0, 0),
    ("pad", lambda x: F.pad(x, [1, 2, 3, 4], 1), 0, 0),
    ("pad", lambda x: F.pad(x, 5, padding_mode="symmetric"), 0, 0),
    ("hflip", F.hflip, 0, 0),
    ("vflip", F.vflip, 0, 0),
    (
        "convert_image_dtype",
        lambda x: F.convert_image_dtype(x, torch.uint8 if x.is_floating_point() else torch.float),
        0,
        0,
    ),
    ("convert_image_dtype", lambda x: F.convert_image_dtype(x, torch.float16), 0, 0),
    ("normalize", lambda x: F.normalize(x.float(), torch.tensor(MEAN), STD), 0, 0),
    ("rgb_to_grayscale", F.rgb_to_grayscale, 0, 0),
    ("adjust_brightness", lambda x: F.adjust_brightness(x, 1.3), 0, 0),
    ("adjust_saturation", lambda x: F.adjust_saturation(x, 1.3), 0, 0),
    ("adjust_contrast", lambda x: F.adjust_contrast(x, 0.7), 1, 5e-7),
    ("adjust_hue", lambda x: F.adjust_hue(x, -0.3), 0, 0),
    ("adjust_gamma", lambda x: F.adjust_gamma(x * (2 if x.is_floating_point() else 1), 0.8), 1, 2e-7),
    ("adjust_sharpness", lambda x: F.adjust_sharpness(x, 1.7), 0, 5e-7),
    ("autocontrast", F.autocontrast, 1, 2e-7),
    ("equalize", lambda x: F.equalize(x.to(torch.uint8)), 0, 0),
    ("posterize", lambda x: F.posterize(x.to(torch.uint8), 3), 0, 0),
    ("invert", F.invert, 0, 0),
    ("solarize", lambda x: F.solarize(x, 0.5), 0, 0),
    ("gaussian_blur", lambda x: F.gaussian_blur(x, [3, 7]), 1, 5e-6),
    ("erase", lambda x: F.erase(x, 2, 3, 9, 9, torch.ones(3, 1, 1)), 0, 0),
    ("affine", lambda x: F.affine(x, 9, [2, 1], 1.2, [3, 0], Mode.BILINEAR, [1]), 1, 3e-5),
    ("rotate", lambda x: F.rotate(x, 33, expand=True), 0, 0),
    ("perspective", lambda x: F.perspective(x, *CORNERS), 1, 3e-5),
    ("elastic_transform", lambda x: F.elastic_transform(x, SHIFTS), 1, 3e-5),
]


def test_every_kernel_is_compared():
    assert {row[0] for row in CALLS} == set(V1_OPERATIONS)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
@pytest.mark.parametrize(("name", "call", "levels", "fraction"), CALLS, ids=[row[0] for row in CALLS])
def test_functionals_follow_v1s_arithmetic(name, call, levels, fraction, dtype, backend, copies_routed):
    if backend.name == "cuda" and name in ("affine", "rotate", "perspective", "gaussian_blur", "adjust_sharpness"):
        pytest.skip("torchvision's own result depends on cuBLAS or cuDNN")
    for layout in ("planar", "interleaved"):
        images = backend.put(ARRANGEMENTS[layout](noise((2, 3, 41, 61), dtype)))
        wanted = call(images)
        with torch_tvcuda.enable(), backend.must_launch(1 + (name == "erase")):
            actual = call(images)
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        assert difference(actual, wanted) <= (fraction if actual.is_floating_point() else levels)
        if name != "autocontrast" and dtype == torch.uint8:  # a level is lost only at a tie
            assert (actual != wanted).float().mean() < 0.01


def test_every_colour_is_exact(cpu):
    images = torch.cartesian_prod(*[torch.arange(0, 256, step) for step in (3, 1, 5)]).T.to(torch.uint8).view(3, 86, -1)
    for call in (F.rgb_to_grayscale, lambda x: F.adjust_hue(x, 0.2), lambda x: F.adjust_saturation(x, 0.3)):
        wanted = call(images)
        with torch_tvcuda.enable(), cpu.must_launch(1):
            assert torch.equal(call(images), wanted)


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.resize(torch.ones(2, 2, 3, 8, 8), 4),
        lambda: F.normalize(torch.ones(1, 4, 4), MEAN, STD),
        lambda: F.pad(torch.ones(3, 4, 4), 1, (1, 2, 3)),
        lambda: F.invert(torch.ones(4, 4, 4)),
        lambda: F.posterize(torch.ones(3, 4, 4), 2),
        lambda: transforms.Compose([transforms.Resize(4, "bilinear")])(torch.ones(3, 8, 8)),
        lambda: transforms.Compose([transforms.RandomCrop(9)])(torch.ones(3, 8, 8)),
    ],
)
def test_v1s_errors_stay(call):
    with pytest.raises(Exception) as wanted:
        call()
    with torch_tvcuda.enable(), pytest.raises(wanted.type) as actual:
        call()
    assert str(actual.value) == str(wanted.value)


ARGUMENTS = {
    transforms.ColorJitter: (0.4, 0.4, 0.4, 0.1),
    transforms.ElasticTransform: (9.0, 2.0),
    transforms.GaussianBlur: (3,),
    transforms.Grayscale: (3,),
    transforms.Pad: (2,),
    transforms.RandomAdjustSharpness: (2,),
    transforms.RandomAffine: (20,),
    transforms.RandomCrop: (33, 2, True),
    transforms.RandomPosterize: (4,),
    transforms.RandomResizedCrop: (30,),
    transforms.RandomRotation: (20,),
    transforms.RandomSolarize: (99,),
}


LINEAR = sorted((kind for kind, rule in RULES.items() if type(rule) is ThroughFunctionals), key=str)


@pytest.mark.parametrize("seed", range(30))
def test_a_fused_pipeline_equals_its_steps_and_draws_the_same(seed, cpu):
    kinds = [LINEAR[seed % len(LINEAR)], *random.Random(seed).choices(LINEAR, k=3)]
    first, *rest = (kind(*ARGUMENTS.get(kind, ())) for kind in kinds)
    steps = [first, transforms.RandomApply(rest[:2]), transforms.Resize(25), transforms.Lambda(abs), rest[2]]
    images, results = noise((3, 40, 50), torch.uint8), []
    with torch_tvcuda.enable(), cpu.must_launch():
        for run in (transforms.Compose(steps), torch.nn.Sequential(*steps[:3], *steps[4:])):
            torch.manual_seed(seed)
            results.append((run(images), torch.get_rng_state()))
    assert type(results[0][0]) is torch.Tensor
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_the_usual_training_pipeline_is_one_launch(hardware):
    steps = [
        transforms.RandomResizedCrop(24),
        transforms.RandomHorizontalFlip(),
        transforms.ConvertImageDtype(torch.float),
    ]
    pipeline, images = (
        transforms.Compose([*steps, transforms.Normalize(MEAN, STD)]),
        hardware.put(noise((3, 40, 50), torch.uint8)),
    )
    wanted = pipeline(images)
    torch.manual_seed(0)
    with torch_tvcuda.enable():
        assert len(torch_tvcuda.explain(pipeline, images).launches) == 1
        with hardware.must_launch(1):
            assert difference(pipeline(images), wanted) <= 1.001 * LEVEL


def test_a_small_pil_image_is_resized_by_pillow_and_converted_by_us(cpu):
    pipeline = transforms.Compose([transforms.Resize(20), transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    image = F.to_pil_image(noise((3, 40, 50), torch.uint8))
    wanted = pipeline(image)
    with torch_tvcuda.enable(), cpu.must_launch(1):
        assert torch.equal(pipeline(image), wanted)


def all_presets():
    weights = [each for name in models.list_models() for each in models.get_model_weights(name)]
    return {repr(each.transforms()): each.transforms for each in weights}.values()


@pytest.mark.parametrize("make", all_presets())
def test_every_weights_preset(make, hardware):
    preset = make()
    kind = type(preset).__name__
    images = [hardware.put(noise((2, 3, 90, 120), torch.uint8))] * (1 + (kind == "OpticalFlow"))
    wanted = preset(*images)
    with torch_tvcuda.enable(), hardware.must_launch(len(images) ** 2):
        actual = preset(*images)
    torch.testing.assert_close(actual, wanted, rtol=0, atol=1.05 * LEVEL)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "weights", [models.ResNet50_Weights, models.video.R3D_18_Weights, models.segmentation.FCN_ResNet50_Weights]
)
def test_presets_still_script_and_compile_whole(weights, cpu):
    torch.compiler.reset()
    preset, images = weights.DEFAULT.transforms(), noise((2, 3, 90, 120), torch.uint8)
    wanted = preset(images)
    with torch_tvcuda.enable():
        assert torch.equal(torch.jit.script(preset)(images), wanted)
        assert torch.equal(torch.compile(preset, fullgraph=True, backend="aot_eager")(images), preset(images))
