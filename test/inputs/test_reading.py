"""Compose reads a sample or a batch by one rule, and raises where that leaves a doubt."""

import collections
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchvision import models, transforms
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, Video

import torch_tvcuda
from torch_tvcuda import Compose, collate, uncollate
from torch_tvcuda.check.cases import noise

FLIP = v2.RandomHorizontalFlip(1)
IMAGES = noise((4, 3, 8, 10), torch.uint8)
MASKS = IMAGES[:, 0].long()
ALIKE = IMAGES[:1].repeat(32, 1, 1, 1)
both_modes = pytest.mark.parametrize("per_sample", [False, True])


def each(*steps, **options):
    return Compose(steps, per_sample=True, **options)


class OwnFlip(v2.RandomHorizontalFlip):
    pass


@pytest.mark.parametrize("flip", [FLIP, OwnFlip(1)], ids=["fused", "as it is"])
@pytest.mark.parametrize(
    "label", [2, 0.5, torch.tensor(2), torch.tensor([1.0, 0, 0]), torch.eye(2), np.arange(3)], ids=str
)
@pytest.mark.parametrize("collate_fn", [collate, torch.utils.data.default_collate, list])
def test_a_label_before_the_image(collate_fn, label, flip):
    samples = [{"label": label * index, "image": image} for index, image in enumerate(IMAGES)]
    result = each(flip)(collate_fn(samples))
    for ours, sample in zip(result if collate_fn is list else uncollate(result), samples, strict=True):
        assert torch.equal(ours["image"], sample["image"].flip(-1)) and np.array_equal(ours["label"], sample["label"])
    for per_sample in (False, True):
        same, image = Compose([flip], per_sample=per_sample)(label, IMAGES[0])
        assert same is label or np.array_equal(same, label)
        assert type(image) is torch.Tensor and torch.equal(image, IMAGES[0].flip(-1))


@both_modes
def test_a_label_before_the_image_of_a_policy_or_a_mix(per_sample):
    batch = {"label": torch.arange(4), "image": IMAGES / 255}
    result = Compose([v2.RandAugment(), v2.MixUp(num_classes=4, alpha=50.0)], per_sample=per_sample)(batch)
    assert result["label"].shape == (4, 4) and type(result["image"]) is torch.Tensor
    mixed = Compose([v2.MixUp(num_classes=4, alpha=50.0)], per_sample=per_sample)(batch)
    assert torch.allclose(mixed["image"], torch.einsum("ij,jchw->ichw", mixed["label"], batch["image"]))


@pytest.mark.parametrize(
    "parts",
    [
        (ALIKE,),
        (ALIKE[:, None],),
        (ALIKE, torch.arange(32)),
        (torch.arange(32), ALIKE),
        ({"image": ALIKE}, torch.arange(32)),
        (Image(ALIKE), Image(ALIKE)),
        (Image(ALIKE), Mask(ALIKE[:, :1])),
    ],
    ids=["alone", "clips", "labels", "labels first", "a dict", "two views", "masks"],
)
def test_a_loaders_list_is_its_arguments(parts):
    results = []
    for given in ([list(parts)], [parts], parts):
        torch.manual_seed(0)
        results.append(torch.utils._pytree.tree_leaves(each(v2.RandomCrop(4))(*given)))
    torch.testing.assert_close(results[0], results[2], rtol=0, atol=0)
    torch.testing.assert_close(results[1], results[2], rtol=0, atol=0)
    assert all(len(tensor.unique(dim=0)) > 8 for tensor in results[0])


def test_a_real_loaders_list():
    [batch] = DataLoader(TensorDataset(ALIKE), 32)
    [images] = each(v2.RandomCrop(4))(batch)
    assert len(images.unique(dim=0)) > 8


@pytest.mark.parametrize(
    "pack", [tuple, lambda pair: {"views": pair, "label": 3}, lambda pair: collections.namedtuple("Pair", "a b")(*pair)]
)
def test_a_tuple_of_images_shares_a_draw(pack):
    for _ in range(10):
        first, second, *_ = torch.utils._pytree.tree_leaves(each(v2.RandomCrop(4))(pack((Image(IMAGES[0]),) * 2)))
        assert first.shape == (3, 4, 4) and torch.equal(first, second)


def test_tuples_side_by_side_are_a_batch():
    images, labels = each(v2.RandomCrop(4))(tuple(zip(*zip(ALIKE, range(32)))))
    assert len(images.unique(dim=0)) > 8 and list(labels) == list(range(32))


