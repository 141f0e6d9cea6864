"""torch.ops.tvcuda: its contract with torch, and its safety for any argument."""

import random

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from torch_tvcuda import functional, launch
from torch_tvcuda.check.cases import LAYOUTS, noise
from torch_tvcuda.lowering import LOWERINGS
from torch_tvcuda.stages import DTYPES, Filter

ops = torch.ops.tvcuda


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


WINDOW = [0, 12, -2, 1, 1, 9, 3, 0, 2]
PROGRAM = torch.tensor([[1.0, 3.0, 0.5], [2.0, 3.0, 4.0]])
NAMED = {
    "resize": ([7, 9], "bicubic", True),
    "resized_crop": (1, 2, 8, 9, [5, 20]),
    "crop": (1, 2, 8, 9),
    "center_crop": ([5, 30],),
    "pad": ([1, 2], [0.5], "constant"),
    "horizontal_flip": (),
    "vertical_flip": (),
    "to_dtype": (torch.uint8, True),
    "normalize": ([0.1, 0.2, 0.3], [2.0]),
}
FAMILIES = {
    "gather": (int32(WINDOW), None, PROGRAM, [5, 6], torch.float16, True),
    "resample": (
        int32([*WINDOW, 8, 9, 1, 0, 8, 9, 1, 1]),
        None,
        None,
        [5, 6],
        torch.float32,
        False,
        Filter.BICUBIC,
        True,
    ),
    "pixel": (PROGRAM, torch.bfloat16, True),
    "pixel_": (PROGRAM,),
}
INPUTS = {
    **{
        name: lambda name=name: LAYOUTS[name](noise((2, 3, 12, 14), torch.float32))
        for name in ("planar", "interleaved", "cropped")
    },
    "no images": lambda: torch.empty(0, 3, 12, 14),
}


def test_every_operator_is_checked_below():
    registered = {name.split("::")[1] for name in torch._C._dispatch_get_all_op_names() if name.startswith("tvcuda::")}
    assert registered == {*NAMED, *FAMILIES}
    assert set(NAMED) == set(LOWERINGS)


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("name", [*NAMED, *FAMILIES])
def test_opcheck(name, inputs, hardware):
    torch.library.opcheck(getattr(ops, name).default, (hardware.put(INPUTS[inputs]()), *{**NAMED, **FAMILIES}[name]))


@pytest.mark.parametrize("name", NAMED)
def test_named_operators_equal_the_functionals(name, backend):
    images = backend.put(INPUTS["interleaved"]())
    arguments = NAMED[name]
    with backend.must_launch(1):
        actual = getattr(ops, name)(images, *arguments)
    if name == "resize":
        arguments = (*arguments[:2], None, arguments[2])
    assert torch.equal(actual, getattr(functional, name)(images, *arguments))


@pytest.mark.parametrize("shape", [(0, 3, 4, 4), (2, 0, 4, 4)])
def test_empty_inputs_give_the_right_shape(shape):
    assert ops.resize(torch.empty(shape), [2, 5]).shape == (*shape[:2], 2, 5)


def test_keywords_and_defaults():
    assert ops.resize(torch.zeros(3, 10, 40), [8], max_size=16).shape == (3, 4, 16)


@pytest.mark.parametrize("name", [*NAMED, *FAMILIES])
def test_a_gradient_is_refused_and_never_dropped(name):
    images = INPUTS["planar"]().requires_grad_()
    with pytest.raises(RuntimeError, match=f"tvcuda::{name} has no gradient"):
        getattr(ops, name)(images, *{**NAMED, **FAMILIES}[name])


def test_cuda_tensors_reach_the_cuda_fakes():
    with FakeTensorMode():
        result = ops.resize(torch.empty(2, 3, 10, 20, device="cuda"), [5])
    assert (result.device.type, result.shape) == ("cuda", (2, 3, 5, 10))


