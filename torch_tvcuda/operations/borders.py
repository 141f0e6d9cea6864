"""copy_make_border, which torchvision lacks."""

from typing import Any

from torch import Tensor

from ..engine.constants import DTYPES, MAX_SIDE, Border
from ..engine.spec import ImageSpec
from ..engine.stages import Pad, Stage
from ..sources.wide import padded_as_words
from .arguments import integer, one_of
from .geometry import BORDERS, padding_sides
from .own_arguments import Values, border_values, check_images
from .records import Operation, own_operation

PAD_MODES = {"replicate": "edge", "circular": "wrap"}  # torch's names, which torchvision lacks


def sides_of(padding: Any) -> tuple[int, int, int, int]:
    """Top, bottom, left and right, from pad's argument."""
    left, top, right, bottom = padding_sides(padding)
    return top, bottom, left, right


def border_and_values(image: ImageSpec, border: str, value: Values) -> tuple[int, tuple[float, ...]]:
    kind, fill = one_of("border", border, BORDERS), border_values(value, image.channels, image.dtype)
    return kind, tuple(fill) if kind == Border.CONSTANT else ()


def lower(
    image: ImageSpec, top: int, bottom: int, left: int, right: int, border: str = "constant", value: Values = None
) -> list[Stage]:
    top, bottom, left, right = map(integer, (top, bottom, left, right), ("top", "bottom", "left", "right"))
    height, width = image.height + top + bottom, image.width + left + right
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE and abs(top) <= MAX_SIDE and abs(left) <= MAX_SIDE):
        raise ValueError(
            f"the sides must be within {MAX_SIDE} and leave 1 to {MAX_SIDE} rows and columns, but "
            f"{top, bottom, left, right} make {height} x {width} of {image.height} x {image.width}"
        )
    return [Pad(-top, -left, height, width, *border_and_values(image, border, value), image.interleaved)]


_OPERATION = Operation("copy_make_border", lower)


@own_operation
def copy_make_border(images: Tensor, *arguments: Any) -> Tensor:
    dtype = images.dtype
    if dtype in DTYPES and images.numel() > 0:
        return _OPERATION.planned(images, arguments, {})(images)
    check_images(images)
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize == 1):
        raise TypeError(f"the input must have an integer or a float dtype, got {dtype}")
    pad: Any = lower(ImageSpec(images), *arguments)[0]
    return padded_as_words(images, pad._replace(fill=()) if images.numel() == 0 else pad)
