"""Gives a PIL image pixels that are made only when somebody uses them."""

import weakref
from typing import Any, Protocol

import PIL.Image


class Source(Protocol):
    def whole_image(self) -> PIL.Image.Image: ...


class _Waiting:
    """Stands for the object in which an image keeps its pixels, until it puts the real one in its own place.

    `Image.im` asks for that object's class before it returns it, so no code outside Pillow meets this one.
    """

    __slots__ = ("_core", "_owner", "source")

    def __init__(self, owner: PIL.Image.Image, source: Source) -> None:
        self._owner, self.source = weakref.ref(owner), source
        self._core: Any = None

    def _made(self) -> Any:
        if self._core is None:
            self._core = self.source.whole_image().im
        if (owner := self._owner()) is not None and owner._im is self:
            owner.im = self._core
        return self._core

    __class__ = property(lambda self: type(self._made()))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._made(), name)


def let_wait(image: Any, source: Source) -> None:
    image.im = _Waiting(image, source)


def source_of(image: Any) -> Any:
    """What the image is waiting for, or None."""
    core = getattr(image, "_im", None)
    return core.source if type(core) is _Waiting else None


def is_unread(image: Any) -> bool:
    """Whether `load` would decode all of a JPEG file's first image, with no draft."""
    if len(image.tile) != 1 or image.decoderconfig or image._im is not None or image.fp is None:
        return False
    name, extents, offset, arguments = image.tile[0]
    return (name, offset, arguments) == ("jpeg", 0, (image.mode, "")) and extents in (None, (0, 0, *image.size))


def end_loading(image: Any) -> None:
    """Leaves an opened file as `load` does."""
    image.tile, image.readonly, image.map = [], 0, None
    if image._exclusive_fp and image._close_exclusive_fp_after_loading:
        image.fp.close()
    image.fp = None