@pytest.mark.parametrize("rows_on", ["host", "device"])
def test_each_image_or_clip_takes_its_own_rows(rows_on, backend):
    clips = backend.put(noise((6, 2, 3, 20, 30), torch.uint8))
    windows = int32([[i, 9, 0, 0, 2 * i, 10 + i, 0, 0, 0, 9, 7, 0, 0, 10 + i, 8, 0, i % 2] for i in range(6)])
    programs = torch.tensor([[[0.0, 3.0, i + 1.0]] for i in range(6)])
    if rows_on == "device":
        windows, programs = backend.put(windows), backend.put(programs)
    actual = launch.resample(
        clips, windows, None, programs, [7, 8], torch.float32, False, Filter.ANTIALIASED_BILINEAR, True
    )
    for i in range(6):
        alone = ops.resized_crop(clips[i], i, 2 * i, 9, 10 + i, [7, 8])
        assert torch.equal(actual[i], (alone.flip(-1) if i % 2 else alone) * (i + 1.0))


def test_any_values_in_rows_are_safe(backend):
    """The emulator fails on any access outside the tensors. On hardware, a stray read would show as a 1."""
    draw = random.Random(0)
    integers = [0, 1, 2, 3, 5, 11, 40, -1, -7, 3000, 2**31 - 1, -(2**31)]
    floats = [0.0, 1.0, 2.0, 3.0, -1.0, 1e30, -1e30, float("nan"), float("inf")]
    for _ in range(60 if backend.name == "emulated" else 600):
        dtype, size = draw.choice(list(DTYPES)), [draw.randint(1, 20), draw.randint(1, 140)]
        shape = (2, draw.choice([1, 3, 4]), draw.randint(1, 12), draw.randint(1, 70))
        zeros = backend.put(LAYOUTS[draw.choice(["cropped", "cropped interleaved"])](torch.zeros(shape, dtype=dtype)))
        windows = int32([draw.choices(integers, k=17) for _ in range(2)])
        if backend.name == "emulated":  # a million taps in both directions would take minutes
            windows[:, [9, 13]] = windows[:, [9, 13]].clamp(max=200)
        else:
            windows[:, draw.choice([9, 13])].clamp_(max=200)
        options = (draw.choice(list(DTYPES)), draw.random() < 0.5)
        filtering = (draw.randrange(8), draw.random() < 0.5)
        assert not launch.resample(zeros, windows, None, None, size, *options, *filtering).any()
        assert not launch.gather(zeros, windows[:, :9], None, None, size, *options).any()
        programs = torch.tensor(draw.choices(floats, k=48)).view(2, 3, 8)
        assert launch.gather(zeros, windows[:, :9], programs[:, 0], programs, size, *options).shape[-2:] == tuple(size)


GOOD = {
    "images": torch.zeros(4, 3, 5, 6),
    "windows": int32(WINDOW),
    "fills": None,
    "programs": None,
    "size": [2, 2],
    "dtype": torch.float32,
    "channels_last": False,
}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("images", torch.zeros(5, 6)),
        ("images", torch.zeros(3, 0, 6)),
        ("images", torch.zeros(3, 5, 6, dtype=torch.int64)),
        ("images", torch.zeros(1, 1, 1).expand(1, 1, 2**21)),
        ("images", torch.zeros(1, 1, 1).expand(2000, 1, 1)),
        ("images", torch.zeros(1, 1, 1).expand(2**32, 1, 1, 1)),
        ("images", torch.frombuffer(bytearray(99), dtype=torch.float32, offset=1, count=24).view(1, 4, 6)),
        ("windows", int32(WINDOW[:-1])),
        ("windows", int32([WINDOW] * 3)),
        ("windows", int32(WINDOW).long()),
        ("windows", int32([WINDOW])[:0]),
        ("windows", int32(7)),
        ("fills", torch.zeros(0)),
        ("fills", torch.zeros(3, dtype=torch.float16)),
        ("programs", torch.zeros(3)),
        ("programs", torch.zeros(1, 2)),
        ("programs", torch.zeros(65, 8)),
        ("size", [-1, 2]),
        ("size", [2, 2**40]),
        ("dtype", torch.float64),
    ],
    ids=lambda value: f"{value.dtype}{list(value.shape)}" if torch.is_tensor(value) else str(value),
)
def test_malformed_arguments_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        ops.gather(**{**GOOD, name: value})


def test_a_tensor_without_its_storage_is_refused():
    images = torch.zeros(3, 5, 6)
    images.untyped_storage().resize_(8)
    with pytest.raises(ValueError, match="storage"):
        ops.horizontal_flip(images)


def test_in_place_refuses_shared_elements():
    with pytest.raises(RuntimeError, match="single memory location"):
        ops.pixel_(torch.zeros(1, 2, 2).expand(3, 2, 2), PROGRAM)
