"""PIL images whose JPEG file is decoded only once it is known which pixels are needed."""

import io
import os
from typing import IO, Any

import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.MpoImagePlugin import MpoImageFile

from .._compat.pillow import SHARES_MEMORY, copied_info, without_pixels
from .._compat.waiting import end_loading, is_unread, let_wait, source_of
from .jpeg import JpegFile, file_in

OPENED_TYPES = (JpegImageFile, MpoImageFile) if SHARES_MEMORY else ()  # cameras write the second
_LEAST_PIXELS = 10_000  # below which Pillow is done before we have built our tables
_MOST_BYTES = 4  # for each pixel, which even noise at quality 100 hardly takes. Other data may follow the image.
_LONGEST_KNOWN, _MOST_KNOWN = 4096, 256
_known_infos: dict[bytes, dict[Any, Any]] = {}


def waiting_file(image: Any) -> JpegFile | None:
    """The file that an image is still to decode. One that has only been opened is read now, as `load` would."""
    if type(image) in OPENED_TYPES and image.tile:
        _read(image)
    return source_of(image)


def file_to_crop(image: Any) -> JpegFile | None:
    file = waiting_file(image)
    return None if file is None or file.was_used else file


def why_not_waiting(image: Any) -> str:
    """For an opened file that Pillow is about to decode."""
    return _plain_obstacle(image) or "it is damaged or unusual, or Pillow is not built on libjpeg-turbo"


def _plain_obstacle(image: Any) -> str | None:
    if type(image) not in OPENED_TYPES or image.mode == "CMYK" or "progressive" in image.info:
        return "we decode only baseline JPEG files, in grey or YCbCr"
    if image.width * image.height < _LEAST_PIXELS:
        return "Pillow is as fast on so small a file"
    return None if is_unread(image) else "it is a draft or a later frame"


def _read(image: Any) -> None:
    if _plain_obstacle(image):
        return
    width, height = image.size
    header = image.fp.tell()
    image.fp.seek(0)
    file = file_in(bytes(image.fp.read(header + _MOST_BYTES * width * height)))
    if file is not None and (file.mode, file.height, file.width) == (image.mode, height, width):
        let_wait(image, file)
        end_loading(image)


def waiting_image(file: JpegFile, info: dict[Any, Any]) -> PIL.Image.Image:
    image = without_pixels(file.mode, file.width, file.height)
    image.info = copied_info(info)
    let_wait(image, file)
    return image


def open_image(source: str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]) -> PIL.Image.Image:
    """Gives what `PIL.Image.open(source).convert("RGB")` gives, from a path, a binary file or a file's bytes.

    A JPEG file is read at once, and raises the same errors, but its pixels wait. Our Compose then decodes only those
    that it needs, and collate() carries the image compressed.
    """
    path = None
    if isinstance(source, (str, os.PathLike)):
        with open(path := source, "rb", buffering=0) as stream:
            data = stream.read()
    elif isinstance(source, (bytes, bytearray, memoryview)):
        data = bytes(source)
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        if getattr(source, "seekable", bool)():
            source.seek(0)
        data = bytes(source.read())
    else:
        raise TypeError(f"open_image takes a path, bytes or a binary file, got {type(source).__name__}")
    file = file_in(data)
    if file is not None and file.height * file.width >= _LEAST_PIXELS:
        return waiting_image(file.read_as(3), _info_of(file))
    with PIL.Image.open(path or io.BytesIO(data)) as image:  # an error then names the path
        return image.convert("RGB")


def _info_of(file: JpegFile) -> dict[Any, Any]:
    """Pillow parses a header slowly, and most files of a dataset have the same metadata."""
    limit = PIL.Image.MAX_IMAGE_PIXELS
    if file.metadata_end > _LONGEST_KNOWN or (limit is not None and file.height * file.width > limit):
        return PIL.Image.open(io.BytesIO(file.data)).info
    if (info := _known_infos.get(metadata := file.data[: file.metadata_end])) is None:
        if len(_known_infos) >= _MOST_KNOWN:
            _known_infos.clear()
        info = _known_infos[metadata] = PIL.Image.open(io.BytesIO(file.data)).info
    return info
