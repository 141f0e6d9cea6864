"""The transforms for our own operations fuse, and they and their functionals compile."""

import pickle

import pytest
import torch
from engine.test_operators import NAMED
from replay import ragged
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Mask

import torch_tvcuda
from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import noise
from torch_tvcuda.operations.records import OWN_OPERATIONS
from torch_tvcuda.transforms import CopyMakeBorder, Remap, Standardize, Threshold

MAP = noise((20, 22, 2), torch.float32) * 40 - 5
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)
PIPELINES = [
    ([CopyMakeBorder(3, -1, 40, 2, "wrap"), v2.Resize((9, 9)), Threshold(20, (250, 240, 230)), TO_FLOAT], 1),
    ([CopyMakeBorder(3, 1, 4, 2, value=(1, 2, 3)), v2.RandomHorizontalFlip(1), v2.RandomInvert(1)], 1),
    ([v2.CenterCrop(12), Remap(MAP, "bicubic", "reflect"), TO_FLOAT, v2.Normalize([0.5], [2])], 1),
    ([v2.Resize((30, 30)), Standardize(scale=50, shift=128), TO_FLOAT], 3),
    ([TO_FLOAT, Standardize(per_channel=False), v2.ToDtype(torch.float16)], 3),
]


@pytest.mark.parametrize(("transforms", "launches"), PIPELINES)
def test_fused_equals_one_by_one(transforms, launches, backend):
    images = backend.put(noise((2, 3, 24, 31), torch.uint8))
    pipeline = pickle.loads(pickle.dumps(Compose(transforms)))
    with backend.must_launch(launches):
        result = pipeline(images)
    assert len(torch_tvcuda.explain(pipeline, images).launches) == launches
    for transform in transforms:
        images = Compose([transform])(images) if transform.__module__.startswith("torchvision") else transform(images)
    assert torch.equal(result, images)


@pytest.mark.parametrize("transforms", [row[0] for row in PIPELINES])
def test_per_sample_equals_image_by_image(transforms, backend):
    images = [backend.put(image) for image in ragged(3, sides=(20, 30))]
    for result, image in zip(Compose(transforms, per_sample=True)(images), images):
        assert torch.equal(result, Compose(transforms)(image))


@pytest.mark.parametrize("per_sample", [False, True])
def test_targets_follow_a_border(per_sample):
    sample = (
        torch.ones(3, 4, 4),
        Mask(torch.ones(4, 4, dtype=torch.int64)),
        BoundingBoxes([0, 1, 2, 3], format="XYXY", canvas_size=(4, 4)),
    )
    pipeline = Compose(
        [CopyMakeBorder(1, 0, 2, -1, value=(1, 2, 3), mask_value=-100), Threshold(1, 1)], per_sample=per_sample
    )
    image, mask, boxes = pipeline([sample])[0] if per_sample else pipeline(sample)
    assert torch.equal(image[0] == 1, mask == 1) and mask[0, 0] == -100
    assert boxes.tolist() == [[2, 2, 4, 4]] and boxes.canvas_size == (5, 5)
    with pytest.raises(TypeError, match="Remap cannot move boxes"):
        Compose([Remap(MAP)])(sample)


@pytest.mark.parametrize("name", OWN_OPERATIONS)
def test_each_functional_compiles_whole(name, hardware):
    torch.compiler.reset()
    images = hardware.put(noise((2, 3, 12, 14), torch.float32))
    plain = [each.tolist() if torch.is_tensor(each) and each.ndim < 2 else each for each in NAMED[name]]

    def call(images):
        return getattr(functional, name)(images, *plain)

    torch.testing.assert_close(torch.compile(call, fullgraph=True)(images), call(images), rtol=0, atol=0)


@pytest.mark.parametrize("transforms", [row[0] for row in PIPELINES[:1] + PIPELINES[2:]])
def test_pipelines_compile_whole(transforms, hardware):
    torch.compiler.reset()
    images, pipeline = hardware.put(noise((2, 3, 24, 31), torch.uint8)), Compose(transforms)
    assert torch.equal(torch.compile(pipeline, fullgraph=True, backend="aot_eager")(images), pipeline(images))
