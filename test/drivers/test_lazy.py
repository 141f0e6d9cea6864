"""Any tensor code gives on lazy tensors what it gives on real ones."""

import contextlib
import copy
import gc
import itertools
import pickle
import random
import weakref

import pytest
import torch
from torch.nn.functional import interpolate, pad
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms.v2 import functional as F

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.drivers.lazy.tensor import Inputs, Lazy, computed

STEPS = [
    lambda x, y: F.resize(x, [9, 12]),
    lambda x, y: F.resize(x, [16, 20]),
    lambda x, y: F.center_crop(x, [4, 5]),
    lambda x, y: F.pad(x, [1, 2, 0, 3], 7),
    lambda x, y: F.normalize(x.float(), [1, 2, 3], [2, 4, 5]),
    lambda x, y: F.normalize(x.to(torch.float32), torch.ones(3), torch.ones(3) * 3, inplace=True),
    lambda x, y: x * 0.3,
    lambda x, y: (x - torch.ones(3, 1, 1)) / torch.full((3, 1, 1), 3.0),
    lambda x, y: interpolate(x, scale_factor=1.3, mode="bilinear", recompute_scale_factor=True),
    lambda x, y: x[None],
    lambda x, y: x[0],
    lambda x, y: x[..., 1:, 2:-1],
    lambda x, y: x.transpose(-1, -2),
    lambda x, y: x.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    lambda x, y: x.reshape(-1, *x.shape[-3:]),
    lambda x, y: x.reshape(*x.shape[:-2], x.shape[-1], -1),
    lambda x, y: x.unsqueeze(-4).expand(*x.shape[:-3], 2, -1, -1, -1),
    lambda x, y: x.contiguous(),
    lambda x, y: x.to("cpu"),
    lambda x, y: torch.stack([x]),
    lambda x, y: torch.stack([x, y]),
    lambda x, y: torch.cat([x, y], -1),
    lambda x, y: torch.cat([x, x]),
    lambda x, y: pad(x, [0, 0, 0, 0, 0, 0, 0, 1]),
]
ON_REAL_TENSORS = [
    lambda x, y: F.pad(x, [1], padding_mode="edge"),
    lambda x, y: F.horizontal_flip(x),
    lambda x, y: x[..., ::2],
    lambda x, y: x[..., [2, 1, 0], :, :],
    lambda x, y: x.add_(1),
    lambda x, y: x.unsqueeze_(0),
    lambda x, y: [x.__setitem__((..., 0), 5), x][1],
    lambda x, y: [x.numpy().__setitem__((..., 1), 6), x][1],
    lambda x, y: torch.empty_like(y).copy_(x),
    lambda x, y: torch.zeros_like(x, dtype=torch.int64).float(),
]


def program(seed, tensors):
    choose, errors = random.Random(seed), []
    for _ in range(choose.randint(1, 12)):
        step, first, second = (
            choose.choice(STEPS * 5 + ON_REAL_TENSORS),
            choose.choice(tensors[-2:]),
            choose.choice(tensors),
        )
        try:
            tensors = [*tensors, step(first, second)]
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            errors.append(type(error))
    return [tensors[-1], *choose.sample(tensors, choose.randrange(3))], errors


def described(tensors):
    memories = [each.untyped_storage().data_ptr() for each in tensors]
    return [
        (type(each), each.dtype, each.tolist(), each.is_contiguous(), memories.index(memory))
        for each, memory in zip(tensors, memories)
    ]


def test_random_programs(cpu):
    torch_tvcuda.enable()
    waited = 0
    for seed in range(3000):
        choose = random.Random(seed)
        arrange = ARRANGEMENTS[choose.choice(["planar", "planar", "interleaved"])]
        images = [arrange(noise((3, 16, 20), choose.choice([torch.uint8, torch.float32]))) for _ in range(2)]
        own, inputs = [each.clone() for each in images], Inputs()
        wanted, wanted_errors = program(seed, images)
        lazy, errors = program(seed, list(map(inputs.lazy, own)))
        waited += type(lazy[0]) is Lazy and lazy[0].node.known is None
        is_same = described([*computed(lazy), *own]) == described([*wanted, *images]) and errors == wanted_errors
        assert is_same, seed
    assert waited > 500


