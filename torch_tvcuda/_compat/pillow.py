"""Pillow's memory, and what differs between its releases, neither of which it documents."""

import ctypes
from typing import Any

import numpy as np
import PIL.Image
import torch

RELEASE = tuple(map(int, PIL.__version__.split(".")[:2]))
IS_SIMD = ".post" in PIL.__version__  # as Pillow-SIMD marks its releases
SHARES_MEMORY = RELEASE >= (11, 3)
MAY_FILTER_ROWS_FIRST = RELEASE >= (13, 0)
PAD_KEEPS_INFO = STRETCHES_EXACTLY = RELEASE >= (13, 1)
BLEND_BIAS = 0.5 if RELEASE >= (13, 1) else 0.0  # which is added to a blend before it is truncated
# A later release may choose the order of a resize's passes by a rule that no small sample would show.
KNOWS_ORDER_OF_PASSES = RELEASE < (14, 0)
TALLEST = 100  # times its width. From there on, the order of the passes differs between minor releases.


class _ArrowArray(ctypes.Structure):
    _fields_ = (
        ("length", ctypes.c_int64),
        ("counts", ctypes.c_int64 * 4),
        ("buffers", ctypes.POINTER(ctypes.c_void_p)),
        ("children", ctypes.POINTER(ctypes.c_void_p)),
    )


_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("memcmp", ctypes.pythonapi)
)
_BLOCK = ctypes.c_uint8 * (1 << 40)  # one type for every size, since ctypes keeps each type for ever


def pixels_of(image: PIL.Image.Image) -> torch.Tensor:
    """A loaded RGB, L or P image as (C, H, W). It may be the image's own memory, so never write to it."""
    width, height = image.size
    if not lies_in_one_block(image):
        return torch.from_numpy(np.array(image).reshape(height, width, -1)).permute(2, 0, 1)
    if image.mode == "RGB":
        return bytes_of(image).as_strided((3, height, width), (1, 4 * width, 4))
    return bytes_of(image).view(1, height, width)


def bytes_of(image: PIL.Image.Image) -> torch.Tensor:
    """The memory of an image that lies in one block. RGB takes four bytes a pixel."""
    address, count, owner = memory_of(image)
    memory = _BLOCK.from_address(address)
    memory.owner = owner  # type: ignore[attr-defined]
    return torch.frombuffer(memory, dtype=torch.uint8, count=count)


def memory_of(image: PIL.Image.Image) -> tuple[int, int, object]:
    """The address and the size of that memory, and an object that keeps it alive."""
    capsule = image.im.__arrow_c_array__()
    values = _ArrowArray.from_address(_address_in(capsule, b"arrow_array"))
    if image.mode == "RGB":
        values = _ArrowArray.from_address(values.children[0])
    return values.buffers[1], values.length, capsule


def same_pixels(first: PIL.Image.Image, second: PIL.Image.Image) -> bool:
    """For two images of one mode and size, each in one block."""
    ours, theirs = bytes_of(first), bytes_of(second)
    return _compare(ours.data_ptr(), theirs.data_ptr(), len(ours)) == 0


def lies_in_one_block(image: PIL.Image.Image) -> bool:
    """If not, `pixels_of` copies it."""
    # A read-only image may lie in another object's memory, on which the export crashes.
    return not image.readonly and fits_one_block(image.mode, *image.size)


def fits_one_block(mode: str, width: int, height: int) -> bool:
    size, core = width * height * (4 if mode == "RGB" else 1), PIL.Image.core
    return SHARES_MEMORY and size <= core.get_block_size() and core.get_alignment() == 1


def without_pixels(mode: str, width: int, height: int) -> PIL.Image.Image:
    image = PIL.Image.Image()
    image._mode, image._size = mode, (width, height)
    if RELEASE < (10, 1):
        vars(image)["mode"] = mode
    return image


def copied_info(info: dict[Any, Any]) -> dict[Any, Any]:
    if RELEASE < (13, 0):
        return info.copy()
    return {key: value.copy() if isinstance(value, list) else value for key, value in info.items()}
