"""Takes the containers of a batch apart into columns, and puts them together again.

Its structure is those containers, with a Slot in the place of each column.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torchvision.tv_tensors import Image, TVTensor, Video

from .._compat.pytorch import tree_leaves
from ..sources.tensors import like
from .columns import Column
from .packed import Packed
from .reading import IMAGE_RANK, dtype_of, is_untyped, shape_of

MOST_PARTS = 16  # that are looked at: a longer list is one of samples


class Slot:
    """Stands for a column in a structure."""

    def __init__(self, index: int) -> None:
        self.index = index


class Listed:
    """A list of samples, or of their parts, each of which has the structure `each`."""

    def __init__(self, each: Any) -> None:
        self.each = each


def take_apart(inputs: tuple[Any, ...], columns: list[Column], lists_hold_clips: bool = False) -> Any:
    """Appends to `columns`, and returns the structure."""
    if len(inputs) > 1:
        return _of_parts(inputs, [f"argument {index}" for index in range(len(inputs))], columns, lists_hold_clips)
    return _of_batch(inputs[0], "the batch", [], columns, lists_hold_clips)


def _of_parts(parts: Any, names: list[str], columns: list[Column], lists_hold_clips: bool) -> Any:
    values = [part for _, part in entries(parts)]
    structures = [
        _of_batch(value, name, values[:index] + values[index + 1 :], columns, lists_hold_clips)
        for index, (value, name) in enumerate(zip(values, names))
    ]
    return rebuilt(parts, structures)


def _of_batch(value: Any, name: str, beside: list[Any], columns: list[Column], lists_hold_clips: bool) -> Any:
    if not isinstance(value, (dict, list, tuple, Packed)):
        return _slot(Column(name, value, False), columns)
    if isinstance(value, dict) or (
        not isinstance(value, Packed) and _holds_parts(value, name, beside, lists_hold_clips)
    ):
        return _of_parts(value, [f"{name}[{key!r}]" for key, _ in entries(value)], columns, lists_hold_clips)
    structure = of_samples(value.contents() if isinstance(value, Packed) else list(value), name, columns, None, [])
    return structure if isinstance(structure, Slot) else Listed(structure)


def of_one_sample(inputs: tuple[Any, ...], columns: list[Column]) -> Any:
    """Like `take_apart`, for one sample, in which every container holds parts."""
    if len(inputs) > 1:
        return tuple([_of_part(value, f"argument {index}", columns) for index, value in enumerate(inputs)])
    return _of_part(inputs[0], "the sample", columns)


def _of_part(value: Any, name: str, columns: list[Column]) -> Any:
    if not isinstance(value, (dict, list, tuple)):
        return _slot(Column(name, value, False), columns)
    return rebuilt(value, [_of_part(part, f"{name}[{key!r}]", columns) for key, part in entries(value)])


def _is_batch(value: Any) -> bool:
    if isinstance(value, (Image, Video)):
        return value.dim() > IMAGE_RANK + isinstance(value, Video)
    return isinstance(value, Packed) or (is_untyped(value) and len(shape_of(value)) > IMAGE_RANK)


def _count(value: Any) -> int | None:
    """How many samples a value would hold as a batch, or None."""
    if isinstance(value, (list, tuple, Packed)):
        return len(value)
    return shape_of(value)[0] if _is_batch(value) or (is_untyped(value) and len(shape_of(value)) > 0) else None


def _holds_parts(value: list[Any] | tuple[Any, ...], name: str, beside: list[Any], lists_hold_clips: bool) -> bool:
    """A tuple holds parts and a list samples, except as loaders make them."""
    head = value[:MOST_PARTS]
    counts = [count for count in map(_count, beside) if count is not None]
    is_counted = len(counts) > 0 and all(count == len(value) for count in counts)
    if isinstance(value, tuple) and (hasattr(value, "_fields") or not is_counted):
        return True
    if any(isinstance(part, (dict, list, tuple, Packed)) for part in head):
        if alike_containers(list(head)):
            return False
        return any(isinstance(part, Tensor) for part in head) or any(map(_is_batch, tree_leaves(list(head))))
    if lists_hold_clips or not any(map(_is_batch, head)):
        return False
    if not all(map(_is_batch, value)) or len({(type(part), dtype_of(part), len(shape_of(part))) for part in value}) > 1:
        return len({_count(part) for part in value} - {None}) <= 1
    shapes = [shape_of(part) for part in value]
    could_belong_together = len({(shape[0], *shape[-2:]) for shape in shapes}) == 1
    if not could_belong_together or (is_counted and len(value) != shapes[0][0]):
        return False
    if len(value) == 1 or not is_untyped(value[0]) or shapes[0][-3] != shapes[1][-3]:
        return True
    raise ValueError(
        f"{name} could be {len(value)} clips of {shapes[0][0]} frames, or {len(value)} batches that belong "
        "together. Stack the clips or wrap each in tv_tensors.Video; or wrap each batch in "
        "tv_tensors.Image or tv_tensors.Mask"
    )


def _slot(column: Column, columns: list[Column]) -> Slot:
    columns.append(column)
    return Slot(len(columns) - 1)


def of_samples(values: list[Any], name: str, columns: list[Column], old: Any, old_columns: list[Column]) -> Any:
    """The structure of one part of every sample. It follows `old` as far as the samples still do."""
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
    if not column.was_dense or not all(isinstance(item, Tensor) for item in items):
        return column
    if len({(type(item), item.dtype, item.shape) for item in items}) > 1:
        return column
    return Column(column.name, like(torch.stack([item.as_subclass(Tensor) for item in items]), items[0]), False)


def put_together(structure: Any, columns: list[Column], count: int) -> Any:
    if isinstance(structure, Slot):
        return columns[structure.index].value()
    if isinstance(structure, Listed):
        return samples(structure.each, lambda index: columns[index].items(count), count)
    return rebuilt(structure, [put_together(part, columns, count) for _, part in entries(structure)])


def samples(structure: Any, items_of: Callable[[int], list[Any]], count: int) -> list[Any]:
    if isinstance(structure, Slot):
        return items_of(structure.index)
    if isinstance(structure, Listed):
        return samples(structure.each, items_of, count)
    parts = [samples(part, items_of, count) for _, part in entries(structure)]
    return [rebuilt(structure, [part[index] for part in parts]) for index in range(count)]


def entries(container: Any) -> list[tuple[Any, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def rebuilt(container: Any, parts: list[Any]) -> Any:
    if isinstance(container, dict):
        result = container.copy()
        result.update(zip(container, parts))
        return result
    return type(container)(*parts) if hasattr(container, "_fields") else type(container)(parts)


def alike_containers(values: list[Any]) -> bool:
    first = values[0] if values else None
    if isinstance(first, dict):
        return all(isinstance(value, dict) and value.keys() == first.keys() for value in values)
    return isinstance(first, (list, tuple)) and all(
        isinstance(value, (list, tuple)) and len(value) == len(first) for value in values
    )
