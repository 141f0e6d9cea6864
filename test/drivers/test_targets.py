"""In a per-sample pipeline, masks, boxes and keypoints follow their own image."""

import pytest
import torch
from replay import ragged, recorded, replayed
from torch.utils._pytree import tree_flatten
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask

import torch_tvcuda
from torch_tvcuda import Compose
from torch_tvcuda.check.cases import noise

GEOMETRY = [
    v2.Resize(17),
    v2.RandomResizedCrop((11, 18)),
    v2.CenterCrop(9),
    v2.RandomCrop(30, 2, pad_if_needed=True, fill={Mask: 7, "others": 1}),
    v2.RandomZoomOut({Mask: 1, "others": 0}, (1, 2)),
    v2.ScaleJitter((40, 30), (0.4, 2)),
    v2.RandomHorizontalFlip(),
    v2.RandomVerticalFlip(),
    v2.RandomRotation(80, v2.InterpolationMode.BILINEAR, center=(5, 8), fill=1),
    v2.RandomAffine(20, (0.2, 0.1), (0.7, 1.2), (-9, 5, 2, 8)),
    v2.RandomPerspective(),
    v2.RandomApply([v2.Pad(3), v2.RandomResizedCrop(9), v2.RandomInvert()]),
]


def target_of(image, objects, box_format="XYXY", dtype=torch.float32, clamping="soft"):
    size = tuple(image.shape[-2:])
    corners = (torch.rand(objects, 2, 2).sort(1).values * torch.tensor(size[::-1])).flatten(1)
    boxes = BoundingBoxes(corners.to(dtype), format="XYXY", canvas_size=size, clamping_mode=clamping)
    return {
        "boxes": v2.ConvertBoundingBoxFormat(box_format)(boxes),
        "labels": torch.arange(objects),
        "masks": Mask(torch.randint(2, (objects, *size), dtype=torch.uint8)),
        "points": KeyPoints(corners.view(objects, 2, 2).to(dtype), canvas_size=size),
        "name": f"{objects} objects",
    }


def assert_samples_match(actual, wanted, tolerance):
    (actual, tree), (wanted, wanted_tree) = tree_flatten(actual), tree_flatten(wanted)
    assert tree == wanted_tree
    for ours, theirs in zip(actual, wanted):
        assert type(ours) is type(theirs) and getattr(ours, "__dict__", 0) == getattr(theirs, "__dict__", 0)
        if isinstance(ours, torch.Tensor):
            allowed = tolerance if isinstance(ours, (BoundingBoxes, KeyPoints)) else isinstance(ours, Image)
            torch.testing.assert_close(ours, theirs, rtol=0, atol=float(allowed), check_device=False)


@pytest.mark.parametrize(
    "style",
    [("XYXY", torch.float32, "soft"), ("CXCYWH", torch.float32, None), ("XYWH", torch.int64, "hard")],
    ids=lambda style: style[0],
)
@pytest.mark.parametrize("transform", GEOMETRY, ids=lambda transform: type(transform).__name__)
def test_targets_equal_torchvisions(transform, style, hardware):
    if isinstance(transform, v2.RandomPerspective) and style[0] != "XYXY":
        style = "XYXY", *style[1:]  # torchvision takes a box's corners before it casts
    images = [Image(image) for image in ragged(12)]
    targets = [target_of(image, 1 + index % 3, *style) for index, image in enumerate(images)]
    pipeline = Compose([transform], per_sample=True)
    assert torch_tvcuda.explain(pipeline, (images, targets)).fallbacks == []
    moved = [
        {key: value if key == "name" else value.to(hardware.device) for key, value in each.items()} for each in targets
    ]
    with recorded() as log, hardware.must_launch():
        results, new_targets = pipeline([image.to(hardware.device) for image in images], moved)
    for index, sample in enumerate(zip(images, targets)):
        wanted = replayed([transform], sample, index, log)
        # A perspective is solved in float32 by torchvision, whose error may carry an integer over.
        tolerance = 2e-4 if style[1].is_floating_point else isinstance(transform, v2.RandomPerspective)
        assert_samples_match((results[index].as_subclass(Image), new_targets[index]), wanted, tolerance)


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.bool, torch.int16, torch.int32, torch.int64, torch.float32], ids=str
)
@pytest.mark.parametrize("dense", [False, True], ids=["list", "dense"])
def test_mask_labels_are_exact(dtype, dense, backend):
    """Each pixel's label is a function of its colour, and stays so."""
    labels = torch.arange(256) * 7 % 251
    labels = (labels + (torch.iinfo(dtype).max - 255 if dtype.is_signed and not dtype.is_floating_point else 0)).to(
        dtype
    )
    images = list(noise((4, 3, 20, 24), torch.uint8)) if dense else ragged(4)
    masks = [Mask(backend.put(labels[image[0].long()].mT.contiguous().mT)) for image in images]
    images = [backend.put(image) for image in images]
    if dense:
        images, masks = torch.stack(images), Mask(torch.stack(masks))
    fill = {Mask: labels[9].item(), "others": 9}
    transforms = [
        v2.RandomZoomOut(fill),
        v2.RandomRotation(30, fill=fill),
        v2.RandomResizedCrop(16, interpolation="nearest"),
    ]
    with backend.must_launch(6):
        images, masks = Compose([*transforms, v2.RandomHorizontalFlip()], per_sample=True)(images, masks)
    assert type(masks) is Mask and masks.dtype == dtype and masks.is_contiguous()
    assert torch.equal(masks.cpu(), labels[images[:, 0].long().cpu()])


