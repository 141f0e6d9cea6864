"""Pillow's memory, and the order of its resize's passes, neither of which it documents."""

import ctypes

import numpy as np
import PIL.Image
import torch

RELEASE = tuple(map(int, PIL.__version__.split(".")[:2]))
_TALLEST = 100  # times its width. From there on, the order of the passes differs between minor releases.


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
_BLOCK = ctypes.c_uint8 * (1 << 40)  # one type for every size, since ctypes keeps each type for ever


def pixels_of(image: PIL.Image.Image) -> torch.Tensor:
    """A loaded RGB or L image as (C, H, W). It may be the image's own memory, so never write to it."""
    width, height = image.size
    # A read-only image lies in another object's memory, on which the export crashes.
    if image.mode == "RGB" and RELEASE >= (11, 3) and not image.readonly and PIL.Image.core.get_alignment() == 1:
        try:
            _, capsule = image.__arrow_c_array__()
        except ValueError:  # a large image has several blocks of memory
            pass
        else:
            values = _ArrowArray.from_address(
                _ArrowArray.from_address(_address_in(capsule, b"arrow_array")).children[0]
            )
            memory = _BLOCK.from_address(values.buffers[1])
            memory.owner = capsule  # type: ignore[attr-defined]
            words = torch.frombuffer(memory, dtype=torch.uint8, count=values.length)
            return words.as_strided((3, height, width), (1, 4 * width, 4))
    return torch.from_numpy(np.array(image).reshape(height, width, -1)).permute(2, 0, 1)


def filters_rows_first(rows: int, columns: int, height: int, width: int) -> bool | None:
    """Whether a resize to `height` by `width` makes its vertical pass first; or None, if we do not know."""
    if not (11, 0) <= RELEASE < (14, 0) or rows > _TALLEST * columns:
        return None
    return RELEASE >= (13, 0) and rows > height and rows - height > 2 * (columns - width)
