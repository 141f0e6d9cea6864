"""torch.ops.tvcuda: its contract with torch, and its safety for any argument."""

import ctypes
import itertools
import math
import mmap
import random

import pytest
import torch
from engine import test_list_operators
from torch._subclasses.fake_tensor import FakeTensorMode

from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS, CASES, noise
from torch_tvcuda.engine import families
from torch_tvcuda.engine.constants import DTYPES, Filter, Opcode, Projection, Reduction

ops = torch.ops.tvcuda


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


WINDOW = [0, 12, -2, 1, 1, 9, 3, 0, 2]
PROGRAM = torch.tensor([[Opcode.SUBTRACT, 3.0, 0.5], [Opcode.DIVIDE, 3.0, 4.0]])
DISPLACEMENT = noise((1, 12, 14, 2), torch.float32) / 5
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
    "five_crop": ([5, 6],),
    "ten_crop": ([5], True),
    "adjust_brightness": (1.2,),
    "adjust_contrast": (1.2,),
    "adjust_gamma": (1.2, 0.9),
    "adjust_hue": (0.2,),
    "adjust_saturation": (1.2,),
    "adjust_sharpness": (1.2,),
    "autocontrast": (),
    "equalize": (),
    "grayscale_to_rgb": (),
    "rgb_to_grayscale": (),
    "invert": (),
    "permute_channels": ([2, 0, 1],),
    "posterize": (3,),
    "solarize": (0.4,),
    "affine": (10.0, [1.0, 2.0], 1.1, [3.0], "bilinear", [0.5]),
    "rotate": (90.0, "nearest", True),
    "perspective": ([1.0, 0.1, 0.0, 0.0, 1.0, 2.0, 0.01, 0.0],),
    "elastic": (DISPLACEMENT, "bicubic"),
    "erase": (1, 2, 3, 4, torch.ones(3, 1, 1)),
    "gaussian_blur": ([3, 5], [1.0]),
    "gaussian_noise": (0.0, 0.2, True, 7),
    "jpeg": (50,),
    "copy_make_border": (1, -2, 30, 4, "wrap"),
    "remap": (DISPLACEMENT[0, :9] * 70, "bicubic", "constant", [0.5]),
    **dict.fromkeys(["image_sum", "image_min", "image_max", "image_mean"], (int32([1, 2, 30, 4]), "xywh")),
    "image_stddev": (None, "xywh", torch.ones(4)),
    "image_statistics": (torch.tensor([1, 2, 3, 4]), "ltrb"),
    "standardize": ([1, 2, 3], torch.tensor(0.5), None, 2.0, 1.0),
    "threshold": (torch.tensor([0.1, 0.2, 0.3]), torch.tensor(0.8), int32([1, 2, 30, 4])),
}
OUTPUT = (PROGRAM, 3, torch.float16, True)
FAMILIES = {
    "pixel": (PROGRAM, 1, torch.bfloat16, False),
    "gather": (int32(WINDOW), None, [5, 6], *OUTPUT),
    "resample": (int32([*WINDOW, 8, 9, 1, 0, 8, 9, 1, 1]), None, [5, 6], Filter.BICUBIC, True, *OUTPUT),
    "reduce": (Reduction.EXTREMA, *OUTPUT),
    "blur": (torch.ones(2), [1, 2], *OUTPUT),
    "sharpen": (torch.ones(1), *OUTPUT),
    "warp": (torch.zeros(8), DISPLACEMENT, None, [12, 14], Projection.DISPLACEMENT, Filter.BILINEAR, *OUTPUT),
    "add_noise": (torch.ones_like, torch.ones(3), *OUTPUT),
    "compress": (torch.tensor([30.0]), *OUTPUT),
    "pillow_resample": (int32([*WINDOW, 12, 5, 0, 0, 8, 9, 1, 1]), None, [5, 6], Filter.HAMMING, True, None, *OUTPUT),
    "pillow_warp": (torch.ones(8).double(), None, [5, 6], Projection.PERSPECTIVE, Filter.BICUBIC, *OUTPUT),
    "box_blur": ([0.5, 2.0], *OUTPUT),
    "warp_by_map": (DISPLACEMENT, torch.ones(8), None, Filter.BICUBIC, 4, *OUTPUT),
    "measure": (int32([1, 2, 3, 4]), True, None, 27),
    "select_channels": ([1, 1, 0],),
    "pixel_": (PROGRAM,),
    "paste_": (torch.ones_like,),
}


