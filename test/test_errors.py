"""A bad argument raises torchvision's type of exception, with a message that names the argument."""

import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda import functional
from torch_tvcuda.check.cases import HAS_LANCZOS

BYTES, FLOATS = torch.zeros(3, 6, 8, dtype=torch.uint8), torch.zeros(3, 6, 8)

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
