"""A remembered plan serves only calls that would have made the same one."""

import random
from unittest import mock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torchvision import models, transforms, tv_tensors
from torchvision.transforms import InterpolationMode, v2

import torch_tvcuda
from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.engine import cache
from torch_tvcuda.engine.plan import Plan


def evaluation():
    steps = v2.Resize(12), v2.CenterCrop(10), v2.ToDtype(torch.float32, True), v2.Normalize([0.5] * 3, [0.25] * 3)
    return v2.Compose(list(steps))


def assert_same_as_torchvision(pipeline, image):
    wanted = pipeline(image.clone())
    with torch_tvcuda.enable():
        for _ in range(2):
            actual = pipeline(image.clone())
            assert type(actual) is type(wanted)
            torch.testing.assert_close(actual, wanted, rtol=0, atol=0.02)


@pytest.mark.parametrize(
    "make",
    [
        evaluation,
        lambda: torch_tvcuda.Compose(evaluation().transforms),
        lambda: v2.Compose([v2.ToImage(), v2.Pad(2, (1, 2, 3)), v2.Grayscale()]),
        lambda: transforms.Compose([transforms.Resize(12), transforms.ConvertImageDtype(torch.float32)]),
        models.ResNet18_Weights.DEFAULT.transforms,
        lambda: lambda image: functional.resize(image, [7, 9], InterpolationMode.BICUBIC),
        lambda: lambda image: torch.ops.tvcuda.to_dtype(image, torch.float16, True),
    ],
)
def test_a_second_call_launches_without_planning(make, backend):
    call, first, second = make(), *backend.put(noise((2, 3, 20, 30), torch.uint8))
    with torch_tvcuda.enable():
        wanted = call(second)
        cache.plans.clear()
        call(first)
        with mock.patch.object(Plan, "add", side_effect=AssertionError), backend.must_launch(1):
            actual = call(second)
    assert type(actual) is type(wanted) and torch.equal(actual, wanted)


@pytest.mark.parametrize(
    "change",
    [
        lambda steps: setattr(steps[0], "size", [15]),
        lambda steps: steps[0].size.__setitem__(0, 15),
        lambda steps: setattr(steps[0], "interpolation", InterpolationMode.NEAREST),
        lambda steps: steps[3].mean.__setitem__(1, 0.1),
        lambda steps: setattr(steps[3], "mean", np.array([0.1, 0.2, 0.3])),
        lambda steps: setattr(steps[3], "mean", torch.tensor([0.1, 0.2, 0.3])),
        lambda steps: steps[1].register_forward_hook(lambda module, inputs, output: 255 - output),
        lambda steps: setattr(steps[1], "forward", lambda image: image),
        lambda steps: steps.pop(),
        lambda steps: steps.insert(0, steps.pop(1)),
    ],
)
def test_a_changed_pipeline_is_planned_again(change):
    pipeline, image = evaluation(), noise((3, 20, 30), torch.uint8)
    assert_same_as_torchvision(pipeline, image)
    change(pipeline.transforms)
    assert_same_as_torchvision(pipeline, image)


def test_one_pipeline_follows_each_input():
    pipeline, image = evaluation(), noise((3, 20, 30), torch.uint8)
    for given in (
        image,
        image.mT,
        image / 255,
        image[None],
        ARRANGEMENTS["interleaved"](image),
        tv_tensors.Image(image),
    ):
        assert_same_as_torchvision(pipeline, given)
    with torch_tvcuda.enable():
        assert pipeline((image / 255).requires_grad_()).requires_grad


@pytest.mark.parametrize(
    "steps",
    [
        [v2.Normalize([0.5], [0.25], inplace=True), v2.Resize(5)],
        [v2.ToDtype(torch.float64), v2.ToDtype(torch.float32), v2.Resize(5)],
    ],
)
def test_work_before_the_last_plan_is_not_forgotten(steps):
    assert_same_as_torchvision(v2.Compose(steps), noise((3, 20, 30), torch.float32))


