"""Under enable(), code that calls Pillow itself gets our kernels, and sees nothing else of them."""

import copy
import pickle

import numpy as np
import PIL.Image
import pytest
import torch
from pictures import assert_same, described, picture
from PIL import ImageEnhance, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda._compat.pillow import IS_SIMD, SHARES_MEMORY
from torch_tvcuda.operations.pillow import geometry

pytestmark = pytest.mark.skipif(not SHARES_MEMORY, reason="this Pillow's own calls are left alone")
ENHANCERS = [ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness]
ROUTED = {
    "resize": lambda image: image.resize((200, 100)),
    "resize with a box": lambda image: image.resize([77, 200], PIL.Image.LANCZOS, (1.5, 2, 300, 200.25)),
    "resize with an idle gap": lambda image: image.resize(size=(200, 150), reducing_gap=3.0),
    "fit": lambda image: ImageOps.fit(image, (100, 90)),
    "rotate": lambda image: image.rotate(17, PIL.Image.BICUBIC, True, fillcolor=0),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(radius=1.2)),
    "solarize": lambda image: ImageOps.solarize(image),
    "posterize": lambda image: ImageOps.posterize(image, bits=3),
    "invert": lambda image: ImageOps.invert(image),
    "equalize": lambda image: ImageOps.equalize(image),
    "autocontrast": lambda image: ImageOps.autocontrast(image),
    "hue, v1": lambda image: v1.functional.adjust_hue(image, 0.2),
    "hue, v2": lambda image: v2.functional.adjust_hue(image, hue_factor=-0.2),
    **{kind.__name__: lambda image, kind=kind: kind(image).enhance(1.4) for kind in ENHANCERS},
}
STAYS_WITH_SIMD = ("resize", "fit", "blur", "Color", "Contrast", "Sharpness")
LEFT = [
    lambda image: image.resize((20, 15), reducing_gap=2.0),
    lambda image: image.resize((200, 150), reducing_gap=0.5),
    lambda image: image.resize((0, 9)),
    lambda image: image.resize((90.0, 90)),
    lambda image: image.resize((90, 90), 11),
    lambda image: image.resize((90, 90), box=(0, 0, 900, 9)),
    lambda image: image.resize(image.size),
    lambda image: image.transform((300, 300), PIL.Image.QUAD, (0, 0, 9, 200, 300, 250, 280, 9)),
    lambda image: image.transform((300, 300), PIL.Image.AFFINE, (1, 0, float("nan"), 0, 1, 0)),
    lambda image: image.transform((300, 300), PIL.Image.AFFINE, (1, 1, 1e6, 0, 1, 0)),
    lambda image: image.rotate(9, fillcolor="red"),
    lambda image: image.rotate(9, fillcolor=300),
    lambda image: image.filter(ImageFilter.GaussianBlur(30)),
    lambda image: image.filter(ImageFilter.GaussianBlur(-1)),
    lambda image: image.filter(ImageFilter.SHARPEN),
    lambda image: ImageOps.autocontrast(image, cutoff=5),
    lambda image: ImageOps.posterize(image, 0),
    lambda image: ImageOps.invert(np.asarray(image)),
    lambda image: ImageEnhance.Contrast(image).enhance(-0.5),
    lambda image: ImageEnhance.Color(image).enhance("much"),
]


@pytest.mark.parametrize("name", ROUTED)
def test_a_routed_call(name, cpu):
    image = picture(*((100, 90) if name == "equalize" else (300, 400)), seed=2)
    assert_same(ROUTED[name], image)  # which also compares the operation with Pillow's, once
    with cpu.must_launch(0 if IS_SIMD and name.startswith(STAYS_WITH_SIMD) else 1):
        assert_same(ROUTED[name], image)
    for mode in ("L", "P", "RGBA", "I", "1", "CMYK"):
        assert_same(ROUTED[name], picture(300, 400, mode, 1))
    with cpu.must_launch(0):
        assert_same(ROUTED[name], picture(9, 9, "RGBA"))


@pytest.mark.parametrize("call", LEFT)
def test_a_call_that_stays_with_pillow(call, cpu):
    assert_same(call, picture(300, 400))
    with cpu.must_launch(0):
        assert_same(call, picture(300, 400))


@pytest.mark.parametrize("kind", ENHANCERS)
def test_an_enhancer_keeps_what_it_saw_when_it_was_made(kind):
    def use(image):
        enhancer = kind(image := image.copy())
        first = enhancer.enhance(0.3)
        others = copy.deepcopy(kind(image)), pickle.loads(pickle.dumps(kind(image))), copy.copy(kind(image))
        image.paste((255, 0, 9), (0, 0, 200, 200))
        later = [each.enhance(0.3) for each in (enhancer, *others)]
        return first, *later, kind(image).degenerate.copy(), np.array(kind(image).degenerate)

    assert_same(use, picture(300, 400, seed=1))
    with torch_tvcuda.enable():
        enhancer = kind(picture(300, 400))
    assert described(enhancer.enhance(0.3)) == described(kind(picture(300, 400)).enhance(0.3))


def test_disable_puts_pillow_back():
    owners = PIL.Image.Image, ImageOps, *ENHANCERS, ImageEnhance.Color.__base__
    before = [dict(vars(owner)) for owner in owners]
    with torch_tvcuda.enable():
        assert [dict(vars(owner)) for owner in owners] != before
        assert pickle.loads(pickle.dumps(ImageOps.invert)) is ImageOps.invert
    assert [dict(vars(owner)) for owner in owners] == before


def test_a_routed_call_leaves_torchs_threads_as_they_were(cpu):
    threads = torch.get_num_threads()
    with torch_tvcuda.enable(), cpu.must_launch():
        picture(900, 900).rotate(9, PIL.Image.BILINEAR)
    assert torch.get_num_threads() == threads


def test_a_pillow_with_other_arithmetic_keeps_that_operation(monkeypatch):
    resize = PIL.Image.Image.resize
    monkeypatch.setattr(PIL.Image.Image, "resize", lambda *a, **k: resize(*a, **k).point(lambda level: level | 1))
    monkeypatch.setitem(geometry.PROBES, 2, probe := copy.copy(geometry.PROBES[2]))
    vars(probe).pop("agrees", None)
    steps = [v1.Resize(199), v1.ColorJitter(hue=0.1)]
    assert_same(v1.Compose(steps), picture(150, 200))
    explanation = torch_tvcuda.explain(steps, picture(150, 200))
    assert "has other arithmetic than ours" in str(explanation) and len(explanation.launches) == 1
