"""Each operation in Pillow's dialect equals Pillow, on every backend."""

import random

import numpy as np
import PIL.Image
import pytest
import torch
from pictures import ROUNDS, described, picture, side
from PIL import ImageFilter
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms.v2 import functional as stock

from torch_tvcuda._compat.pillow import IS_SIMD
from torch_tvcuda.engine.constants import Unsupported
from torch_tvcuda.engine.plan import Plan
from torch_tvcuda.engine.stages import Copy
from torch_tvcuda.operations.pillow.records import PILLOW_OPERATIONS
from torch_tvcuda.operations.records import ARGUMENT_ERRORS
from torch_tvcuda.sources.pillow import as_pillow, extras_of, image_from, pixels_or_file

WARP_MODES = [Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC]


def ours(name, image, arguments, backend, layout=0):
    pixels = pixels_or_file(image)[0]
    pixels = [pixels, pixels.contiguous(), pixels.permute(1, 2, 0).contiguous().permute(2, 0, 1)][layout]
    plan = Plan(backend.put(pixels))
    plan.add(PILLOW_OPERATIONS[name].lower(as_pillow(plan.spec, image.mode == "P"), *arguments))
    plan.add([Copy(layout == 2)])
    extras = extras_of(image)
    return image_from(plan.run().cpu(), extras._replace(info={}) if plan.forgets_info else extras)


def wanted(name, image, arguments):
    if name.startswith("Image."):
        return getattr(image, name.removeprefix("Image."))(*arguments)
    return getattr(stock, name)(image, *arguments)


def factor(choose, image):
    return (choose.choice([0, 1, 2.5, choose.randint(1, 19) / 10, choose.uniform(0, 2), choose.uniform(0, 2)]),)


def fill(choose):
    return choose.choice([None, 0, 255, 7.9, [9], (1, 128, 254)])


def resize(choose, image):
    width, height = side(choose), side(choose)
    if choose.random() < 0.3:  # about where Pillow 13 changes the order of its passes
        height = max(image.height - 2 * (image.width - width) + choose.randint(-2, 2), 1)
    width = image.width if choose.random() < 0.1 else width
    place = choose.choice([choose.uniform, choose.randint])
    (left, right), (top, bottom) = [sorted([place(0, length), place(0, length)]) for length in image.size]
    box = choose.choice([None, None, (left, top, right, bottom)])
    return (width, height), choose.choice(list(PIL.Image.Resampling)), box


def transform(choose, image):
    digits = choose.choice([1, 9])
    a, b, d, e = (round(choose.uniform(-1.5, 1.5), digits) for _ in range(4))
    shift = [round(choose.uniform(-0.2, 0.9) * length, digits) for length in image.size]
    matrix = choose.choice([(a, b, shift[0], d, e, shift[1])] * 2 + [(a, 0, shift[0], 0, e, shift[1])])
    slopes = choose.choice([(), (), tuple(choose.uniform(-0.001, 0.004) for _ in "xy")])
    return (side(choose), side(choose)), 2 if slopes else 0, matrix + slopes, choose.choice([0, 2, 3])


def rotate(choose, image):
    angle = choose.choice([choose.uniform(-400, 400)] * 3 + [45 * choose.randint(-8, 8)])
    centre = choose.choice([None, None, [3, 4.5]])
    return angle, choose.choice(WARP_MODES), choose.random() < 0.4, centre, fill(choose)


def affine(choose, image):
    shift, shear = ([choose.choice([0, choose.randint(-9, 9), choose.uniform(-20, 20)]) for _ in "xy"] for _ in "12")
    angle, scale = choose.choice([0, choose.uniform(-99, 99)]), choose.choice([1, choose.uniform(0.4, 2)])
    return angle, shift, scale, shear, choose.choice(WARP_MODES), fill(choose), choose.choice([None, [0, 0]])