def test_clips_in_a_list():
    clip, pipeline = ALIKE[:5], each(v2.RandomCrop(4))
    for results in (pipeline([Video(clip)]), pipeline([clip, clip[..., 1:]]), pipeline([clip] * 3, [0, 1, 2])[0]):
        assert all(len(result.unique(dim=0)) == 1 for result in results)
    with pytest.raises(ValueError, match=r"2 clips of 5 frames, or 2 batches.*tv_tensors.Video"):
        pipeline([clip, clip])


@both_modes
@pytest.mark.parametrize("step", [v2.RandomHorizontalFlip(0), v2.Resize(4), v2.RandomApply([v2.Pad(1)], 1), OwnFlip()])
@pytest.mark.parametrize(
    ("inputs", "name"),
    [
        ((IMAGES, MASKS), "argument 1"),
        (([IMAGES, MASKS[:, None]],), r"the \w+\[1\]"),
        (({"image": Image(IMAGES), "depth": MASKS.float()},), "depth"),
        ((IMAGES[0], MASKS[0]), "argument 1"),
        ((IMAGES[0], {"mask": MASKS[0].numpy()}), "mask"),
        ((v2.functional.to_pil_image(IMAGES[0]), MASKS[0]), "argument 1"),
    ],
)
def test_a_target_that_lost_its_type_is_named(inputs, name, step, per_sample):
    with pytest.raises(ValueError, match=f"{name}.*tv_tensors.Mask"):
        Compose([v2.RandomInvert(), step], per_sample=per_sample)(*inputs)


def test_so_is_one_that_collate_has_packed():
    samples = [(image[..., index:], mask[..., index:]) for index, (image, mask) in enumerate(zip(IMAGES, MASKS))]
    for batch in (collate(samples), samples):
        with pytest.raises(ValueError, match=r"the batch\[1\].*tv_tensors.Mask"):
            each(FLIP)(batch)


@both_modes
def test_it_may_stay_untyped_while_no_pixel_moves(per_sample):
    images, masks = Compose([v2.RandomInvert(1)], per_sample=per_sample)(IMAGES, MASKS)
    assert torch.equal(images, ~IMAGES) and masks is MASKS
    images, masks = Compose([lambda image, mask: (image, Mask(mask)), FLIP], per_sample=per_sample)(IMAGES, MASKS)
    assert torch.equal(masks, MASKS.flip(-1))


@pytest.mark.parametrize(
    "inputs",
    [(IMAGES[0], IMAGES[1]), ([IMAGES[0], IMAGES[1, :, 2:]],), (MASKS, IMAGES), (torch.ones(5, 17, 3), IMAGES[0])],
    ids=["a pair", "a list", "masks first", "points first"],
)
def test_two_untyped_images_are_refused(inputs):
    with pytest.raises(ValueError, match="could both be images"):
        Compose([v2.RandomInvert()])(*inputs)


@both_modes
@pytest.mark.parametrize("converter", [v2.ToImage(), transforms.ToTensor(), v2.ToPILImage()], ids=str)
@pytest.mark.parametrize("channels", [slice(None), 0], ids=["RGB", "grey"])
def test_an_array_has_the_layout_that_a_later_step_reads(channels, converter, per_sample):
    array = IMAGES[0].movedim(0, -1).numpy()[..., channels]
    wanted = v2.Resize((4, 4))(converter(array[:, ::-1].copy()))
    for before in ([FLIP], [np.array, FLIP], [OwnFlip(1)]):
        pipeline = Compose([*before, converter, v2.Resize((4, 4))], per_sample=per_sample)
        for result in (pipeline(array), *(pipeline([array, array]) if per_sample else ())):
            assert np.array_equal(result, wanted)


def test_a_sample_is_read_again_once_its_types_change():
    array = IMAGES[0].movedim(0, -1).numpy()
    assert all(torch.equal(each, IMAGES[0].flip(-1)) for each in Compose([v2.ToImage(), FLIP])(array, array))
    with pytest.raises(ValueError, match="argument 1 has the image's height and width"):
        Compose([FLIP, v2.ToPureTensor(), FLIP])(Image(IMAGES[0]), Mask(MASKS[0]))