def call_of(name, images):
    if name in ("jpeg", "compress", "pillow_resample", "pillow_warp", "box_blur"):
        images = torch.empty_strided(images.shape, images.stride(), dtype=torch.uint8, device=images.device).copy_(
            images * 255
        )
    return images, *(value(images) if callable(value) else value for value in {**NAMED, **FAMILIES}[name])


INPUTS = {
    **{
        name: lambda name=name: ARRANGEMENTS[name](noise((2, 3, 12, 14), torch.float32))
        for name in ("planar", "interleaved", "cropped")
    },
    "no images": lambda: torch.empty(0, 3, 12, 14),
}


def test_every_operator_is_checked_below():
    registered = {name.split("::")[1] for name in torch._C._dispatch_get_all_op_names() if name.startswith("tvcuda::")}
    assert registered == {
        *NAMED,
        *FAMILIES,
        *test_list_operators.CALLS,
        "draw_boxes",
        "draw_from",
        "upload",
        "upload_regions",
    }
    assert set(NAMED) == set(functional.__all__) and len(NAMED) == 43


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("name", [*NAMED, *FAMILIES])
def test_opcheck(name, inputs, hardware):
    torch.library.opcheck(getattr(ops, name).default, call_of(name, hardware.put(INPUTS[inputs]())))


@pytest.mark.parametrize("name", NAMED)
def test_named_operators_equal_the_functionals(name, backend):
    images, *arguments = call_of(name, backend.put(INPUTS["interleaved"]()))
    operator, function = getattr(ops, name).default, getattr(functional, name)
    with backend.must_launch():
        actual = operator(images, *arguments)
    keywords = dict(zip([argument.name for argument in operator._schema.arguments[1:]], arguments))
    if name == "perspective":
        keywords.update(startpoints=None, endpoints=None)
    torch.testing.assert_close(actual, function(images, **keywords), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(0, 3, 4, 4), (2, 0, 4, 4)])
def test_empty_inputs_give_the_right_shape(shape):
    assert ops.resize(torch.empty(shape), [2, 5]).shape == (*shape[:2], 2, 5)


def test_keywords_and_defaults():
    assert ops.resize(torch.zeros(3, 10, 40), [8], max_size=16).shape == (3, 4, 16)


@pytest.mark.parametrize(
    "name", sorted({*NAMED, *FAMILIES} - {"jpeg", "compress", "pillow_resample", "pillow_warp", "box_blur"})
)
def test_a_gradient_is_refused_and_never_dropped(name):
    images = INPUTS["planar"]().requires_grad_()
    with pytest.raises(RuntimeError, match=f"tvcuda::{name} has no gradient"):
        getattr(ops, name)(*call_of(name, images))


def test_cuda_tensors_reach_the_cuda_fakes():
    with FakeTensorMode():
        result = ops.resize(torch.empty(2, 3, 10, 20, device="cuda"), [5])
    assert (result.device.type, result.shape) == ("cuda", (2, 3, 5, 10))


@pytest.mark.parametrize("rows_on", ["host", "device"])
def test_each_image_or_clip_takes_its_own_rows(rows_on, backend):
    clips = backend.put(noise((6, 2, 3, 20, 30), torch.uint8))
    windows = int32([[i, 9, 0, 0, 2 * i, 10 + i, 0, 0, 0, 9, 7, 0, 0, 10 + i, 8, 0, i % 2] for i in range(6)])
    programs = torch.tensor([[[Opcode.MULTIPLY, 3.0, i + 1.0]] for i in range(6)])
    if rows_on == "device":
        windows, programs = backend.put(windows), backend.put(programs)
    actual = families.resample(
        clips, windows, None, [7, 8], Filter.ANTIALIASED_BICUBIC, True, programs, 3, torch.float32, False
    )
    for i in range(6):
        alone = ops.resized_crop(clips[i], i, 2 * i, 9, 10 + i, [7, 8], "bicubic")
        assert torch.equal(actual[i], (alone.flip(-1) if i % 2 else alone) * (i + 1.0))


