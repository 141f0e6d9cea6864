"""Compose, and v2.Compose under enable(): the same results in fewer launches."""

import copy
import pickle
import random

import PIL.Image
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, FILTERS, noise
from torch_tvcuda.check.pipelines import MEAN, PIPELINES, STD

TO_FLOAT = v2.ToDtype(torch.float32, scale=True)


def seeded(pipeline, *inputs, seed=0):
    torch.manual_seed(seed)
    return pipeline(*inputs), torch.get_rng_state()


def assert_same_run(transforms, *inputs, seeds=range(4)):
    for seed in seeds:
        wanted = seeded(v2.Compose(transforms), *copy.deepcopy(inputs), seed=seed)
        actual = [seeded(torch_tvcuda.Compose(transforms), *copy.deepcopy(inputs), seed=seed)]
        with torch_tvcuda.enable():
            actual.append(seeded(v2.Compose(transforms), *copy.deepcopy(inputs), seed=seed))
        for run in actual:
            (leaves, tree), (wanted_leaves, wanted_tree) = map(torch.utils._pytree.tree_flatten, (run, wanted))
            assert tree == wanted_tree
            for leaf, wanted_leaf in zip(leaves, wanted_leaves):
                assert type(leaf) is type(wanted_leaf)
                assert (
                    leaf.dtype == wanted_leaf.dtype and torch.equal(leaf, wanted_leaf)
                    if torch.is_tensor(leaf)
                    else leaf == wanted_leaf
                )


@pytest.mark.parametrize("name", ["eval", "eval bicubic", "train"])
@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_headline_pipelines_are_one_launch_and_the_same_run(name, layout, cpu):
    images = ARRANGEMENTS[layout](noise((3, 375, 500), torch.uint8))
    with cpu.must_launch(2 * 20):
        assert_same_run(PIPELINES[name].transforms, images, seeds=range(20))
    assert torch_tvcuda.Compose(PIPELINES[name].transforms)(images).stride() == PIPELINES[name](images).stride()


@pytest.mark.parametrize("shape", [(3, 20, 30), (3, 200, 9), (3, 9, 200), (3, 2, 2)], ids=str)
@pytest.mark.parametrize("options", [{}, {"scale": (0.9, 1.0)}, {"scale": (0.5, 3.0), "ratio": (2, 5)}], ids=str)
def test_crop_boxes_are_torchvisions(shape, options):
    assert_same_run([v2.RandomResizedCrop(5, **options)], noise(shape, torch.uint8), seeds=range(50))


def random_transform(draw, dtype):
    size = [draw.randint(8, 40), draw.randint(8, 150)]
    choices = [
        v2.Resize(size, **draw.choice(FILTERS)),
        v2.RandomResizedCrop(size, **draw.choice(FILTERS)),
        v2.CenterCrop(size),
        v2.RandomCrop(size, padding=2, pad_if_needed=True, padding_mode=draw.choice(["constant", "edge"])),
        v2.Pad(
            [draw.randint(0, 3) for _ in range(4)],
            fill=1,
            padding_mode=draw.choice(["constant", "edge", "reflect", "symmetric"]),
        ),
        v2.RandomHorizontalFlip(0.8),
        v2.RandomVerticalFlip(0.8),
        v2.ToDtype(draw.choice([torch.uint8, torch.float16, torch.bfloat16, torch.float32]), scale=True),
    ]
    return draw.choice(choices + [v2.Normalize(MEAN, STD, inplace=draw.random() < 0.5)] * dtype.is_floating_point)


def test_fused_equals_unfused_bit_for_bit(backend):
    saved = 0
    for seed in range(60 if backend.name == "emulated" else 600):
        draw = random.Random(seed)
        dtype = draw.choice([torch.uint8, torch.uint8, torch.float16, torch.float32])
        layout, shape = (
            draw.choice(list(ARRANGEMENTS.values())),
            (*draw.choice([(), (2,)]), 3, draw.randint(8, 50), draw.randint(8, 200)),
        )
        images = lambda: backend.put(layout(noise(shape, dtype, seed)))  # noqa: B023, E731
        transforms, unfused = [], images()
        torch.manual_seed(seed)
        with backend.launches() as separate:
            for _ in range(draw.randint(2, 7)):
                transforms.append(random_transform(draw, unfused.dtype))
                unfused = torch_tvcuda.Compose(transforms[-1:])(unfused)
        with backend.launches() as together:
            fused, _ = seeded(torch_tvcuda.Compose(transforms), images(), seed=seed)
        torch.testing.assert_close(fused, unfused, rtol=0, atol=0, equal_nan=True, msg=f"seed {seed}: {transforms}")
        saved += len(separate) - len(together)
    assert saved > seed


@pytest.mark.parametrize(
    ("transforms", "launches"),
    [
        ([v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip(1), TO_FLOAT, v2.Normalize(MEAN, STD)], ["gather"]),
        ([v2.RandomHorizontalFlip(1), v2.Pad(3), v2.Resize(20), v2.RandomVerticalFlip(1)], ["resample"]),
        ([v2.ToImage(), v2.Compose([v2.Resize(20), v2.RandomApply([TO_FLOAT], 1)]), v2.ToPureTensor()], ["resample"]),
        ([v2.CenterCrop(9), TO_FLOAT, v2.Normalize(MEAN, STD, inplace=True), v2.CenterCrop(5)], ["pixel"]),
        ([v2.Resize(20), v2.Pad(2), TO_FLOAT], ["resample", "gather"]),
        ([v2.Resize(20), lambda images: 255 - images, v2.CenterCrop(9), TO_FLOAT], ["resample", "pixel"]),
        ([TO_FLOAT, *[v2.Normalize([0.1], [1.1])] * 40], ["pixel", "pixel"]),
        ([v2.CenterCrop(20), v2.RandomCrop(9)], []),
    ],
)
def test_launch_counts(transforms, launches, cpu):
    images = noise((3, 32, 32), torch.uint8)
    with cpu.launches() as called:
        torch_tvcuda.Compose(transforms)(images)
    assert called == launches
    assert [launch.family for launch in torch_tvcuda.explain(transforms, images).launches] == launches
    assert_same_run(transforms, images)