def test_the_detection_recipe(cpu):
    images = [Image(image) for image in ragged(16, sides=(30, 60))]
    samples = [(image, target_of(image, index % 4)) for index, image in enumerate(images)]
    transforms = [
        v2.RandomPhotometricDistort(),
        v2.RandomResizedCrop(24, (0.1, 0.3)),
        v2.RandomHorizontalFlip(),
        v2.SanitizeBoundingBoxes(),
        v2.ToDtype({Image: torch.float32, Mask: torch.int64, "others": None}, scale=True),
        v2.ConvertBoundingBoxFormat("CXCYWH"),
    ]
    with recorded() as log, cpu.must_launch(4):
        results = Compose(transforms, per_sample=True)(samples)
    assert sum(len(target["labels"]) for _, target in results) < sum(len(target["labels"]) for _, target in samples)
    for index, sample in enumerate(samples):
        assert_samples_match(results[index], replayed(transforms, sample, index, log), 1e-4)


def test_what_depends_on_boxes_goes_image_by_image():
    images = ragged(6, sides=(30, 60))
    targets = [target_of(image, 3) for image in images]
    pipeline = Compose(
        [v2.RandomIoUCrop(), v2.Resize((8, 8)), v2.SanitizeBoundingBoxes(), v2.ToPureTensor()], per_sample=True
    )
    batch, targets = pipeline(images, targets)
    assert batch.shape == (6, 3, 8, 8)
    assert all(
        type(each["boxes"]) is torch.Tensor and each["masks"].shape == (len(each["boxes"]), 8, 8) for each in targets
    )


def test_rotated_boxes_follow():
    images = ragged(3)
    boxes = [BoundingBoxes([[5.0, 6, 4, 2, 30]], format="CXCYWHR", canvas_size=image.shape[1:]) for image in images]
    flip = v2.RandomHorizontalFlip(1)
    for ours, theirs in zip(zip(*Compose([flip], per_sample=True)(images, boxes)), zip(images, boxes)):
        assert_samples_match(ours, flip(theirs), 0)


@pytest.mark.parametrize("inside", [False, True])
def test_mixup_and_cutmix_work_after_it(inside):
    mix = v2.RandomChoice([v2.MixUp(num_classes=4), v2.CutMix(num_classes=4)])
    transforms = [v2.RandomResizedCrop(8), v2.ToDtype(torch.float32, True)]
    pipeline = Compose([*transforms, mix] if inside else transforms, per_sample=True)
    result = pipeline(
        [torch.full((3, 9, 9 + index), 51 * index, dtype=torch.uint8) for index in range(4)], torch.arange(4)
    )
    images, labels = result if inside else mix(*result)
    assert labels.shape == (4, 4) and labels.max() < 1
    torch.testing.assert_close(images.mean((1, 2, 3)), labels @ torch.arange(4.0) / 5)


def test_targets_that_do_not_match_are_named():
    images = ragged(3)
    targets = [target_of(image, 2) for image in images]
    pipeline = Compose([v2.RandomHorizontalFlip()], per_sample=True)
    other = target_of(torch.empty(3, 5, 6), 2)
    for wrong, message in [
        (targets[:2], r"argument 1\['boxes'\] has 2 items, but there are 3 images"),
        (torch.arange(4), "argument 1 has 4 items"),
        ([*targets[:2], {**targets[2], "masks": other["masks"]}], r"item 2 of argument 1\['masks'\] has size \(5, 6\)"),
        (
            [targets[0], {**targets[1], "boxes": other["boxes"]}, targets[2]],
            r"item 1 of argument 1\['boxes'\] has size",
        ),
        ([*targets[:2], {"boxes": targets[2]["boxes"]}], "item 2 of argument 1 does not have the keys"),
        (targets[0]["boxes"], "argument 1 must be a list with one BoundingBoxes for each image"),
    ]:
        with pytest.raises(ValueError, match=message):
            pipeline(images, wrong)
