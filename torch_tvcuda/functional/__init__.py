"""torchvision's v2 functionals and ten more on our kernels, whether or not enable() is in force.

Images have shape (..., C, H, W) and any strides. What the kernels do not cover runs on torchvision.
An input may be any DLPack producer, and `layout` may say that its channels come last.
With `stream`, the work runs there: after what the current stream holds, and before what it is given next.

These are the public signatures over `operations`, and use nothing above it.
"""

from .colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    autocontrast,
    equalize,
    grayscale_to_rgb,
    invert,
    permute_channels,
    posterize,
    rgb_to_grayscale,
    solarize,
)
from .effects import adjust_sharpness, erase, gaussian_blur, gaussian_noise, jpeg
from .extras import copy_make_border, remap, standardize, threshold
from .geometry import center_crop, crop, five_crop, horizontal_flip, pad, resize, resized_crop, ten_crop, vertical_flip
from .statistics import image_max, image_mean, image_min, image_statistics, image_stddev, image_sum
from .values import normalize, to_dtype
from .warps import affine, elastic, perspective, rotate

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "center_crop",
    "copy_make_border",
    "crop",
    "elastic",
    "equalize",
    "erase",
    "five_crop",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale_to_rgb",
    "horizontal_flip",
    "image_max",
    "image_mean",
    "image_min",
    "image_statistics",
    "image_stddev",
    "image_sum",
    "invert",
    "jpeg",
    "normalize",
    "pad",
    "permute_channels",
    "perspective",
    "posterize",
    "remap",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "solarize",
    "standardize",
    "ten_crop",
    "threshold",
    "to_dtype",
    "vertical_flip",
]
