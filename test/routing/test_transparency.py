"""Under enable() a program sees what it saw before."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from conftest import needs_gpu
from torchvision import transforms, tv_tensors
from torchvision.transforms import functional as v1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import ARRANGEMENTS, noise

CALLS = {
    "same size": lambda api, x: api.resize(x, [12, 14]),
    "crop": lambda api, x: api.crop(x, 1, 2, 3, 4),
    "whole crop": lambda api, x: api.center_crop(x, [12, 14]),
    "no padding": lambda api, x: api.pad(x, [0]),
    "no symmetric padding": lambda api, x: api.pad(x, [0], padding_mode="symmetric"),
    "no turn": lambda api, x: api.rotate(x, 0.0),
    "half turn": lambda api, x: api.rotate(x, 180.0),
    "same dtype": lambda api, x: api.convert_image_dtype(x, x.dtype),
    "all bits": lambda api, x: api.posterize(x, 8),
    "same brightness": lambda api, x: api.adjust_brightness(x, 1.0),
    "grey hue": lambda api, x: api.adjust_hue(x[:1], 0.1),
    "grey saturation": lambda api, x: api.adjust_saturation(x[:1], 0.1),
    "grey grey": lambda api, x: api.rgb_to_grayscale(x[:1]),
    "thin sharpness": lambda api, x: api.adjust_sharpness(x[:, :2], 2.0),
    "flip": lambda api, x: api.hflip(x),
    "normalize": lambda api, x: api.normalize(x, [0.5], [2.0]),
    "normalize in place": lambda api, x: api.normalize(x, [0.5], [2.0], True),
    "erase": lambda api, x: api.erase(x, 1, 1, 2, 2, torch.zeros(1)),
    "erase in place": lambda api, x: api.erase(x, 1, 1, 2, 2, torch.zeros(1), True),
    "five": lambda api, x: api.five_crop(x, [3, 3])[2],
    "bad size": lambda api, x: api.resize(x, [1, 2, 3]),
    "bad mode": lambda api, x: api.pad(x, [1], padding_mode="circular"),
}


def observed(call, images):
    """Everything that a caller can see of a call."""
    torch.manual_seed(0)
    before, version = images.clone(), images._version
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = call(images)
            shares = result.untyped_storage() is images.untyped_storage()
            seen = type(result), result.shape, result.dtype, shares, result is images, result.requires_grad
        except Exception as error:
            seen = type(error), str(error)
    changed = not torch.equal(images, before), images._version != version
    return seen, changed, [str(each.message) for each in warned], torch.get_rng_state().tolist()


@pytest.mark.parametrize("kind", [torch.Tensor, tv_tensors.Image], ids=["tensor", "Image"])
@pytest.mark.parametrize("api", [stock, v1], ids=["v2", "v1"])
@pytest.mark.parametrize("name", CALLS)
def test_types_aliasing_effects_errors_and_warnings(name, api, kind):
    for dtype, layout in [(torch.uint8, "planar"), (torch.float32, "interleaved"), (torch.float32, "cropped")]:
        make = lambda: ARRANGEMENTS[layout](noise((3, 12, 14), dtype)).as_subclass(kind)  # noqa: B023, E731
        wanted = observed(lambda images: CALLS[name](api, images), make())
        with torch_tvcuda.enable():
            for _ in range(2):  # the second finds a remembered plan
                assert observed(lambda images: CALLS[name](api, images), make()) == wanted


@pytest.mark.parametrize("module", [v2, transforms], ids=["v2", "v1"])
@pytest.mark.parametrize(
    "steps",
    [
        lambda t: [t.CenterCrop(8), t.Normalize([0.5], [2.0], inplace=True)],
        lambda t: [t.Resize((12, 14)), t.RandomHorizontalFlip(0)],
        lambda t: [t.RandomHorizontalFlip(1), t.Normalize([0.5], [2.0], inplace=True)],
        lambda t: [t.RandomCrop(8), t.RandomErasing(1, value="random", inplace=True), t.Resize(4)],
        lambda t: [t.Normalize([0.5], [2.0], inplace=True), t.RandomResizedCrop(8), t.RandomCrop(9)],
        lambda t: [t.RandomResizedCrop(8), t.Lambda(lambda image: 1 / 0)],
    ],
)
def test_the_same_for_pipelines_even_if_they_fail_halfway(steps, module):
    pipeline = module.Compose(steps(module))
    wanted = observed(pipeline, noise((3, 12, 14), torch.float32))
    with torch_tvcuda.enable():
        for _ in range(2):
            assert observed(pipeline, noise((3, 12, 14), torch.float32)) == wanted


def test_arguments_that_are_equal_but_not_the_same_are_not_confused():
    torch_tvcuda.enable()
    images, fill = torch.ones(1, 2, 2), [0.0]
    stock.posterize(images, 3), stock.pad(images, [1], fill)
    with pytest.raises(TypeError):
        stock.posterize(images, 3.0)
    fill[0] = -0.0
    assert stock.pad(images, [1], fill)[0, 0, 0].signbit()


@pytest.mark.parametrize("module", [v2, transforms], ids=["v2", "v1"])
def test_changed_attributes_subclasses_and_hooks(module):
    class Halving(module.Resize):
        def forward(self, image):
            return super().forward(image) / 2

    torch_tvcuda.enable()
    seen, resize, crop = [], module.Resize((4, 4)), module.CenterCrop(2)
    pipeline, images = module.Compose([resize, crop]), torch.ones(1, 8, 8)
    pipeline(images)
    resize.size, crop.size = [6, 6], (5, 5)
    crop.register_forward_pre_hook(lambda _, inputs: seen.append((type(inputs[0]), inputs[0].shape)))
    assert pipeline(images).shape == (1, 5, 5) and seen == [(torch.Tensor, (1, 6, 6))]
    pipeline.transforms.append(Halving(3))
    assert pipeline(images).eq(0.5).all()


def test_a_users_kernel_and_the_return_type_setting():
    class Depth(tv_tensors.TVTensor):
        pass

    torch_tvcuda.enable()
    stock.register_kernel("hflip", Depth)(lambda depth: depth.as_subclass(torch.Tensor).neg().as_subclass(Depth))
    sample = [tv_tensors.Image(torch.ones(1, 2, 2)), torch.ones(1, 2, 2).as_subclass(Depth)]
    try:
        flip = v2.RandomHorizontalFlip(1)
        with tv_tensors.set_return_type("TVTensor"):
            for image, depth in (v2.Compose([flip])(sample), Compose([flip], per_sample=True)([sample])[0]):
                assert type(image) is tv_tensors.Image and type(depth) is Depth and depth.eq(-1).all()
    finally:
        del stock._utils._KERNEL_REGISTRY[stock.horizontal_flip][Depth]


def test_threads_share_pipelines_while_another_toggles_enable():
    def steps(t):
        return [
            t.RandomResizedCrop(16),
            t.RandomHorizontalFlip(),
            t.ColorJitter(hue=0.1),
            t.Pad(1, padding_mode="edge"),
        ]

    pipelines = v2.Compose(steps(v2)), transforms.Compose(steps(transforms)), Compose(steps(v2), per_sample=True)
    done = threading.Event()

    def toggle():
        while not done.wait(0.0003):
            torch_tvcuda.disable() if torch_tvcuda.is_enabled() else torch_tvcuda.enable()

    def work(level):
        images = torch.full((2, 3, 30, 30 + level), level, dtype=torch.uint8)
        results = [pipeline(images) for _ in range(200) for pipeline in pipelines]
        return {(type(each), each.shape, *each.unique().tolist()) for each in results}

    with ThreadPoolExecutor(5) as pool:
        toggling = pool.submit(toggle)
        try:
            found = list(pool.map(work, range(4)))
        finally:
            done.set()
    toggling.result()
    assert found == [{(torch.Tensor, (2, 3, 18, 18), level)} for level in range(4)]


def test_threads_with_generators_of_their_own_do_not_disturb_each_other():
    def work(seed):
        pipeline = Compose(
            [v2.RandomCrop(3), v2.Lambda(lambda x: x + torch.rand(()))], generator=torch.Generator().manual_seed(seed)
        )
        return torch.stack([pipeline(torch.arange(900.0).view(1, 30, 30)) for _ in range(300)])

    state = torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(work, range(4)), [work(seed) for seed in range(4)]))
    assert torch.equal(state, torch.get_rng_state())


@needs_gpu
def test_each_thread_has_its_own_stream_and_device_and_inputs_may_be_dropped():
    def work(level):
        device = torch.device("cuda", level % torch.cuda.device_count())
        with torch.cuda.stream(torch.cuda.Stream(device)):
            other, results = torch.cuda.Stream(device), []
            for _ in range(50):
                images = [torch.full((3, 900, 900 + n), level, dtype=torch.uint8, device=device) for n in range(3)]
                results.append(Compose([v2.RandomResizedCrop(64)], per_sample=True)(images))
                results.append(functional.resize(images.pop(), [64, 64], stream=other)[None])
                del images
                torch.full((3, 900, 903), 99, dtype=torch.uint8, device=device)  # takes the freed memory
            return torch.cat(results).unique().tolist()

    assert list(ThreadPoolExecutor(4).map(work, range(4))) == [[level] for level in range(4)]
