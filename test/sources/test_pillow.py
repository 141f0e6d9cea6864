"""A plan reads a PIL image where it lies."""

import gc
import io

import numpy as np
import PIL.Image
import pytest
import torch
from pictures import assert_same, picture
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda._compat.pillow import IS_SIMD
from torch_tvcuda.check.pipelines import MEAN, STD

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")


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
@pytest.mark.skipif(IS_SIMD, reason="its resize stays with it")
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


@pytest.mark.parametrize("channels", [slice(0, 3), slice(1, 4)], ids=str)
@pytest.mark.parametrize("box", [(0, 0, 40, 50), (3, 4, 30, 46), (5, 2, 35, 20), (-2, 3, 30, 60)], ids=str)
def test_three_channels_of_four_are_resized_as_three_alone(channels, box, cpu):
    """As in Pillow's memory, but the tensor may end with the last channel."""
    image = torch.randint(256, (40, 50, 4), dtype=torch.uint8)[..., channels].permute(2, 0, 1)
    with cpu.must_launch(2):
        results = [torch_tvcuda.functional.resized_crop(each, *box, [17, 23]) for each in (image, image.contiguous())]
    assert torch.equal(*results)