@both_modes
def test_layout_holds_for_every_image_and_mask(per_sample):
    image, labels = IMAGES[0].movedim(0, -1), MASKS[0]
    targets = {"last": Mask(labels[..., None]), "flat": Mask(labels), "planes": Mask(MASKS), "view": Image(image)}
    pipeline = Compose([FLIP], per_sample=per_sample, layout="HWC")
    sample = {"label": 1, "image": Image(image), **targets}
    for result in (pipeline(sample), *(pipeline([sample, sample]) if per_sample else ())):
        assert [type(part) for part in result.values()] == [type(part) for part in sample.values()]
        for key in ("image", *targets):
            assert torch.equal(result[key], sample[key].flip(-1 if key == "planes" else 1)), key
    with pytest.raises(ValueError, match=r"argument 1 has shape \(5, 5, 1\), but its image is 8 x 10"):
        pipeline(image, Mask(torch.ones(5, 5, 1)))


@both_modes
def test_an_array_in_any_container(per_sample):
    array, pipeline = IMAGES[0].numpy(), Compose([FLIP], per_sample=per_sample)
    for image in (pipeline({"label": 1, "x": array})["x"], pipeline((array, 1))[0], pipeline(1, array)[1]):
        assert torch.equal(image, IMAGES[0].flip(-1))


@both_modes
def test_a_producer_that_speaks_only_dlpack(per_sample):
    producer = SimpleNamespace(__dlpack__=IMAGES.__dlpack__, __dlpack_device__=IMAGES.__dlpack_device__)
    assert torch.equal(Compose([FLIP], per_sample=per_sample)([producer, torch.arange(4)])[0], IMAGES.flip(-1))


def test_to_image_splits_no_launch(cpu):
    with cpu.must_launch(1):
        Compose([v2.RandomResizedCrop(4), v2.ToImage(), FLIP])(IMAGES[0], 3)


def test_arrays_through_collate(cpu):
    with cpu.must_launch(1):
        images, _ = each(v2.CenterCrop(8), FLIP, layout="HWC")(collate([(x.numpy(), 0) for x in IMAGES.movedim(1, -1)]))
    assert torch.equal(images, IMAGES[..., 1:9].flip(-1).movedim(1, -1))


@both_modes
@pytest.mark.parametrize("sample", ["a path", {"label": 1}, (torch.arange(3), 2), None, ["a", "b"]], ids=str)
def test_a_sample_without_an_image_is_refused(sample, per_sample):
    with pytest.raises(TypeError, match="RandomHorizontalFlip found no image"):
        Compose([FLIP], per_sample=per_sample)(sample)


@both_modes
def test_the_users_own_step_may_take_anything(per_sample):
    assert torch.equal(Compose([lambda path: IMAGES[0], FLIP], per_sample=per_sample)("a path"), IMAGES[0].flip(-1))
    assert torch.equal(Compose([FLIP], per_sample=per_sample)(Mask(MASKS[0])), MASKS[0].flip(-1))


def test_a_packed_needs_per_sample():
    packed = collate(list(IMAGES))
    for inputs in ((packed,), (packed, torch.arange(4)), (IMAGES, packed)):
        with pytest.raises(TypeError, match="a Packed needs per_sample=True"):
            Compose([FLIP])(*inputs)