def test_equal_arguments_of_another_kind_are_told_apart():
    image = torch.ones(1, 2, 2)
    assert [functional.pad(image, [1], fill)[0, 0, 0].signbit() for fill in (0.0, -0.0)] == [False, True]
    assert [functional.pad(torch.ones(1, 4, 4), [side]).shape[-1] for side in (np.uint8(255), np.int8(-1))] == [514, 2]
    functional.resize(image, [4])
    with pytest.raises(TypeError, match="integer"):
        functional.resize(image, [4.0])


def test_a_function_mode_sees_the_operator():
    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    seen, image = [], noise((3, 8, 8), torch.uint8)
    functional.invert(image)
    with Watch():
        functional.invert(image)
    assert torch.ops.tvcuda.pixel.default in seen


TRAINING = {
    "plain": lambda: [v2.RandomResizedCrop(6), v2.RandomHorizontalFlip(), *evaluation().transforms[2:]],
    "wrapped": lambda: [v2.ToImage(), v2.RandomResizedCrop((6, 7), (0.5, 1)), v2.RandomVerticalFlip(), v2.Pad(1)],
    "whole box": lambda: [v2.RandomResizedCrop(6, (1, 1), antialias=False), v2.CenterCrop(4), v2.Resize(5)],
    "box after a flip": lambda: [v2.RandomHorizontalFlip(), v2.RandomResizedCrop(6)],
    "two boxes": lambda: [v2.RandomResizedCrop(9), v2.RandomResizedCrop(6)],
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("name", TRAINING)
def test_a_remembered_resized_crop_serves_other_boxes_and_sizes(name, arrangement, cpu):
    pipeline, choose = v2.Compose(TRAINING[name]()), random.Random(0)
    for seed in range(150):
        shape = *choose.choice([(), (), (1,), (2,)]), 3, choose.randint(5, 9), choose.randint(5, 9)
        image, results = ARRANGEMENTS[arrangement](noise(shape, torch.uint8, seed)), []
        for run in (pipeline, torch_tvcuda.Compose(pipeline.transforms)):
            torch.manual_seed(seed)
            results.append((run(image), torch.rand(1)))
        (wanted, their_next), (actual, our_next) = results
        assert type(actual) is type(wanted) and torch.equal(actual, wanted) and our_next == their_next
        is_a_crop_of_an_intermediate = wanted.untyped_storage().nbytes() > wanted.nbytes
        assert actual.is_contiguous() == wanted.is_contiguous() or is_a_crop_of_an_intermediate


def test_a_training_pipeline_is_planned_once_for_each_flip(backend):
    pipeline = torch_tvcuda.Compose(TRAINING["plain"]())
    pipeline.transforms[0].scale = (0.1, 0.3)
    with mock.patch.object(Plan, "calls", autospec=True, side_effect=Plan.calls) as planned, backend.must_launch(40):
        for side in range(30, 70):
            pipeline(backend.put(noise((3, side, side + 3), torch.uint8)))
    assert planned.call_count == 2


def test_a_hook_or_a_method_that_comes_later_is_run(monkeypatch):
    pipeline, image = torch_tvcuda.Compose(TRAINING["plain"]()), noise((3, 20, 30), torch.uint8)
    assert all(pipeline(image).any() for _ in range(20))
    with torch.nn.modules.module.register_module_forward_hook(lambda module, inputs, output: output * 0 + 1):
        assert pipeline.forward(image).eq(1).all()
    monkeypatch.setattr(v2.Normalize, "transform", lambda self, inpt, params: inpt * 0)
    assert not pipeline(image).any()


@pytest.mark.parametrize("size", [(9, 11), [9], 9], ids=str)
def test_a_resized_crop_follows_a_size_that_is_set_later(size):
    steps, image = TRAINING["plain"](), noise((3, 20, 30), torch.uint8)
    ours = torch_tvcuda.Compose(steps)
    ours(image)
    steps[0].size = size
    for seed in range(20):
        torch.manual_seed(seed)
        wanted = v2.Compose(steps)(image)
        torch.manual_seed(seed)
        assert torch.equal(ours(image), wanted)
