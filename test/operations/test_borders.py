"""copy_make_border, against NumPy and OpenCV."""

import cv2
import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS

OPENCV = {
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
    "wrap": cv2.BORDER_WRAP,
}
INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
ROW = torch.tensor([[[10, 20, 30]]], dtype=torch.uint8)


def any_bits(shape, dtype):
    return torch.randint(256, (*shape, dtype.itemsize), dtype=torch.uint8).view(dtype).squeeze(-1)


def bits_of(tensor):
    return tensor.cpu().contiguous().unsqueeze(-1).view(torch.uint8).numpy()


@pytest.mark.parametrize(
    ("border", "before", "after", "far"),
    [
        ("constant", [0, 0, 0, 0], [0, 0, 0, 0], 0),
        ("edge", [10, 10, 10, 10], [30, 30, 30, 30], 30),
        ("symmetric", [30, 30, 20, 10], [30, 20, 10, 10], 10),
        ("reflect", [10, 20, 30, 20], [20, 10, 20, 30], 20),
        ("wrap", [30, 10, 20, 30], [10, 20, 30, 10], 30),
    ],
)
def test_each_border_at_any_distance(border, before, after, far, backend):
    with backend.must_launch(1):
        row = functional.copy_make_border(backend.put(ROW), 0, 0, 4, 99, border).flatten().tolist()
    assert (row[:4], row[7:11], row[4 + 101]) == (before, after, far)


def test_worked_examples(backend):
    row = backend.put(ROW)
    assert functional.copy_make_border(row, 0, 0, 1, 2, "edge").tolist() == [[[10, 10, 20, 30, 30, 30]]]
    assert functional.copy_make_border(row, 0, 0, -1, 0).tolist() == [[[20, 30]]]
    assert functional.copy_make_border(row[..., :1], 0, 0, 2, 1, "reflect").tolist() == [[[10] * 4]]
    for value, level in [(300, 255), (1.0, 1), (-3, 0), (1.6, 2)]:
        assert functional.copy_make_border(row, 0, 0, 1, 0, value=value)[0, 0, 0] == level


@pytest.mark.parametrize("border", OPENCV)
@pytest.mark.parametrize("dtype", [*INTEGERS, torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_it_copies_every_bit_as_numpy_does(dtype, border, backend):
    for index, layout in enumerate(ARRANGEMENTS.values()):
        words = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
        images = layout(any_bits((2, 3 + index % 2, 5, 37), words)).view(dtype)
        with backend.must_launch(1):
            result = functional.copy_make_border(backend.put(images), 13, -2, -3, 80, border)
        wanted = np.pad(bits_of(images), [(0, 0), (0, 0), (13, 0), (0, 80), (0, 0)], border)[:, :, :-2, 3:]
        assert result.dtype == dtype and np.array_equal(bits_of(result), wanted)


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.float16, torch.float32, torch.float64], ids=str)
def test_a_value_for_each_channel_is_exact(dtype, backend):
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    values = [limits.max, limits.min, -0.0 if dtype.is_floating_point else limits.max // 2 - 1]
    for given in (values, values[2:]):
        result = functional.copy_make_border(backend.put(torch.ones(2, 3, 2, 2, dtype=dtype)), 1, 0, 0, 0, value=given)
        wanted = torch.tensor(given, dtype=dtype).expand(2, 3)
        assert np.array_equal(bits_of(result[:, :, 0, 1]), bits_of(wanted))


@pytest.mark.parametrize("border", OPENCV)
def test_it_equals_opencv(border, backend):
    image = torch.randint(256, (30, 70, 3), dtype=torch.uint8)
    result = functional.copy_make_border(backend.put(image), 3, 40, 90, 6, border, (1, 2, 3), layout="HWC")
    assert np.array_equal(
        result.cpu(), cv2.copyMakeBorder(image.numpy(), 3, 40, 90, 6, OPENCV[border], value=(1, 2, 3))
    )


@pytest.mark.parametrize("mode", ["replicate", "circular"])
def test_pad_takes_torchs_modes_but_torchvision_still_refuses_them(mode, backend):
    images = backend.put(torch.rand(2, 3, 5, 6))
    wanted = torch.nn.functional.pad(images, (1, 3, 2, 4), mode)
    assert torch.equal(functional.pad(images, [1, 2, 3, 4], padding_mode=mode), wanted)
    assert torch.equal(torch.ops.tvcuda.pad(images, [1, 2, 3, 4], None, mode), wanted)
    with torch_tvcuda.enable(), pytest.raises(ValueError):
        v2.functional.pad(images, [1], padding_mode=mode)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, -1, 0, 0), "make 0 x 3 of 1 x 3"),
        ((2**21, -(2**21), 0, 0), "sides must be within"),
        ((1, 1, 1, 1, "mirror"), "border must be one of"),
        ((1, 1, 1, 1, "constant", (1, 2)), "value must have 1 or 1 numbers, got 2"),
        ((1, 1, 1, 1, "constant", float("nan")), "value must be a number"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ValueError, match=message):
        functional.copy_make_border(ROW, *arguments)
