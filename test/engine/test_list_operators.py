"""The operators behind per-sample pipelines: their contract with torch, and their safety for any row."""

import random

import emulator
import pytest
import torch
from replay import ragged

from torch_tvcuda.drivers.generators import Randomness
from torch_tvcuda.engine import families
from torch_tvcuda.engine.constants import BOX_UNIFORMS, Filter, Projection

COUNT = 4


def rows(*fields, dtype=torch.float32):
    """Any values at all."""
    odd = [0, 1, 2, 3, 7, -1, -5, 40, 2**31 - 1, -(2**31)]
    odd += [float("nan"), float("inf"), 0.5, 1e30] * dtype.is_floating_point
    values = torch.tensor(odd, dtype=torch.float64).to(dtype)
    return values[torch.randint(len(values), (COUNT, *fields))]


def integers(*fields):
    return rows(*fields, dtype=torch.int32)


def into(arguments):
    return lambda images: ([torch.zeros_like(image) for image in images], images, *arguments(images), rows(3, 5))


CALLS = {
    "gather_into": into(lambda _: (integers(9), rows(2))),
    "resample_into": into(lambda _: (integers(17).clamp(max=99), rows(1), integers(1), True)),
    "reduce_into": into(lambda _: (integers(1),)),
    "blur_into": into(lambda _: (rows(2), [2, 30], integers(1))),
    "sharpen_into": into(lambda _: (rows(1), integers(1))),
    "warp_into": into(lambda _: (rows(8), rows(3), Projection.PERSPECTIVE, Filter.BILINEAR, integers(1))),
    "add_noise_into": into(lambda images: ([image.float() for image in images], rows(3))),
    "compress_into": into(lambda _: (rows(1), integers(1))),
    "pillow_resample_into": into(lambda _: (integers(17).clamp(max=99), rows(1)[0], Filter.BOX, True, None)),
    "pillow_warp_into": into(lambda _: (rows(8).double(), rows(3), Projection.AFFINE, Filter.NEAREST, integers(1))),
    "erase_": lambda images: ([image.clone() for image in images], integers(5), images[0].flatten()[:50]),
}


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name, hardware):
    images = [hardware.put(image).contiguous() for image in ragged(COUNT)]
    torch.library.opcheck(getattr(torch.ops.tvcuda, name).default, CALLS[name](images))


def test_opcheck_of_the_draws(hardware):
    uniforms = hardware.put(torch.rand(COUNT, BOX_UNIFORMS))
    torch.library.opcheck(torch.ops.tvcuda.draw_boxes.default, (uniforms, integers(2), [0.1, 1], [0.5, 2], False))
    randomness = Randomness(torch.Generator())
    arguments = randomness.ticket, [2, 3], True, torch.float16, hardware.device
    torch.library.opcheck(torch.ops.tvcuda.draw_from.default, arguments, test_utils="test_faketensor")


@pytest.mark.parametrize("name", CALLS)
def test_any_rows_leave_the_input_alone_and_write_only_the_output(name, backend):
    """The emulator checks every access, and that the whole output is written."""
    for seed in range(8):
        dtype = torch.uint8 if name.startswith(("compress", "pillow")) or seed % 2 else torch.float32
        images = [backend.put(image) for image in ragged(COUNT, dtype, sides=(1, 20), seed=seed)]
        before = [image.clone() for image in images]
        with backend.must_launch(1):
            getattr(families, name)(*CALLS[name](images))
        assert all(map(torch.equal, images, before))


@pytest.mark.parametrize("operators", [lambda: torch.ops.tvcuda, emulator.operators], ids=["cpu", "emulated"])
def test_a_drawn_box_lies_inside_its_image_whatever_the_arguments(operators):
    for _ in range(50):
        sizes, limits = torch.randint(1, 50, (COUNT, 2)).int(), rows(4)[0].tolist()
        boxes = operators().draw_boxes(rows(BOX_UNIFORMS), sizes, limits[:2], limits[2:], random.random() < 0.5).T
        assert (boxes >= 0).all() and (boxes[:, :2] + boxes[:, 2:] <= sizes).all()


IMAGE = torch.zeros(3, 4, 5)


@pytest.mark.parametrize(
    ("out", "images", "message"),
    [
        ([IMAGE], [IMAGE, IMAGE], "out must hold 2 images"),
        ([IMAGE, IMAGE], [IMAGE, IMAGE.half()], r"images\[1\] must be Float"),
        ([IMAGE, IMAGE], [IMAGE, IMAGE[:1]], r"images\[1\] must be Float on cpu with 3 channels"),
        ([IMAGE, IMAGE], [IMAGE, IMAGE[:, :0]], r"images\[1\] has no pixels"),
        ([torch.zeros(2, 3, 4, 5)], [IMAGE, IMAGE.mT], "out must have the sides of images"),
        ([IMAGE, torch.zeros(0, 3, 1, 1), IMAGE.mT], [torch.zeros(2, 3, 4, 5)], "out must have the sides of images"),
        ([IMAGE[:2]], [IMAGE], "channels must be the 3 of images"),
        ([IMAGE[:1].expand(3, 4, 5)], [IMAGE], "more than one element"),
        ([IMAGE], [IMAGE.clone().requires_grad_()], "has no gradient"),
    ],
)
def test_lists_that_do_not_fit_are_refused(out, images, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        torch.ops.tvcuda.gather_into(out, images, None, None, None)