@pytest.mark.parametrize(
    "step",
    [
        v2.Normalize([1], [2], inplace=True),
        transforms.Normalize([1], [2], inplace=True),
        v2.RandomErasing(1, inplace=True),
        transforms.RandomErasing(1, inplace=True),
        v2.Lambda(torch.neg_, torch.Tensor),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "given", [lambda x: x, lambda x: x[0], Video, list, lambda x: x.numpy(), lambda x: x[0].numpy()]
)
def test_per_sample_never_changes_its_input(given, dtype, step):
    images = IMAGES.to(dtype)
    result = each(v2.CenterCrop(8), step)(given(images))
    assert torch.equal(images, IMAGES) and not torch.equal(result, each(v2.CenterCrop(8))(given(images)))


@both_modes
@pytest.mark.parametrize("shape", [(8, 10), (8, 10, 1), (1, 1, 3)], ids=str)
def test_a_read_only_array_is_not_written_after_to_image(shape, per_sample):
    array = np.frombuffer(bytes(4 * np.prod(shape)), np.float32).reshape(shape)
    result = Compose([v2.ToImage(), v2.Normalize([1], [2], inplace=True)], per_sample=per_sample)(array)
    assert not array.any() and result.eq(-0.5).all()


@pytest.mark.parametrize(
    ("odd", "step"),
    [
        (IMAGES[1, :1], v2.RGB()),
        (IMAGES[1] / 255, v2.ToDtype(torch.uint8, scale=True)),
        (PIL.Image.new("RGB", (10, 8), (1, 2, 3)), v2.ToImage()),
    ],
    ids=["channels", "dtype", "type"],
)
def test_images_need_agree_only_when_the_pipeline_ends(odd, step):
    images, steps = [IMAGES[0], odd], [v2.CenterCrop(6), step, FLIP]
    assert torch.equal(each(*steps)(images), torch.stack([v2.Compose(steps)(image) for image in images]))
    with pytest.raises((TypeError, ValueError), match="item 1 of the batch has"):
        each(FLIP)(images)


@both_modes
@pytest.mark.parametrize("angle", [12, 30, 45, 171])
def test_an_expanded_canvas_has_the_images_size(angle, per_sample):
    targets = (
        BoundingBoxes([[1, 2, 30, 40]], format="XYXY", canvas_size=(48, 64)),
        KeyPoints([[3, 4]], canvas_size=(48, 64)),
    )
    pipeline = Compose([v2.RandomRotation((angle, angle), expand=True), FLIP], per_sample=per_sample)
    [(image, *targets)] = pipeline([(torch.ones(3, 48, 64), *targets)])
    assert [target.canvas_size for target in targets] == [image.shape[-2:]] * 2


@pytest.mark.parametrize("shape", [(2, 0, 4, 4), (0, 3, 4, 4), (2, 0, 3, 4, 4)], ids=str)
def test_an_empty_batch(shape):
    assert each(FLIP, v2.Resize((2, 3)))(torch.ones(shape)).shape == (*shape[:-2], 2, 3)


def test_a_choices_weights_need_not_sum_to_one():
    choice = v2.RandomChoice([v2.Identity(), v2.RandomInvert(1)])
    choice.p = [1, 3]
    assert each(choice)(torch.zeros(4000, 1, 1, 1)).mean().item() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    "make", [v2.Pad, lambda *padding, **mode: v2.RandomCrop(4, *padding, **mode)], ids=["Pad", "RandomCrop"]
)
@pytest.mark.parametrize(("mode", "widest", "error"), [("reflect", 7, RuntimeError), ("symmetric", 8, IndexError)])
def test_a_reflection_is_checked_as_for_one_image(mode, widest, error, make):
    for images in (IMAGES, [torch.ones(3, 20, 20).byte(), IMAGES[0]]):
        each(make(widest, padding_mode=mode))(images)
        with pytest.raises(error, match=f"too small for its {mode} padding"):
            each(make(widest + 1, padding_mode=mode))(images)
    with pytest.raises(error):
        make(widest + 1, padding_mode=mode)(IMAGES[0])


@pytest.mark.parametrize("kind", [Compose, v2.Compose, transforms.Compose])
def test_an_existing_compose_becomes_per_sample(kind):
    assert len(Compose(kind([v2.RandomCrop(4)]), per_sample=True)(ALIKE).unique(dim=0)) > 8


def test_uncollate_gives_what_a_detector_takes():
    def sample(side):
        boxes = BoundingBoxes([[1.0, 2, 20, 30]] * (side // 20), format="XYXY", canvas_size=(side, 40))
        return torch.rand(3, side, 40), {
            "boxes": boxes,
            "labels": torch.ones(len(boxes), dtype=torch.int64),
            "id": side,
        }

    images, targets = each(FLIP)(collate([sample(40), sample(60)]))
    targets = uncollate(targets)
    assert [(len(target["boxes"]), target["id"]) for target in targets] == [(2, 40), (3, 60)]
    model = models.detection.ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None, num_classes=2)
    assert all(loss.isfinite() for loss in model(images, targets).values())


def test_explain_takes_targets(cpu):
    assert len(torch_tvcuda.explain(each(FLIP), IMAGES, Mask(MASKS)).launches) == 2
    assert len(torch_tvcuda.explain(v2.Compose([FLIP]), IMAGES, Mask(IMAGES[:, 0])).launches) == 2


def test_a_batch_is_freed_without_the_cycle_collector():
    images = IMAGES.clone()
    alive = weakref.ref(images)
    gc.disable()
    try:
        each(FLIP)({"image": images}), Compose([FLIP], layout="NCHW")(images, 1)
        del images
        assert alive() is None
    finally:
        gc.enable()
