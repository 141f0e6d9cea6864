"""Lowerings turn a functional's arguments into stages, and raise the errors that users see.

Each has the name and the parameters of torchvision's functional, with an ImageSpec for the image.
"""

from collections.abc import Callable

from ..stages import Stage
from . import colour, effects, geometry, values, warps

Lowering = Callable[..., list[Stage]]

LOWERINGS: dict[str, Lowering] = {
    lowering.__name__: lowering
    for lowering in (
        colour.adjust_brightness,
        colour.adjust_contrast,
        colour.adjust_gamma,
        colour.adjust_hue,
        colour.adjust_saturation,
        colour.autocontrast,
        colour.equalize,
        colour.grayscale_to_rgb,
        colour.invert,
        colour.permute_channels,
        colour.posterize,
        colour.rgb_to_grayscale,
        colour.solarize,
        effects.adjust_sharpness,
        effects.erase,
        effects.gaussian_blur,
        effects.gaussian_noise,
        effects.jpeg,
        geometry.center_crop,
        geometry.crop,
        geometry.horizontal_flip,
        geometry.pad,
        geometry.resize,
        geometry.resized_crop,
        geometry.vertical_flip,
        values.normalize,
        values.to_dtype,
        warps.affine,
        warps.elastic,
        warps.perspective,
        warps.rotate,
    )
}

# What a lowering raises for a bad argument. Unsupported is a RuntimeError too.
ARGUMENT_ERRORS = (TypeError, ValueError, RuntimeError, LookupError)
