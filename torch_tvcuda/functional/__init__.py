"""torchvision's v2 functionals on our kernels, whether or not enable() is in force.

Images have shape (..., C, H, W) and any strides. What the kernels do not cover runs on torchvision.
"""

from .geometry import center_crop, crop, horizontal_flip, pad, resize, resized_crop, vertical_flip
from .values import normalize, to_dtype

__all__ = [
    "center_crop",
    "crop",
    "horizontal_flip",
    "normalize",
    "pad",
    "resize",
    "resized_crop",
    "to_dtype",
    "vertical_flip",
]
