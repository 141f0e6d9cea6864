"""Carries images of different sizes out of loader workers in one buffer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torch.utils.data import default_collate, get_worker_info
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, TVTensor

from ..reading import IMAGE_RANK, is_untyped, shape_of
from .columns import Column, plain
from .containers import alike_containers, entries, rebuilt

_ALIGNMENT = 16  # bytes, which CUDA loads at once


class _Item(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    kind: type[Tensor]
    attributes: dict[str, Any]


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


def collate(samples: Sequence[Any]) -> Any:
    """A DataLoader's collate_fn for images of different sizes. Compose(per_sample=True) takes what it returns.

    The result has a sample's containers. Images, masks, boxes and keypoints become a Packed each, as does every
    tensor in a sample with boxes or keypoints. Other tensors and numbers are stacked, and the rest is listed.
    """
    counts_objects = any(isinstance(leaf, (BoundingBoxes, KeyPoints)) for leaf in tree_leaves(samples[0]))
    return _collated(list(samples), "the samples", counts_objects, True)


def _collated(values: list[Any], name: str, counts_objects: bool, is_whole: bool) -> Any:
    first = values[0]
    # A list inside a sample has an entry for each object, or for each caption.
    if (is_whole or not isinstance(first, list)) and alike_containers(values):
        parts = [[value[key] for value in values] for key, _ in entries(first)]
        names = [f"{name}[{key!r}]" for key, _ in entries(first)]
        return rebuilt(first, [_collated(*part, counts_objects, False) for part in zip(parts, names)])
    rank = len(shape_of(first)) if is_untyped(first) else 0
    is_ragged = rank > 0 and len({tuple(getattr(value, "shape", ())) for value in values}) > 1
    if isinstance(first, Tensor) and (
        isinstance(first, TVTensor) or is_ragged or rank >= (1 if counts_objects else IMAGE_RANK)
    ):
        return _packed(Column(name, values, True))
    # An array stays one, since ToImage reads its axes otherwise than a tensor's.
    return default_collate(values) if hasattr(first, "__float__") and rank < IMAGE_RANK and not is_ragged else values


def _packed(column: Column) -> Packed:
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
        buffer = first.new_empty(0).set_(torch.UntypedStorage._new_shared(end * first.itemsize))
    else:
        buffer = first.new_empty(end)
    for tensor, item in zip(tensors, items):
        buffer.as_strided(item.shape, item.strides, item.offset).copy_(tensor)
    return Packed(buffer, items)
