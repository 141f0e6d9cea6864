"""Tensors of different shapes in one buffer."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import PIL.Image
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from .._compat.pillow import copied_info
from .._compat.pytorch import empty_shared
from ..engine import families
from ..sources.jpeg import JpegFile
from ..sources.pillow import Extras, Picture, for_users
from ..sources.tensors import plain
from .columns import Column

_ALIGNMENT = 16  # bytes, which CUDA loads at once


class _Item(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    kind: Any
    attributes: dict[str, Any]


_Item.__module__ = "torch_tvcuda.batch.collate"  # as stored pickles name it


class Packed:
    """Tensors of different shapes in one `buffer`. It reads as a list of them, and moves as one tensor.

    If it was made of PIL images, it reads as those. It holds the JPEG files of those that have not been decoded.
    """

    __module__ = "torch_tvcuda"

    def __init__(self, buffer: Tensor, items: Sequence[_Item]) -> None:
        self.buffer, self._items = buffer, items

    def pin_memory(self) -> "Packed":
        return Packed(self.buffer.pin_memory(), self._items)

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Packed":
        if self.holds_files() and torch.device(device).type != "cpu":
            return pack_pictures([each.without_file() for each in self.contents()]).to(device, non_blocking)
        return Packed(self.buffer.to(device=device, non_blocking=non_blocking), self._items)

    def holds_files(self) -> bool:
        return any(item.kind is bytes for item in self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        return for_users(self._view(self._items[index]))

    def __iter__(self) -> Iterator[Any]:
        return map(for_users, self.contents())

    def contents(self) -> list[Any]:
        """Its tensors or Pictures, none of which is copied."""
        return list(map(self._view, self._items))

    def __repr__(self) -> str:
        return f"Packed({len(self)} tensors, {self.buffer.dtype}, {self.buffer.device})"

    def _view(self, item: _Item) -> Any:
        if item.kind is bytes:
            data = item.attributes.get("data") or self.buffer.numpy()[item.offset :][: item.shape[0]].tobytes()
            file = JpegFile(data, *item.attributes["shape"])
            return Picture(file.stand_in(), Extras(item.attributes["info"], None), file)
        view = self.buffer.as_strided(item.shape, item.strides, item.offset)
        if item.kind is PIL.Image.Image:
            return Picture(view, Extras(**item.attributes))
        if item.kind is not Tensor:
            view = view.as_subclass(item.kind)
            vars(view).update(item.attributes)
        return view


def pack(column: Column, pinned: bool = False) -> Packed:
    column.check_alike("type", [type(tensor) for tensor in column.data])
    tensors = plain(column.data)
    column.check_alike("dtype", [tensor.dtype for tensor in tensors])
    column.check_alike("device", [tensor.device for tensor in tensors])
    first, items, end = tensors[0], [], 0
    for tensor, original in zip(tensors, column.data):
        # Keeping the order of the strides makes each copy a plain one.
        strides = torch.empty_like(tensor, device="meta").stride()
        items.append(_Item(tuple(tensor.shape), strides, end, type(original), vars(original)))
        end += tensor.numel() + -tensor.numel() % (_ALIGNMENT // first.itemsize)
    buffer = _buffer(first, end, pinned)
    for tensor, item in zip(tensors, items):
        buffer.as_strided(item.shape, item.strides, item.offset).copy_(tensor)
    return Packed(buffer, items)


def pack_pictures(pictures: Sequence[Picture], pinned: bool = False) -> Packed:
    """For pictures of one mode. One launch copies them all, and drops the fourth byte that Pillow keeps for RGB."""
    items, end, is_worker = [], 0, get_worker_info() is not None
    for picture in pictures:
        _, height, width = shape = tuple(picture.pixels.shape)
        extras = picture.extras._replace(info=copied_info(picture.extras.info))
        if picture.file is None:
            items.append(_Item(shape, (height * width, width, 1), end, PIL.Image.Image, extras._asdict()))
        elif is_worker:
            items.append(_Item((len(picture.file.data),), (1,), end, bytes, {"shape": shape, "info": extras.info}))
        else:  # only a file that goes to another process gains from the buffer
            items.append(
                _Item((0,), (1,), end, bytes, {"shape": shape, "info": extras.info, "data": picture.file.data})
            )
        end += (size := math.prod(items[-1].shape)) + -size % _ALIGNMENT
    buffer = _buffer(pictures[0].pixels, end, pinned)
    places, sources = [], []
    for picture, item in zip(pictures, items):
        if picture.file is None:
            places.append(buffer.as_strided(*item[:3]))
            sources.append(picture.pixels)
        elif is_worker:
            buffer.numpy().data[item.offset : item.offset + item.shape[0]] = picture.file.data
    if places:
        families.gather_into(places, sources, None, None, None)
    return Packed(buffer, items)


def _buffer(like: Tensor, count: int, pinned: bool) -> Tensor:
    if like.is_cpu and pinned:
        return like.new_empty(count, pin_memory=True)
    if like.is_cpu and count > 0 and get_worker_info() is not None:  # or sending it would copy it again
        return empty_shared(like, count)
    return like.new_empty(count)


def moved(column: Column, device: torch.device) -> Column:
    """A column of tensors on the device, in one copy that does not wait for it. Any other stays as it is."""
    if not isinstance(column.example, Tensor) or column.example.device == device:
        return column
    to_gpu = device.type == "cuda"
    if not column.is_list:
        data: Any = column.data.to(device, non_blocking=to_gpu)
    elif len({(type(each), getattr(each, "dtype", None)) for each in column.data}) == 1:
        data = pack(column, to_gpu).to(device, to_gpu).contents()
    else:
        data = [each.to(device) if isinstance(each, Tensor) else each for each in column.data]
    result = Column(column.name, data, column.is_list)
    result.was_dense = column.was_dense
    return result
