"""Pipelines on PIL images give Pillow's own values, modes, `info` and errors."""

import gc
import io
import random
import warnings

import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.pipelines import MEAN, STD
from torch_tvcuda.operations import pillow

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")


def picture(height, width, mode="RGB", seed=0):
    levels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    image = PIL.Image.fromarray(levels if seed % 2 else levels // 128 * 255).convert(mode)
    image.info["dpi"] = (300, 300)
    return image


def seen(pipeline, image, seed):
    torch.manual_seed(seed)
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            result = pipeline(image)
    except Exception as error:
        return type(error)
    if isinstance(result, PIL.Image.Image):
        own = result.mode, result.size, result.info, result.readonly, result is image, result.tobytes()
    else:
        strides = [stride for side, stride in zip(result.shape, result.stride()) if side > 1]
        is_dense = result.untyped_storage().nbytes() == result.nbytes
        own = result.dtype, result.shape, result.numpy().tobytes(), strides if is_dense else None
    return type(result), *own, torch.rand(1).item(), len(warned)


def assert_same(pipeline, image, seed=0):
    before, wanted = image.tobytes(), seen(pipeline, image, seed)
    with torch_tvcuda.enable():
        assert seen(pipeline, image, seed) == wanted, (seed, pipeline, image)
    assert image.tobytes() == before


def side(choose):
    return choose.choice([choose.randint(1, 12), choose.randint(60, 300), choose.randint(60, 300)])


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("interpolation", [Mode.BILINEAR, Mode.BICUBIC], ids=str)
def test_a_resize_is_pillows(mode, interpolation, cpu):
    choose = random.Random(0)
    with cpu.launches() as called:
        for seed in range(300):
            rows, columns, height, width = (side(choose) for _ in range(4))
            if seed % 3 == 0:  # about where Pillow 13 changes the order of its passes
                height = max(rows - 2 * (columns - width) + choose.randint(-2, 2), 1)
            pipeline = v1.Compose([v1.Resize((height, width), interpolation)])
            assert_same(pipeline, picture(rows, columns, mode, seed))
    assert len(called) > 150


def random_steps(api, choose):
    kind = choose.choice([Mode.BILINEAR, Mode.BILINEAR, Mode.BICUBIC, Mode.BICUBIC, Mode.NEAREST, Mode.LANCZOS])
    on_pictures = [
        api.Resize(choose.choice([side(choose), (side(choose), side(choose))]), kind, antialias=choose.random() < 0.9),
        api.RandomResizedCrop((side(choose), side(choose)), interpolation=kind),
        api.RandomResizedCrop(130, (0.9, 1), (1, 1), interpolation=kind),
        api.CenterCrop((side(choose), side(choose))),
        api.RandomApply([api.RandomHorizontalFlip(), api.RandomVerticalFlip()]),
        api.RandomHorizontalFlip(),
        api.RandomVerticalFlip(),
        api.RandomCrop(9, pad_if_needed=True),
        api.RandomRotation(9),
        api.ColorJitter(0.3),
        api.TrivialAugmentWide(),
        api.Lambda(lambda image: image.rotate(180)),
    ]
    endings = [
        [],
        [api.ToTensor(), api.Normalize([0.4], [0.3], choose.random() < 0.5), api.RandomErasing()],
        [api.PILToTensor(), api.RandomHorizontalFlip()],
        [api.PILToTensor(), api.ConvertImageDtype(torch.float32), api.Normalize([0.4], [0.3])],
        [v2.ToImage(), v2.RandomResizedCrop(20), v2.ToDtype(torch.float32, True)],
        [api.ToTensor(), api.ToPILImage()],
    ]
    return choose.choices(on_pictures, [3, 3, 1, 2, *[1] * 8], k=choose.randint(0, 4)) + choose.choice(endings)


@pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
def test_a_random_pipeline_is_pillows(api, cpu):
    with cpu.launches() as called:
        for seed in range(600):
            choose = random.Random(seed)
            image = picture(side(choose), side(choose), choose.choice(["RGB"] * 5 + ["L", "L", "RGBA", "P", "F"]), seed)
            assert_same(api.Compose(random_steps(api, choose) or [api.CenterCrop(5)]), image, seed)
    assert len(called) > 400


@pytest.mark.parametrize(
    "pipeline",
    [
        v1.Compose([v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
        v1.Compose([v1.RandomResizedCrop(224, (1, 1)), v1.RandomHorizontalFlip(1), v1.ToTensor()]),
        torch_tvcuda.Compose([v2.Resize(256), v2.CenterCrop(224), v2.ToImage(), v2.ToDtype(torch.float32, True)]),
        models.ResNet50_Weights.DEFAULT.transforms(),
        models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(),
    ],
    ids=["eval", "train", "ours", "classification", "segmentation"],
)
def test_from_an_unread_file_to_a_tensor_is_one_launch(pipeline, cpu):
    picture(375, 500).save(file := io.BytesIO(), "JPEG")
    wanted = (v2.Compose(pipeline.transforms) if type(pipeline) is torch_tvcuda.Compose else pipeline)(
        PIL.Image.open(file)
    )
    with torch_tvcuda.enable():
        pipeline(PIL.Image.open(file))  # the first resize also compares ours with Pillow's
        with cpu.must_launch(1):
            actual = pipeline(PIL.Image.open(file))
        with pytest.raises(OSError, match="truncated"):
            pipeline(PIL.Image.open(io.BytesIO(file.getvalue()[:9000])))
    assert type(actual) is type(wanted) and torch.equal(actual, wanted) and actual.stride() == wanted.stride()


def test_targets_follow_a_pil_image(cpu):
    boxes = tv_tensors.BoundingBoxes([[10.0, 20, 90, 100]], format="XYXY", canvas_size=(150, 200))
    sample = {"image": picture(150, 200), "boxes": boxes, "mask": tv_tensors.Mask(torch.randint(5, (150, 200)))}
    steps = [v2.RandomResizedCrop(140), v2.RandomHorizontalFlip(), v2.RandomCrop(139), v2.ToImage()]
    for seed in range(10):
        torch.manual_seed(seed)
        wanted = v2.Compose(steps)(sample)
        torch.manual_seed(seed)
        with cpu.must_launch():
            torch.testing.assert_close(torch_tvcuda.Compose(steps)(sample), wanted, rtol=0, atol=0)


def test_memory_that_pillow_does_not_own_or_keeps_in_several_blocks(cpu):
    mapped = PIL.Image.fromarray(np.asarray(picture(200, 210, "L")))
    assert mapped.readonly
    for image in (mapped, picture(2100, 2100)):
        with cpu.must_launch():
            assert_same(v1.Compose([v1.Resize(90), v1.ToTensor()]), image)


def test_a_result_outlives_its_image_and_shares_nothing_with_it(cpu):
    image, convert = picture(150, 160), torch_tvcuda.Compose([v2.PILToTensor(), v2.CenterCrop(150)])
    with cpu.must_launch(1):
        result, wanted = convert(image), v2.functional.pil_to_tensor(image)[..., 5:155]
    image.paste((1, 2, 3), (0, 0, 160, 150))
    assert image.getpixel((0, 0)) == (1, 2, 3) and not image.readonly
    del image
    gc.collect()
    assert torch.equal(result, wanted)


def test_a_pillow_with_other_arithmetic_keeps_its_resize(monkeypatch, request):
    resize = PIL.Image.Image.resize
    monkeypatch.setattr(
        PIL.Image.Image, "resize", lambda *given, **named: resize(*given, **named).point(lambda v: v | 1)
    )
    pillow._equals_this_pillow.cache_clear()
    request.addfinalizer(pillow._equals_this_pillow.cache_clear)
    assert_same(v1.Compose([v1.Resize(99)]), picture(150, 200))
    assert "cannot give the pixels" in str(torch_tvcuda.explain([v1.Resize(99)], picture(150, 200)))


@pytest.mark.parametrize("channels", [slice(0, 3), slice(1, 4)], ids=str)
@pytest.mark.parametrize("box", [(0, 0, 40, 50), (3, 4, 30, 46), (5, 2, 35, 20), (-2, 3, 30, 60)], ids=str)
def test_three_channels_of_four_are_resized_as_three_alone(channels, box, cpu):
    """As in Pillow's memory, but the tensor may end with the last channel."""
    image = torch.randint(256, (40, 50, 4), dtype=torch.uint8)[..., channels].permute(2, 0, 1)
    with cpu.must_launch(2):
        results = [torch_tvcuda.functional.resized_crop(each, *box, [17, 23]) for each in (image, image.contiguous())]
    assert torch.equal(*results)
