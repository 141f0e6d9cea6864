"""Lowerings turn a functional's arguments into stages, and raise the errors that users see.

Each has the name and the parameters of torchvision's functional, with an ImageSpec for the image.
"""

from collections.abc import Callable

from ..stages import Stage
from . import geometry, values

Lowering = Callable[..., list[Stage]]

LOWERINGS: dict[str, Lowering] = {
    "center_crop": geometry.center_crop,
    "crop": geometry.crop,
    "horizontal_flip": geometry.horizontal_flip,
    "normalize": values.normalize,
    "pad": geometry.pad,
    "resize": geometry.resize,
    "resized_crop": geometry.resized_crop,
    "to_dtype": values.to_dtype,
    "vertical_flip": geometry.vertical_flip,
}

# What a lowering raises for a bad argument. Unsupported is a RuntimeError too.
ARGUMENT_ERRORS = (TypeError, ValueError, RuntimeError, LookupError)
