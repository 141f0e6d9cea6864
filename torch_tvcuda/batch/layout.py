"""Takes the containers of a batch apart into columns, and puts them together again."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torchvision.tv_tensors import TVTensor

from .collate import Packed
from .columns import Column, like
from .containers import alike_containers, entries, rebuilt


class Slot:
    """Stands for a column in a layout."""

    def __init__(self, index: int) -> None:
        self.index = index


class Listed:
    """A list of samples, or of their parts, each of which has the layout `each`."""

    def __init__(self, each: Any) -> None:
        self.each = each


def take_apart(inputs: tuple[Any, ...], columns: list[Column]) -> Any:
    """Appends to `columns`, and returns the layout."""
    if len(inputs) > 1:
        return tuple([_of_batch(value, f"argument {index}", columns) for index, value in enumerate(inputs)])
    [value] = inputs
    if isinstance(value, (list, tuple)) and _holds_columns(value):
        return rebuilt(value, [_of_batch(part, f"the batch[{key}]", columns) for key, part in entries(value)])
    return _of_batch(value, "the batch", columns)


def _holds_columns(parts: list[Any] | tuple[Any, ...]) -> bool:
    """Whether this is like (images, labels), as a loader gives it, and not a sequence of samples."""
    first = parts[0] if parts else None
    if isinstance(first, Packed):
        return True
    is_image = isinstance(first, Tensor) and first.ndim < 4
    if isinstance(parts, list) and (is_image or not isinstance(first, Tensor)):
        return False
    alike = all(type(part) is type(first) and getattr(part, "ndim", 0) == getattr(first, "ndim", 0) for part in parts)
    return not alike or (isinstance(parts, tuple) and not is_image)


def _slot(column: Column, columns: list[Column]) -> Slot:
    columns.append(column)
    return Slot(len(columns) - 1)


def _of_batch(value: Any, name: str, columns: list[Column]) -> Any:
    if isinstance(value, dict):
        return rebuilt(value, [_of_batch(part, f"{name}[{key!r}]", columns) for key, part in entries(value)])
    if not isinstance(value, (list, tuple, Packed)):
        return _slot(Column(name, value, False), columns)
    layout = of_samples(list(value), name, columns, None, [])
    return layout if isinstance(layout, Slot) else Listed(layout)


def of_samples(values: list[Any], name: str, columns: list[Column], old: Any, old_columns: list[Column]) -> Any:
    """The layout of one part of every sample. It follows `old` as far as the samples still do."""
    if isinstance(old, Listed):
        return Listed(of_samples(values, name, columns, old.each, old_columns))
    first = values[0] if values else None
    if isinstance(first, Column):
        return _slot(first, columns)
    if alike_containers(values):
        known = dict(entries(old)) if isinstance(old, (dict, list, tuple)) else {}
        inherited = old if isinstance(old, Slot) else None
        parts = [
            of_samples(
                [each[key] for each in values], f"{name}[{key!r}]", columns, known.get(key, inherited), old_columns
            )
            for key, _ in entries(first)
        ]
        return rebuilt(first, parts)
    if isinstance(first, (dict, list, tuple)) and any(isinstance(leaf, TVTensor) for leaf in tree_leaves(values)):
        index = next(index for index, value in enumerate(values) if not alike_containers([first, value]))
        raise ValueError(f"item {index} of {name} does not have the keys or the length of item 0")
    before = old_columns[old.index] if isinstance(old, Slot) else None
    if before is not None and not (before.is_list or before.is_dense) and all(value is before.data for value in values):
        return _slot(before, columns)
    column = Column(name, values, True)
    column.was_dense = before is not None and before.is_dense
    return _slot(column, columns)


def restacked(column: Column) -> Column:
    """A column that was dense before it went through samples, dense again if it can be."""
    items = column.data
    if not column.was_dense or not all(isinstance(item, Tensor) and item.shape == items[0].shape for item in items):
        return column
    return Column(column.name, like(torch.stack([item.as_subclass(Tensor) for item in items]), items[0]), False)


def put_together(layout: Any, columns: list[Column], count: int) -> Any:
    if isinstance(layout, Slot):
        return columns[layout.index].value()
    if isinstance(layout, Listed):
        return samples(layout.each, lambda index: columns[index].items(count), count)
    return rebuilt(layout, [put_together(part, columns, count) for _, part in entries(layout)])


def samples(layout: Any, items_of: Callable[[int], list[Any]], count: int) -> list[Any]:
    if isinstance(layout, Slot):
        return items_of(layout.index)
    if isinstance(layout, Listed):
        return samples(layout.each, items_of, count)
    parts = [samples(part, items_of, count) for _, part in entries(layout)]
    return [rebuilt(layout, [part[index] for part in parts]) for index in range(count)]