def perspective(choose, image):
    corners = [[0, 0], [image.width, 0], list(image.size), [0, image.height]]
    moved = [[value + choose.randint(-1, 1) * min(image.size) // 6 for value in point] for point in corners]
    return corners, moved, choose.choice(WARP_MODES), fill(choose)


def box(choose, image):
    return choose.randint(-3, image.height // 2), choose.randint(-3, image.width // 2), side(choose), side(choose)


def radius(choose):
    return choose.choice([0, 1, 8, choose.uniform(0, 2), choose.uniform(0, 2), choose.uniform(0, 8)])


ARGUMENTS = {
    "Image.resize": resize,
    "Image.transform": transform,
    "Image.rotate": lambda choose, image: (choose.uniform(-99, 99), choose.choice([0, 2, 3]), False, None, (2, -3)),
    "Image.filter": lambda choose, image: (
        ImageFilter.GaussianBlur(choose.choice([radius(choose), (radius(choose), radius(choose))][: 2 - IS_SIMD])),
    ),
    "Image.point": lambda choose, image: ([choose.randrange(256) for _ in range(256)] * len(image.getbands()),),
    "resize": lambda choose, image: (choose.choice([[side(choose)], [side(choose), 9]]), choose.choice(list(Mode))),
    "resized_crop": lambda choose, image: (
        *box(choose, image),
        [side(choose), side(choose)],
        choose.choice(list(Mode)),
    ),
    "crop": box,
    "center_crop": lambda choose, image: ([side(choose), side(choose)],),
    "pad": lambda choose, image: (
        [choose.randint(0, 6) for _ in range(choose.choice([1, 2, 4]))],
        fill(choose),
        choose.choice(["constant", "constant", "edge", "reflect", "symmetric"]),
    ),
    "rotate": rotate,
    "affine": affine,
    "perspective": perspective,
    **{f"adjust_{name}": factor for name in ("brightness", "contrast", "saturation", "sharpness")},
    "adjust_hue": lambda choose, image: (choose.choice([0, 0.5, -0.5, *[choose.uniform(-0.5, 0.5)] * 5]),),
    "rgb_to_grayscale": lambda choose, image: (choose.choice([1, 3]),),
    "posterize": lambda choose, image: (choose.randint(1, 8),),
    "solarize": lambda choose, image: (choose.choice([choose.randint(-1, 257), choose.uniform(0, 256)]),),
    "permute_channels": lambda choose, image: (choose.sample(range(len(image.getbands())), len(image.getbands())),),
    **dict.fromkeys(
        ("horizontal_flip", "vertical_flip", "invert", "autocontrast", "equalize", "grayscale_to_rgb"),
        lambda choose, image: (),
    ),
}


def test_every_operation_is_tested():
    assert PILLOW_OPERATIONS.keys() - ARGUMENTS.keys() == {"to_tensor", "pil_to_tensor", "gaussian_blur"}


def check(name, backend, count):
    taken = 0
    for seed in range(count):
        choose = random.Random(f"{name} {seed}")
        image = picture(side(choose), side(choose), choose.choice(["RGB"] * 5 + ["L", "L", "P"]), seed)
        arguments = ARGUMENTS[name](choose, image)
        try:
            with backend.must_launch():
                actual = ours(name, image, arguments, backend, seed % 3)
        except ARGUMENT_ERRORS as error:
            taken += IS_SIMD and "other arithmetic" in str(error)
            continue
        taken += 1
        is_same = described(actual) == described(wanted(name, image, arguments))
        assert is_same, (seed, image, arguments)
    assert taken > count * 0.4


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_operation_is_pillows(name, backend):
    heavy = name in ("Image.resize", "Image.transform")
    check(name, backend, (12 if backend.name == "emulated" else 100) * (1 + 3 * heavy) * ROUNDS)


@pytest.mark.parametrize("name", ["Image.resize", "Image.transform", "Image.filter", "adjust_hue", "adjust_contrast"])
def test_the_machine_code_is_pillows(name, machine):
    check(name, machine, 10)


def test_hue_on_every_colour(hardware):
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    image = PIL.Image.fromarray(colours.copy())
    for turn in (0.0, 0.31):
        with hardware.must_launch():
            is_same = ours("adjust_hue", image, [turn], hardware).tobytes() == stock.adjust_hue(image, turn).tobytes()
        assert is_same


@pytest.mark.parametrize("size", [(1500, 40), (3, 2), (900, 1100)], ids=str)
@pytest.mark.parametrize("resample", [1, 2, 4])
def test_a_large_reduction_or_enlargement(size, resample, hardware):
    image, arguments = picture(1080, 1920, seed=1), (size, resample)
    try:
        actual = ours("Image.resize", image, arguments, hardware)
    except Unsupported:
        assert IS_SIMD
    else:
        assert torch.equal(pixels_or_file(actual)[0], pixels_or_file(image.resize(*arguments))[0])
