"""The operations that we have in Pillow's dialect. They take the arguments of the functionals of their names."""

import functools
import itertools
from typing import Any

import numpy as np
import PIL.Image
import torch
from torchvision.transforms import InterpolationMode

from .._compat.pillow import filters_rows_first, pixels_of
from .._compat.pytorch import DisableTorchFunction
from ..engine.constants import Dialect, Filter, Opcode, Unsupported
from ..engine.plan import Plan
from ..engine.spec import ImageSpec
from ..engine.stages import Copy, Crop, Resize, Stage, Step
from . import geometry
from .arguments import check_sides
from .resizes import fits_between_passes, resized_size

_FILTERS = {
    InterpolationMode.BILINEAR: Filter.ANTIALIASED_BILINEAR,
    InterpolationMode.BICUBIC: Filter.ANTIALIASED_BICUBIC,
}
_FEWEST_PIXELS = 1 << 14  # read and written, below which our set-up takes longer than Pillow's resize


def _resized(columns: int, height: int, width: int, kind: int, rows_first: bool) -> list[Stage]:
    """A launch makes the horizontal pass first, so the other order takes two."""
    passes = [(height, columns)] * (rows_first and columns != width) + [(height, width)]
    return [Resize(*size, kind + Dialect.PILLOW, True, False) for size in passes]


@functools.cache
def _equals_this_pillow() -> bool:
    """Pillow-SIMD has other arithmetic, and a build for another processor may have."""
    levels = (np.arange(41 * 37 * 3, dtype=np.int64) ** 2 // 7 % 256).astype(np.uint8).reshape(41, 37, 3)
    image = PIL.Image.fromarray(levels)
    for (mode, kind), (height, width) in itertools.product(_FILTERS.items(), [(23, 19), (17, 33), (60, 51)]):
        plan = Plan(pixels_of(image))
        plan.add(_resized(37, height, width, kind, bool(filters_rows_first(41, 37, height, width))))
        wanted = image.resize((width, height), PIL.Image.Resampling[mode.name])
        with DisableTorchFunction():  # or explain() would list these launches
            if not torch.equal(plan.run(), pixels_of(wanted)):
                return False
    return True


def _resize(image: ImageSpec, size: Any, interpolation: Any, max_size: Any, antialias: Any) -> list[Stage]:
    if type(interpolation) is not InterpolationMode or interpolation not in _FILTERS or antialias is False:
        raise Unsupported("of Pillow's resizes we have only bilinear and bicubic, with antialiasing")
    if not isinstance(size, (int, list, tuple)):
        raise Unsupported("v1 and v2 differ on this size")
    rows, columns = image.height, image.width
    height, width = resized_size(rows, columns, size, max_size)
    check_sides(height, width, "size")
    if (height, width) == (rows, columns) or rows * columns + height * width < _FEWEST_PIXELS:
        raise Unsupported("Pillow has too little to do for us to gain")
    rows_first = filters_rows_first(rows, columns, height, width)
    if rows_first is None or not fits_between_passes(rows, columns, height, width) or not _equals_this_pillow():
        raise Unsupported(f"we cannot give the pixels of Pillow {PIL.__version__} for this resize")
    return _resized(columns, height, width, _FILTERS[interpolation], rows_first)


def _inside(stages: list[Stage]) -> list[Stage]:
    if not isinstance(stages[0], Crop):
        raise Unsupported("the crop passes the edge of a PIL image")
    return stages


def _resized_crop(image: ImageSpec, *arguments: Any) -> list[Stage]:
    top, left, height, width, size, interpolation, antialias = arguments
    box = _inside(geometry.crop(image, top, left, height, width))
    return [*box, *_resize(image.sized(height, width), size, interpolation, None, antialias)]


def _pil_to_tensor(image: ImageSpec) -> list[Stage]:
    return [Copy(image.channels > 1)]


def _to_tensor(image: ImageSpec) -> list[Stage]:
    if torch.get_default_dtype() is not torch.float32:
        raise Unsupported("the default dtype is not float32")
    return [Copy(False), Step(Opcode.DIVIDE, torch.float32, (255.0,))]


PILLOW_LOWERINGS: dict[str, Any] = {
    "resize": _resize,
    "resized_crop": _resized_crop,
    "center_crop": lambda image, size: _inside(geometry.center_crop(image, size)),
    "horizontal_flip": geometry.horizontal_flip,
    "vertical_flip": geometry.vertical_flip,
    "pil_to_tensor": _pil_to_tensor,
    "to_tensor": _to_tensor,
}


def is_worth_a_plan(name: str, pixels: int) -> bool:
    """Pillow copies about as fast as we do, so most copies only join a plan that has begun."""
    return name in ("resize", "resized_crop", "to_tensor") or (name == "pil_to_tensor" and pixels >= _FEWEST_PIXELS)
