"""A bad argument raises torchvision's type of exception, with a message that names the argument."""

import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda import functional
from torch_tvcuda.check.cases import HAS_LANCZOS

BYTES, FLOATS = torch.zeros(3, 6, 8, dtype=torch.uint8), torch.zeros(3, 6, 8)
BLENDS = ("brightness", "contrast", "saturation", "sharpness", "hue")
STILL = {"angle": 0.0, "translate": [0, 0], "scale": 1.0, "shear": [0.0, 0.0]}

BAD_CALLS = [
    ("resize", BYTES, {"size": [0, 3]}, "size"),
    ("resize", BYTES, {"size": [-2]}, "size"),
    ("resize", BYTES, {"size": [2.5, 3]}, "size"),
    ("resize", BYTES, {"size": None}, "max_size"),
    ("resize", BYTES, {"size": [4], "max_size": 4}, "max_size"),
    ("resize", BYTES, {"size": [4, 4], "max_size": 9}, "max_size"),
    ("resize", BYTES, {"size": [4], "interpolation": "cubic"}, "interpolation"),
    ("resize", BYTES, {"size": [4], "interpolation": 17}, "interpolation"),
    ("resize", BYTES, {"size": [4], "interpolation": InterpolationMode.BOX}, "interpolation"),
    *[("resize", BYTES, {"size": [4], "interpolation": "lanczos", "antialias": False}, "antialias")] * HAS_LANCZOS,
    ("resized_crop", BYTES, {"top": 0, "left": 0, "height": 0, "width": 2, "size": [4, 4]}, "height"),
    ("crop", BYTES, {"top": 0.5, "left": 0, "height": 2, "width": 2}, "top"),
    ("center_crop", BYTES, {"output_size": [1, 2, 3]}, "output_size"),
    ("pad", BYTES, {"padding": [1, 2, 3]}, "padding"),
    ("pad", BYTES, {"padding": "1"}, "padding"),
    ("pad", BYTES, {"padding": [-5]}, "padding"),
    ("pad", BYTES, {"padding": [6], "padding_mode": "reflect"}, "padding"),
    ("pad", BYTES, {"padding": [7], "padding_mode": "symmetric"}, "padding"),
    ("pad", BYTES, {"padding": [1], "padding_mode": "mirror"}, "padding_mode"),
    ("pad", BYTES, {"padding": [1], "fill": 300}, "fill"),
    ("pad", BYTES, {"padding": [1], "fill": [1, 2]}, "fill"),
    ("pad", BYTES, {"padding": [1], "fill": [1, 2, 3], "padding_mode": "edge"}, "fill"),
    ("to_dtype", BYTES, {"dtype": [1]}, "dtype"),
    ("normalize", BYTES, {"mean": [0.0], "std": [1.0]}, "float"),
    ("normalize", FLOATS, {"mean": [0.0], "std": [1.0, 0.0, 1.0]}, "std"),
    ("normalize", FLOATS, {"mean": [0.0, 0.0], "std": [1.0]}, "mean"),
    ("normalize", FLOATS, {"mean": [0.0], "std": [1.0, 1.0]}, "std"),
    ("normalize", FLOATS[:1], {"mean": [0.0] * 3, "std": [1.0], "inplace": True}, "mean"),
    *((f"adjust_{name}", BYTES, {f"{name}_factor": -0.6}, f"{name}_factor") for name in BLENDS),
    *((f"adjust_{name}", BYTES[:2], {f"{name}_factor": 0.3}, "channels") for name in BLENDS),
    ("adjust_gamma", BYTES, {"gamma": -1}, "gamma"),
    ("autocontrast", BYTES[:2], {}, "channels"),
    ("rgb_to_grayscale", BYTES[:2], {}, "channels"),
    ("rgb_to_grayscale", BYTES, {"num_output_channels": 2}, "num_output_channels"),
    ("grayscale_to_rgb", BYTES[:2], {}, "channels"),
    ("posterize", BYTES, {"bits": 9}, "bits"),
    ("posterize", BYTES, {"bits": 2.0}, "bits"),
    ("solarize", FLOATS, {"threshold": 1.5}, "threshold"),
    ("permute_channels", BYTES, {"permutation": [0, 1]}, "permutation"),
    ("permute_channels", BYTES, {"permutation": [0, 1, 3]}, "permutation"),
    ("gaussian_blur", BYTES, {"kernel_size": [3, 4]}, "kernel_size"),
    ("gaussian_blur", BYTES, {"kernel_size": [3]}, "kernel_size"),
    ("gaussian_blur", BYTES, {"kernel_size": 3, "sigma": 0}, "sigma"),
    ("gaussian_blur", BYTES, {"kernel_size": 3, "sigma": "1"}, "sigma"),
    ("gaussian_noise", BYTES, {"sigma": -1}, "sigma"),
    ("jpeg", BYTES, {"quality": 0}, "quality"),
    ("jpeg", BYTES, {"quality": 50.5}, "quality"),
    ("jpeg", FLOATS, {"quality": 50}, "uint8"),
    ("jpeg", BYTES[:2], {"quality": 50}, "channels"),
    ("erase", BYTES, {"i": 0, "j": 0, "h": 2, "w": 2, "v": torch.ones(5)}, "v must"),
    ("five_crop", BYTES, {"size": [7, 2]}, "size"),
    ("ten_crop", BYTES, {"size": [1, 2, 3]}, "size"),
    ("affine", BYTES, {**STILL, "angle": "9"}, "angle"),
    ("affine", BYTES, {**STILL, "translate": [1]}, "translate"),
    ("affine", BYTES, {**STILL, "scale": 0.0}, "scale"),
    ("affine", BYTES, {**STILL, "shear": [1, 2, 3]}, "shear"),
    ("affine", BYTES, {**STILL, "center": 3}, "center"),
    ("affine", BYTES, {**STILL, "fill": [1, 2]}, "fill"),
    ("rotate", BYTES, {"angle": 5, "interpolation": InterpolationMode.BICUBIC}, "interpolation"),
    ("perspective", BYTES, {"startpoints": None, "endpoints": None}, "coefficients"),
    ("perspective", BYTES, {"startpoints": [[0, 0]], "endpoints": [[0, 0]]}, "startpoints"),
    ("perspective", BYTES, {"startpoints": None, "endpoints": None, "coefficients": [1.0]}, "coefficients"),
    ("elastic", BYTES, {"displacement": None}, "displacement"),
    ("elastic", BYTES, {"displacement": torch.zeros(1, 8, 6, 2)}, "displacement"),
]


def raised(function, images, arguments):
    with pytest.raises(Exception) as caught:
        function(images, **arguments)
    return caught.value


@pytest.mark.parametrize(
    ("name", "images", "arguments", "named"),
    BAD_CALLS,
    ids=lambda value: None if torch.is_tensor(value) else str(value),
)
def test_bad_argument(name, images, arguments, named):
    theirs = raised(getattr(stock, name), images, arguments)
    ours = raised(getattr(functional, name), images, arguments)
    assert type(ours) is type(theirs)
    assert named in str(ours)
    with torch_tvcuda.enable():
        assert repr(raised(getattr(stock, name), images, arguments)) == repr(theirs)
