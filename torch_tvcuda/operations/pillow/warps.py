"""Image.transform, and the rotations and warps that come down to it."""

from collections.abc import Callable, Sequence
from typing import Any

import PIL.Image
from torchvision.transforms import InterpolationMode

from ..._compat.vision import inverse_affine_matrix, perspective_coefficients
from ...engine.constants import MAX_PILLOW_WARP_SIDE, Filter, Projection
from ...engine.spec import ImageSpec
from ...engine.stages import Copy, Flip, PillowWarp, Stage, Transpose
from .arguments import (
    BICUBIC,
    BILINEAR,
    NEAREST,
    are_integers,
    are_numbers,
    colour_of,
    is_nearest,
    levels_of,
    resampling,
)
from .records import Probe, needs, pillow_operation

AFFINE, PERSPECTIVE = PIL.Image.Transform.AFFINE, PIL.Image.Transform.PERSPECTIVE
_FILTERS = {NEAREST: Filter.NEAREST, BILINEAR: Filter.BILINEAR, BICUBIC: Filter.BICUBIC}
_FARTHEST = 2 * MAX_PILLOW_WARP_SIDE - 2  # beyond which Pillow's fixed point gives way to doubles
_LEAST_PIXELS = 9_000


def _warp(image: ImageSpec, size: Any, method: Any, data: Any, resample: int, fill: Any) -> list[Stage]:
    projection = Projection.AFFINE if method == AFFINE else Projection.PERSPECTIVE
    matrix = (*data, 0.0, 0.0)[:8]
    return [PillowWarp(size[1], size[0], projection, _FILTERS[resample], matrix, None, levels_of(image, fill))]


def _stock(image: PIL.Image.Image, size: Any, method: Any, data: Any, resample: Any, fill: Any) -> PIL.Image.Image:
    return image.transform(size, method, data, resample, fillcolor=fill)


# With tenths, many results fall within a rounding of a whole level or pixel.
_MATRICES = [
    (AFFINE, (0.9, 0.3, -4.1, -0.2, 1.1, 0.7)),
    (AFFINE, (0.6, 0, 0.1, 0, 1.2, -0.6)),
    (PERSPECTIVE, (1.1, 0.1, -2, 0.1, 0.9, 1, 0.002, -0.003)),
]
PROBES = {
    resample: Probe("warps", _warp, _stock, *[((39, 35), *each, resample, 0) for each in _MATRICES])
    for resample in _FILTERS
}


def _is_tame(width: int, height: int, matrix: Sequence[float]) -> bool:
    """Whether every position is one that Pillow computes as our kernels do."""
    a, b, c, d, e, f, *slopes = matrix
    if slopes:
        return min(slopes[0], 0) * width + min(slopes[1], 0) * height > -1 + 1e-6
    return max(abs(a) * width + abs(b) * height + abs(c), abs(d) * width + abs(e) * height + abs(f)) < _FARTHEST


def _weight(place: int, default: Any = NEAREST) -> Callable[..., int]:
    """`place` is that of the filter among the arguments."""

    def weigh(pixels: int, *arguments: Any, **keywords: Any) -> int:
        named = keywords.get("interpolation", keywords.get("resample", default))
        return 0 if is_nearest(arguments[place] if len(arguments) > place else named) else pixels

    return weigh


@pillow_operation(_LEAST_PIXELS, "Image.transform", _weight(3))
def transform(
    image: ImageSpec, size: Any, method: Any, data: Any = None, resample: Any = NEAREST, *, fillcolor: Any = None
) -> list[Stage]:
    needs(method in (AFFINE, PERSPECTIVE), "of Pillow's warps we have only affine and perspective ones")
    needs(type(size) is tuple and are_integers(*size) and isinstance(resample, int) and resample in _FILTERS)
    needs(type(data) in (list, tuple) and len(data) == (6 if method == AFFINE else 8) and are_numbers(*data))
    (width, height), resample = size, NEAREST if image.has_palette else resample
    needs(min(size) > 0 and max(width, height, image.width, image.height) <= MAX_PILLOW_WARP_SIDE)
    needs(_is_tame(width, height, data), "the warp reaches very far")
    needs(image.height * image.width <= 16 * width * height, "Pillow is quicker to take a small part of an image")
    PROBES[resample].check()
    return _warp(image, size, method, data, resample, fillcolor)


class _Rotated:
    """Stands for an image in Pillow's own `rotate`, which thus gives us its matrix and size."""

    def __init__(self, image: ImageSpec) -> None:
        self.image, self.width, self.height = image, image.width, image.height
        self.size = image.width, image.height

    def copy(self) -> list[Stage]:
        return [Copy(None)]

    def transpose(self, method: PIL.Image.Transpose) -> list[Stage]:
        if method == PIL.Image.Transpose.ROTATE_180:
            return [Flip(True), Flip(False)]
        return [Flip(method == PIL.Image.Transpose.ROTATE_270), Transpose()]

    def transform(self, *arguments: Any, **keywords: Any) -> list[Stage]:
        return transform(self.image, *arguments, **keywords)


_rotate: Any = PIL.Image.Image.rotate


@pillow_operation(_LEAST_PIXELS, "Image.rotate", _weight(1))
def _rotate_as_pillow(image: ImageSpec, angle: Any, *arguments: Any, **keywords: Any) -> list[Stage]:
    needs(are_numbers(angle))
    return _rotate(_Rotated(image), angle, *arguments, **keywords)


@pillow_operation(_LEAST_PIXELS, weigh=_weight(1))
def rotate(
    image: ImageSpec,
    angle: Any,
    interpolation: Any = InterpolationMode.NEAREST,
    expand: Any = False,
    center: Any = None,
    fill: Any = None,
) -> list[Stage]:
    needs(center is None or type(center) in (list, tuple))
    return _rotate_as_pillow(
        image, angle, resampling(image, interpolation), expand, center, fillcolor=colour_of(image, fill)
    )


@pillow_operation(_LEAST_PIXELS, weigh=_weight(4))
def affine(
    image: ImageSpec,
    angle: Any,
    translate: Any,
    scale: Any,
    shear: Any,
    interpolation: Any = InterpolationMode.NEAREST,
    fill: Any = None,
    center: Any = None,
) -> list[Stage]:
    size = image.width, image.height
    shear = shear if type(shear) in (list, tuple) else (shear, 0.0)
    center = (size[0] * 0.5, size[1] * 0.5) if center is None else center
    needs(all(type(pair) in (list, tuple) and len(pair) == 2 for pair in (translate, shear, center)))
    needs(are_numbers(angle, scale, *translate, *shear, *center) and scale > 0)
    matrix = inverse_affine_matrix(center, angle, translate, scale, shear)
    return transform(image, size, AFFINE, matrix, resampling(image, interpolation), fillcolor=colour_of(image, fill))


@pillow_operation(_LEAST_PIXELS, weigh=_weight(2, BILINEAR))
def perspective(
    image: ImageSpec,
    startpoints: Any,
    endpoints: Any,
    interpolation: Any = InterpolationMode.BILINEAR,
    fill: Any = None,
    coefficients: Any = None,
) -> list[Stage]:
    needs((startpoints is None) == (endpoints is None) == (coefficients is not None))
    matrix = perspective_coefficients(startpoints, endpoints) if coefficients is None else coefficients
    size = image.width, image.height
    return transform(
        image, size, PERSPECTIVE, matrix, resampling(image, interpolation), fillcolor=colour_of(image, fill)
    )