def test_any_values_in_rows_are_safe(backend):
    """The emulator fails on any access outside the tensors. On hardware, a stray read would show as a 1."""
    draw = random.Random(0)
    integers = [0, 1, 2, 3, 5, 11, 40, -1, -7, 3000, 2**31 - 1, -(2**31)]
    floats = [0.0, 1.0, 2.0, 3.0, -1.0, 1e30, -1e30, float("nan"), float("inf")]
    for _ in range(60 if backend.name == "emulated" else 600):
        dtype, size = draw.choice(list(DTYPES)), [draw.randint(1, 20), draw.randint(1, 140)]
        shape = (2, draw.choice([1, 3, 4]), draw.randint(1, 12), draw.randint(1, 70))
        zeros = backend.put(
            ARRANGEMENTS[draw.choice(["cropped", "cropped interleaved"])](torch.zeros(shape, dtype=dtype))
        )
        windows = int32([draw.choices(integers, k=17) for _ in range(2)])
        if backend.name == "emulated":  # a million taps in both directions would take minutes
            windows[:, [9, 13]] = windows[:, [9, 13]].clamp(max=200)
        else:
            windows[:, draw.choice([9, 13])].clamp_(max=200)
        output = (None, shape[1], draw.choice(list(DTYPES)), draw.random() < 0.5)
        assert not families.resample(zeros, windows, None, size, draw.randrange(8), draw.random() < 0.5, *output).any()
        assert not families.gather(zeros, windows[:, :9], None, size, *output).any()

        rows = lambda *shape: torch.tensor(draw.choices(floats, k=math.prod(shape))).view(shape)  # noqa: E731
        warp = (rows(2, 8), rows(1, *size, 2), None, size, draw.randrange(3), draw.randrange(5))
        assert not families.warp(zeros, *warp, *output).any()
        mapped = (rows(2, *size, 2), rows(2, 8), None, draw.randrange(5), draw.randrange(5))
        assert not families.warp_by_map(zeros, *mapped, *output).any()
        assert not families.measure(zeros, windows[:, :4], draw.random() < 0.5, None, 31)[0].any()
        assert not families.blur(zeros, rows(2, 2), [draw.randrange(64), draw.randrange(64)], *output).any()

        programs = rows(2, 6, 5)
        programs[:, :5, 0] = torch.tensor(draw.choices(range(29), k=10)).view(2, 5)
        output = (programs, *output[1:])
        assert families.gather(zeros, windows[:, :9], rows(2, 3), size, *output).shape[-2:] == tuple(size)
        assert families.sharpen(zeros, rows(2, 1), *output).shape == shape
        if shape[1] != 4:
            levels, plain = zeros.to(torch.uint8), (None, *output[1:])
            passes = draw.choice([5, 6, 7, 9, 10, 11, 12]), draw.random() < 0.5, None
            windows[:, [9, 13]] = windows[:, [9, 13]].clamp(max=200)
            assert not families.pillow_resample(levels, windows, None, size, *passes, *plain).any()
            warp = (rows(2, 8).double(), None, size, draw.randrange(2), draw.choice([0, 3, 4]))
            assert not families.pillow_warp(levels, *warp, *plain).any()
            assert not families.box_blur(levels, [draw.uniform(0, 8), draw.uniform(0, 8)], *plain).any()
            assert families.reduce(levels, draw.choice([5, 6]), *output).shape == shape
            assert families.reduce(zeros, draw.randint(1, 3 if dtype == torch.uint8 else 2), *output).shape == shape
            assert families.compress(zeros.to(torch.uint8), rows(2, 1), *output).shape == shape


GOOD = {
    "images": torch.zeros(4, 3, 5, 6),
    "windows": int32(WINDOW),
    "fills": None,
    "programs": None,
    "size": [2, 2],
    "channels": 3,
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
        ("channels", 2),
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


def between_guard_pages(images, at_end):
    """The same tensor, in memory that starts or ends at a page whose every access is a segmentation fault."""
    page, length = mmap.PAGESIZE, images.untyped_storage().nbytes()
    inner = -(-length // page) * page
    memory = torch.frombuffer(mmap.mmap(-1, inner + 2 * page), dtype=torch.uint8)
    for guard in (memory.data_ptr(), memory.data_ptr() + page + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(page), 0) == 0
    start = page + (inner - length if at_end else 0)
    return memory[start : start + length].view(images.dtype).as_strided(images.shape, images.stride()).copy_(images)


@pytest.mark.parametrize("hardware", ["cpu"], indirect=True)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_wide_loads_never_leave_the_input(case, hardware):
    for dtype, layout, width in itertools.product(case.dtypes, ("planar", "interleaved"), (13, 64, 111)):
        images = ARRANGEMENTS[layout](noise((case.channels, 13, width), dtype))
        for at_end in (False, True):
            assert torch.equal(case.run(functional, between_guard_pages(images, at_end)), case.run(functional, images))
