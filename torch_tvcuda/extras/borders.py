"""copy_make_border: a gather, on words of the element's size whatever its dtype."""

import struct
from typing import Any

import torch
from torch import Tensor

from .. import launch, rows
from ..lowering.arguments import integer, integers
from ..prepared import prepared
from ..stages import DTYPES, MAX_SIDE, Border, ImageSpec, Pad, Stage
from .arguments import BORDERS, Values, border_values, check_images, one_of

PAD_MODES = {"replicate": "edge", "circular": "wrap"}  # torch's names, which torchvision lacks
_WORDS = {1: torch.uint8, 2: torch.float16, 4: torch.float32, 8: torch.float32}


def sides_of(padding: Any) -> tuple[int, int, int, int]:
    """Top, bottom, left and right, from pad's argument."""
    sides = integers(padding, "padding", (1, 2, 4))
    left, top, right, bottom = sides * (4 // len(sides))
    return top, bottom, left, right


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
    kind, fill = one_of("border", border, BORDERS), border_values(value, image.channels, image.dtype)
    return [Pad(-top, -left, height, width, kind, tuple(fill) if kind == Border.CONSTANT else (), image.interleaved)]


def copy_make_border(images: Tensor, *arguments: Any) -> Tensor:
    if images.dtype in DTYPES and images.numel() > 0:
        return prepared(lower, images, arguments, {})(images)
    check_images(images)
    dtype, spec = images.dtype, ImageSpec(images, False)
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize == 1):
        raise TypeError(f"the input must have an integer or a float dtype, got {dtype}")
    [pad] = lower(spec, *arguments)
    assert isinstance(pad, Pad)
    traced, size = rows.traced_on(images), [pad.height, pad.width]
    window = rows.integers([0, spec.height, pad.top, 0, 0, spec.width, pad.left, 0, pad.border], traced)
    word, fills = _WORDS[dtype.itemsize], rows.integers(_words_of(pad.fill or [0], dtype), traced)
    if dtype.itemsize < 8:
        return launch.gather(images.view(word), window, fills, size, None, spec.channels, word, spec.interleaved).view(
            dtype
        )
    # Each plane becomes an image whose two channels are the halves of its elements.
    halves = images.unsqueeze(-1).view(word).movedim(-1, -3)
    if len(pad.fill) > 1 and images.numel() > 0:
        fills = fills.view(-1, 2).repeat(images.shape[:-3].numel(), 1)
    return launch.gather(halves, window, fills, size, None, 2, word, True).movedim(-3, -1).view(dtype).squeeze(-1)


def _words_of(values: Any, dtype: torch.dtype) -> list[int]:
    """As int32, of which a narrower element takes the low bits."""
    if dtype in DTYPES:  # an empty batch
        return [0]
    if dtype == torch.float64:
        values = struct.unpack(f"{len(values)}q", struct.pack(f"{len(values)}d", *values))
    shifts = (0, 32) if dtype.itemsize == 8 else (0,)
    return [((value >> shift) + 2**31) % 2**32 - 2**31 for value in values for shift in shifts]