def detection_sample():
    return tv_tensors.Image(noise((3, 40, 50), torch.uint8)), {
        "boxes": tv_tensors.BoundingBoxes([[3.0, 4, 30, 35]], format="XYXY", canvas_size=(40, 50)),
        "mask": tv_tensors.Mask(noise((40, 50), torch.uint8)),
        "wide mask": tv_tensors.Mask(noise((2, 40, 50), torch.uint8).long()),
        "labels": torch.tensor([3]),
        "name": "a",
    }


def test_targets_and_containers_come_out_as_torchvision_makes_them(cpu):
    transforms = [
        v2.Resize(45),
        v2.RandomCrop(50, pad_if_needed=True, fill={tv_tensors.Image: (1, 2, 3), "others": 7}),
        v2.RandomHorizontalFlip(),
        v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        v2.Normalize(MEAN, STD),
    ]
    with cpu.must_launch():
        assert_same_run(transforms, *detection_sample())
        assert_same_run([*transforms, lambda sample: sample[::-1], v2.ToPureTensor()], list(detection_sample()))


def test_only_the_first_plain_tensor_is_an_image():
    assert_same_run([v2.RandomResizedCrop(9), TO_FLOAT], noise((3, 20, 30), torch.uint8), torch.ones(3, 5, 5), 7)


def test_pil_images_run_on_torchvision_until_they_are_tensors(cpu):
    picture = PIL.Image.fromarray(noise((30, 40, 3), torch.uint8).numpy())
    with cpu.must_launch(2 * 4):
        assert_same_run([v2.RandomResizedCrop(20), v2.ToImage(), v2.RandomHorizontalFlip(), TO_FLOAT], picture)


def test_in_place_changes_the_input_exactly_when_torchvision_does():
    normalize = v2.Normalize(MEAN, STD, inplace=True)
    for transforms in (
        [v2.CenterCrop(4), normalize, v2.RandomVerticalFlip(1)],
        [v2.RandomVerticalFlip(1), normalize],
        [TO_FLOAT, normalize],
    ):
        ours, theirs = noise((3, 8, 8), torch.float32), noise((3, 8, 8), torch.float32)
        assert torch.equal(torch_tvcuda.Compose(transforms)(ours), v2.Compose(transforms)(theirs))
        assert torch.equal(ours, theirs)


def test_hooks_subclasses_and_changed_attributes_are_honoured():
    class Doubled(v2.CenterCrop):
        def transform(self, inpt, params):
            return super().transform(inpt, params) * 2

    hooked, replaced, resize = v2.Resize(12), v2.RandomVerticalFlip(1), v2.Resize(20)
    hooked.register_forward_hook(lambda module, inputs, output: output + 1)
    replaced.transform = lambda inpt, params: inpt - 3
    transforms, images = [resize, Doubled(15), hooked, replaced, TO_FLOAT], noise((3, 30, 30), torch.uint8)
    assert_same_run(transforms, images)
    resize.size, resize.interpolation = [17], InterpolationMode.BICUBIC
    assert_same_run(transforms, images)


def test_pickles_by_its_public_name():
    pipeline, images = torch_tvcuda.Compose(PIPELINES["eval"].transforms), noise((3, 50, 60), torch.uint8)
    stored = pickle.dumps(pipeline)
    assert b"torch_tvcuda." not in stored
    assert torch.equal(pickle.loads(stored)(images), pipeline(images))


def test_explain_reports_launches_bytes_and_fallbacks():
    from expecttest import assert_expected_inline

    def brighten(images):
        return images + 1

    pipeline = v2.Compose([v2.Resize(256), v2.CenterCrop(224), brighten, TO_FLOAT, v2.ToDtype(torch.float64)])
    assert_expected_inline(
        str(torch_tvcuda.explain(pipeline, noise((3, 375, 500), torch.uint8))),
        """\
2 launches, 2 fallbacks
  1. resample: read 375x500 uint8, resize to 256x341, write 224x224 uint8; reads 323,313 bytes, writes 150,528
  2. not fused: brighten runs as it is, because we cannot record it
  3. pixel: read 224x224 uint8, multiply, write 224x224 float32; reads 150,528 bytes, writes 602,112
  4. not fused: to_dtype runs as it is, because dtype must be uint8, float16, bfloat16 or float32, got torch.float64""",
    )


def test_explain_changes_neither_the_example_nor_the_generator():
    images, state = torch.ones(3, 8, 8), torch.get_rng_state()
    torch_tvcuda.explain([v2.Normalize(MEAN, STD, inplace=True), v2.RandomResizedCrop(4)], {"image": images})
    assert torch.equal(images, torch.ones(3, 8, 8))
    assert torch.equal(state, torch.get_rng_state())
