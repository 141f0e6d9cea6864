"""Lets Pillow's JPEG files wait, so that a pipeline can decode only its crop."""

from typing import Any

import PIL.Image
from PIL import ImageFile

from ..sources.files import OPENED_TYPES, file_to_crop, waiting_file, waiting_image
from .copies import Kernel
from .patch import Patch, replaced, wrapping


def patches() -> list[Patch]:
    return [replaced(PIL.Image.Image, "convert", _waiting_convert), replaced(ImageFile.ImageFile, "load", _our_load)]


def _waiting_convert(stock: Kernel) -> Kernel:
    def convert(self: Any, mode: Any = None, *arguments: Any, **keywords: Any) -> Any:
        is_copy = mode in ("RGB", self.mode) and not (arguments or keywords) and "transparency" not in self.info
        if not is_copy or (file := file_to_crop(self)) is None:
            return stock(self, mode, *arguments, **keywords)
        file.was_used = True
        return waiting_image(file.read_as(3 if mode == "RGB" else 1), self.info)

    return wrapping(stock, convert)


def _our_load(stock: Kernel) -> Kernel:
    def load(self: Any) -> Any:
        if self.tile and type(self) in OPENED_TYPES:
            waiting_file(self)  # which Pillow's own code then asks for its pixels
        return stock(self)

    return wrapping(stock, load)
