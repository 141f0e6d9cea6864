"""JPEG files that our decoder takes, and the decoding of a region of each."""

import ctypes
import functools
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.features
import PIL.Image
import torch
from torch import Tensor

from .._compat.pillow import fits_one_block, memory_of
from ..engine.library import PATH

Box = Sequence[int]  # top, left, height and width


class _Shape(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("channels", "height", "width", "metadata_end"))


class _Region(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("size", ctypes.c_int64),
        ("pixels", ctypes.c_void_p),
        *[(name, ctypes.c_int) for name in ("channels", "top", "left", "height", "width")],
        ("is_decoded", ctypes.c_bool),
    )


_library = ctypes.CDLL(PATH)  # whose calls release the GIL
_inspect = ctypes.CFUNCTYPE(_Shape, ctypes.c_char_p, ctypes.c_int64)(("tvcuda_inspect", _library))
decode_regions = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Region), ctypes.c_int64)(("tvcuda_decode", _library))
_LEVEL = torch.zeros((), dtype=torch.uint8, device="cpu")


class JpegFile:
    """A file that Pillow would decode without an error. A grey one may be read as 3 `channels`."""

    was_used = False  # if so, the next use of its image decodes all of it, since more may follow

    def __init__(self, data: bytes, channels: int, height: int, width: int, metadata_end: int = 0) -> None:
        self.data, self.channels, self.height, self.width = data, channels, height, width
        self.metadata_end = metadata_end  # of the segments from which Pillow makes `info`
        self.mode = "RGB" if channels == 3 else "L"

    def read_as(self, channels: int) -> "JpegFile":
        return JpegFile(self.data, channels, self.height, self.width)

    def stand_in(self) -> Tensor:
        """A tensor of its shape, for planning."""
        return _without_memory(self.channels, self.height, self.width)

    def whole_image(self) -> PIL.Image.Image:
        fits = fits_one_block(self.mode, self.width, self.height)  # or a copy would take what we gain
        return (self.decoded_by_us() if fits else None) or self.decoded_by_pillow()

    def decoded_by_us(self) -> PIL.Image.Image | None:
        image = PIL.Image.new(self.mode, (self.width, self.height), None)
        (address, _, _owner), depth = memory_of(image), 4 if self.channels == 3 else 1
        decode_regions(region := _Region(self.data, len(self.data), address, depth, 0, 0, self.height, self.width), 1)
        return image if region.is_decoded else None

    def decoded_by_pillow(self) -> PIL.Image.Image:
        mode = "RGB" if _inspect(self.data, len(self.data)).channels == 3 else "L"
        image = PIL.Image.frombytes(mode, (self.width, self.height), self.data, "jpeg", mode, "")
        return image if mode == self.mode else image.convert(self.mode)


@functools.lru_cache(maxsize=1024)
def _without_memory(*shape: int) -> Tensor:
    return _LEVEL.expand(shape)


def file_in(data: bytes) -> JpegFile | None:
    """None leaves the bytes to Pillow."""
    return _inspected(data) if decodes_as_pillow() else None


def _inspected(data: bytes) -> JpegFile | None:
    shape = _inspect(data, len(data))
    if shape.channels == 0:
        return None
    return JpegFile(data, shape.channels, shape.height, shape.width, shape.metadata_end)


@functools.cache
def decodes_as_pillow() -> bool:
    """Whether Pillow decodes as libjpeg-turbo does. It can be built on another libjpeg, or on none."""
    if not (fits_one_block("RGB", 43, 37) and PIL.features.check_codec("jpg")):
        return False
    sample = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (37, 43, 3), dtype=np.uint8))
    for sampling in range(3):
        sample.save(saved := io.BytesIO(), "JPEG", subsampling=sampling)
        file = _inspected(saved.getvalue())
        if file is None or file.decoded_by_us() != file.decoded_by_pillow():
            return False
    return True


def decoded(files: Sequence[JpegFile], boxes: Sequence[Box], device: torch.device | None = None) -> list[Tensor]:
    """Each file as (C, H, W), of which only its box holds the right pixels. The boxes share one buffer.

    Rows lie as far apart as the box is wide. So the rest of an image overlaps other memory, and needs none but a
    margin around the buffer.
    """
    regions: list[Any] = []
    layouts = []
    end = lowest = highest = 0
    for file, (top, left, height, width) in zip(files, boxes):
        regions.append((file.data, len(file.data), end, file.channels, top, left, height, width))
        first, plane = end - top * width - left, height * width
        layouts.append(((file.channels, file.height, file.width), (plane, width, 1), first))
        lowest = min(lowest, first)
        highest = max(highest, first + (file.channels - 1) * plane + (file.height - 1) * width + file.width)
        end += file.channels * plane
        file.was_used = True
    is_for_gpu = device is not None and device.type == "cuda"
    buffer = torch.empty(highest - lowest, dtype=torch.uint8, device="cpu", pin_memory=is_for_gpu)
    requests, address = (_Region * len(regions))(*regions), buffer.data_ptr() - lowest
    for request in requests:
        request.pixels = address + (request.pixels or 0)
    decode_regions(requests, len(regions))
    for file, (top, left, height, width), request in zip(files, boxes, requests):
        if not request.is_decoded:
            pixels = np.array(file.decoded_by_pillow()).reshape(file.height, file.width, -1)
            planes = np.ascontiguousarray(pixels[top : top + height, left : left + width].transpose(2, 0, 1))
            ctypes.memmove(request.pixels, planes.ctypes.data, planes.size)
    if device is not None:
        buffer = buffer.to(device, non_blocking=is_for_gpu)
    return [buffer.as_strided(shape, strides, first - lowest) for shape, strides, first in layouts]
