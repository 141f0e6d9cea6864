"""Tensors of different shapes in one buffer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from .._compat.pytorch import empty_shared
from ..sources.tensors import plain
from .columns import Column

_ALIGNMENT = 16  # bytes, which CUDA loads at once


class _Item(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    kind: type[Tensor]
    attributes: dict[str, Any]


_Item.__module__ = "torch_tvcuda.batch.collate"  # as stored pickles name it


class Packed:
    """Tensors of different shapes in one `buffer`. It reads as a list of them, and moves as one tensor."""

    __module__ = "torch_tvcuda"

    def __init__(self, buffer: Tensor, items: Sequence[_Item]) -> None:
        self.buffer, self._items = buffer, items

    def pin_memory(self) -> "Packed":
        return Packed(self.buffer.pin_memory(), self._items)

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Packed":
        return Packed(self.buffer.to(device=device, non_blocking=non_blocking), self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Tensor:
        return self._view(self._items[index])

    def __iter__(self) -> Iterator[Tensor]:
        return map(self._view, self._items)

    def __repr__(self) -> str:
        return f"Packed({len(self)} tensors, {self.buffer.dtype}, {self.buffer.device})"

    def _view(self, item: _Item) -> Tensor:
        view = self.buffer.as_strided(item.shape, item.strides, item.offset)
        if item.kind is not Tensor:
            view = view.as_subclass(item.kind)
            vars(view).update(item.attributes)
        return view


def pack(column: Column) -> Packed:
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
    if first.is_cpu and end > 0 and get_worker_info() is not None:  # or sending it would copy it again
        buffer = empty_shared(first, end)
    else:
        buffer = first.new_empty(end)
    for tensor, item in zip(tensors, items):
        buffer.as_strided(item.shape, item.strides, item.offset).copy_(tensor)
    return Packed(buffer, items)
