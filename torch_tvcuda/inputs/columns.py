"""A column is one place in a sample, such as its label, over the whole batch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..sources.pillow import Picture, for_users
from ..sources.tensors import like
from .reading import Reading, read


class Column:
    """This base passes through unchanged. `data` has an item for each sample, or is one value that they share."""

    was_dense = False

    def __init__(self, name: str, data: Any, is_list: bool) -> None:
        self.name, self.data, self.is_list = name, data, is_list
        self.is_dense = isinstance(data, Tensor) and data.dim() > 0
        self.example = data[0] if is_list and len(data) > 0 else data
        self.kind: type = type(self.example)

    def name_of(self, index: int) -> str:
        return f"item {index} of {self.name}"

    def check_alike(self, what: str, values: Sequence[Any]) -> None:
        if values.count(values[0]) != len(values):
            index = next(index for index, value in enumerate(values) if value != values[0])
            error = TypeError if what in ("type", "dtype") else ValueError
            raise error(f"{self.name_of(index)} has {what} {values[index]}, but item 0 has {values[0]}")

    def value(self) -> Any:
        return list(map(for_users, self.data)) if self.kind is Picture else self.data

    def items(self, count: int) -> list[Any]:
        value = self.value()
        if isinstance(value, Tensor) and value.ndim > 0:
            return [like(item, value) for item in value.as_subclass(Tensor).unbind()]
        return list(value) if self.is_list else [value] * count

    def sizes(self) -> list[tuple[int, int]]:
        """The height and width in each sample, for a column that follows the images' geometry."""
        raise NotImplementedError


def read_columns(columns: list[Column], are_batches: bool = True, channels_last: bool = False) -> Reading:
    listed = [column.is_list for column in columns] if are_batches else None
    return read([column.example for column in columns], lambda index: columns[index].name, listed, channels_last)
