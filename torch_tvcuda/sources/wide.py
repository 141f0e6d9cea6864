"""Lets the stages that only copy take any dtype, as an image whose channels are the words of each value.

A word is a byte, except in a plain gather, which does no arithmetic and so can move the bits of larger ones.
"""

import struct
from array import array
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..engine.constants import DTYPES, NEAREST_FILTERS, Unsupported
from ..engine.packing import packer_for
from ..engine.plan import Plan
from ..engine.spec import ImageSpec
from ..engine.stages import Copy, Pad, Remap, Resize, Stage, Warp


def split(planes: Tensor, word: torch.dtype = torch.uint8) -> Tensor:
    """(..., H, W) as (..., words, H, W). A dtype that the kernels have counts as one word."""
    if planes.dtype in DTYPES:
        return planes.unsqueeze(-3)
    return planes.unsqueeze(-1).view(word).movedim(-1, -3)


def joined(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Undoes `split`. The words must be interleaved."""
    if dtype in DTYPES:
        return images.squeeze(-3)
    return images.movedim(-3, -1).view(dtype).squeeze(-1)


def bytes_of(value: float, dtype: torch.dtype) -> list[int]:
    if dtype == torch.bool:
        return [int(value != 0)]
    if dtype == torch.float64:
        return list(struct.pack("<d", value))
    limits = torch.iinfo(dtype)
    if not limits.min <= value <= limits.max:
        raise RuntimeError(f"fill must fit {dtype}, got {value}")
    return [int(value) >> 8 * index & 255 for index in range(dtype.itemsize)]


def unsplit_spec(words: ImageSpec, dtype: torch.dtype) -> ImageSpec:
    """What a lowering is to see of such an image: one channel of the real dtype."""
    spec = words.sized(words.height, words.width)
    spec.channels, spec.dtype = 1, dtype
    return spec


def on_bytes(stage: Stage, dtype: torch.dtype) -> Stage:
    """A stage for values of `dtype`, as one for their bytes."""
    if dtype not in DTYPES and isinstance(stage, (Pad, Warp, Remap)) and stage.fill:
        return stage._replace(fill=tuple(bytes_of(stage.fill[0], dtype)))
    return stage


def moved_as_bytes(planes: Tensor, lower: Callable[[ImageSpec], list[Stage]]) -> Tensor:
    """Raises Unsupported, or the lowering's errors, unless the stages only copy."""
    plan = Plan(split(planes))
    spec = unsplit_spec(plan.spec, planes.dtype)
    spec.source = planes
    stages = lower(spec)
    if any(isinstance(stage, (Resize, Warp, Remap)) and stage.filter not in NEAREST_FILTERS for stage in stages):
        raise Unsupported("it interpolates")
    if not any(isinstance(stage, (Pad, Resize, Warp, Remap)) for stage in stages):
        raise Unsupported("torchvision only flips or views it")
    plan.add([*(on_bytes(stage, planes.dtype) for stage in stages), Copy(True)])
    return joined(plan.run(), planes.dtype)


def padded_as_words(images: Tensor, pad: Pad) -> Tensor:
    """Pads images of any dtype, with a fill for each channel, and keeps their order of memory."""
    dtype, is_split = images.dtype, images.itemsize > 4
    word = {1: torch.uint8, 2: torch.float16}.get(images.itemsize, torch.float32)
    # The kernel takes a word's bits from the low end of an int32.
    bits = b"".join([bytes(bytes_of(value, dtype)).ljust(4, b"\0") for value in pad.fill])
    fill: Any = packer_for(images).integers(array("i", bits).tolist()) if bits else ()
    if is_split and len(pad.fill) > 1 and images.numel() > 0:  # each channel has become an image
        fill = fill.view(-1, 2).repeat(images.shape[:-3].numel(), 1)
    plan = Plan(split(images, word) if is_split else images.view(word))
    plan.add([pad._replace(fill=fill, interleaved=pad.interleaved or is_split)])
    return joined(plan.run(), dtype) if is_split else plan.run().view(dtype)