def test_padded_images_are_written_once(backend):
    images, inputs = [backend.put(noise((3, side, 30), torch.uint8)) for side in (20, 25, 30)], Inputs()

    def batch(images):
        resized = [F.resize(each, [each.shape[1] + 5, 40]) * 0.5 for each in images]
        return torch.stack([F.pad(each, [0, 0, 0, 35 - each.shape[1]], 9) for each in resized])

    with torch_tvcuda.enable():
        wanted = batch(images)
        with backend.must_launch(1), torch.profiler.profile() as profile:
            actual = computed(batch(list(map(inputs.lazy, images))))
    assert torch.equal(actual, wanted) and not {"aten::constant_pad_nd", "aten::stack"} & {
        each.name for each in profile.events()
    }


def test_a_lazy_tensor_that_escapes_still_works():
    image, inputs = noise((3, 8, 9), torch.uint8), Inputs()
    wanted, kept = image * 0.5, [inputs.lazy(image) * 0.5 for _ in range(5)]
    inputs.finish()
    image.zero_()
    with pytest.warns(UserWarning, match="copy construct"):
        copied = torch.tensor(kept[0])
    uses = [
        copied,
        kept[1] + 0,
        copy.deepcopy(kept[2]),
        pickle.loads(pickle.dumps(kept[3])),
        torch.from_numpy(kept[4].numpy()),
    ]
    assert all(type(each) is torch.Tensor and torch.equal(each, wanted) for each in uses)


def test_no_cycle_keeps_memory():
    gc.disable()
    try:
        scaled = Inputs().lazy(noise((3, 8, 9), torch.uint8))[None] * 0.5
        references = [weakref.ref(scaled.node), weakref.ref(computed([torch.stack([scaled])])[0])]
        del scaled
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def detection_transform(**options):
    return GeneralizedRCNNTransform([90, 110], 160, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], **options)


@pytest.mark.parametrize(
    "options", [{}, {"size_divisible": 1, "fixed_size": (70, 80)}, {"_skip_resize": True}], ids=str
)
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_the_detection_models_transform(layout, training, options, backend):
    sizes, transform = [(60, 80), (131, 77), (110, 120)], detection_transform(**options).train(training)
    images = [ARRANGEMENTS[layout](noise((3, *size), torch.float32)) for size in sizes]
    targets = [{"boxes": torch.rand(2, 4) * 50, "masks": noise((2, *size), torch.uint8) // 128} for size in sizes]
    torch.manual_seed(1)
    wanted, wanted_targets = transform(images, targets)
    torch.manual_seed(1)
    with torch_tvcuda.enable(), backend.must_launch():
        actual, actual_targets = transform(list(map(backend.put, images)), targets)
    is_exact = not backend.is_gpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    torch.testing.assert_close(actual.tensors.cpu(), wanted.tensors, rtol=0, atol=0 if is_exact else 2e-4)
    torch.testing.assert_close(actual_targets, wanted_targets, rtol=0, atol=0)
    assert type(actual.tensors) is torch.Tensor and actual.image_sizes == wanted.image_sizes


def test_the_detection_transform_keeps_gradients_scripts_and_errors():
    image, transform = noise((3, 40, 50), torch.float32), detection_transform().eval()
    wanted = transform([image])[0].tensors
    with torch_tvcuda.enable():
        assert transform([image.clone().requires_grad_()])[0].tensors.requires_grad
        torch.testing.assert_close(torch.jit.script(transform)([image])[0].tensors, wanted)
        with pytest.raises(TypeError, match="floating type"):
            transform([image.byte()])
    assert "__call__" not in vars(GeneralizedRCNNTransform)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("layout", ["planar", "interleaved", "cropped interleaved"])
@pytest.mark.parametrize("side", [3, 14, 16])
def test_patches_in_any_order_are_cut_by_our_copy(side, layout, dtype):
    image = ARRANGEMENTS[layout](noise((3, 9 * side, 12 * side), dtype))
    orders = [(1, 3, 2, 4, 0), (1, 3, 0, 2, 4), *random.Random(side).sample(list(itertools.permutations(range(5))), 20)]
    for order, copies in itertools.product(orders, (1, 2)):

        def cut(image, order=order, copies=copies):
            patches = image.reshape(3, 9, side, 12, side).permute(order).unsqueeze(3)
            return patches.expand(-1, -1, -1, copies, -1, -1).reshape(-1)

        wanted, lazy = cut(image), cut(Inputs().lazy(image))
        with torch.profiler.profile() if order in orders[:2] else contextlib.nullcontext() as profile:
            actual = computed(lazy)
        assert torch.equal(actual, wanted), order
        assert profile is None or "aten::copy_" not in {each.name for each in profile.events()}
