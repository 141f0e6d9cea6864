"""Lets Compose take other libraries' arrays, and images whose channels come last."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, TVTensor, Video

from .._compat.pytorch import tree_map_only
from .._compat.vision import PixelTransform
from ..sources.arrays import Layout, channels_first, is_channels_last, is_foreign, is_read_only, layout_of, restored
from ..sources.tensors import like, unwrapped
from . import structure
from .columns import Column, read_columns
from .reading import IMAGE_RANK
from .structure import alike_containers, entries, rebuilt


class Copied(PixelTransform):
    """Gives images memory of their own, which mostly folds into a launch that runs anyway."""

    def __init__(self, interleaved: bool) -> None:
        super().__init__()
        self.interleaved = interleaved

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return inpt.clone() if isinstance(inpt, Tensor) else inpt


_COPIES = Copied(False), Copied(True)


def holds_arrays(value: Any) -> bool:
    if isinstance(value, Tensor):
        return False
    if isinstance(value, (dict, list, tuple)):
        return any(map(holds_arrays, value.values() if isinstance(value, dict) else value[: structure.MOST_PARTS]))
    return is_foreign(value)


def run_adapted(
    run: Callable[[Sequence[Any], tuple[Any, ...]], Any],
    transforms: Sequence[Any],
    inputs: tuple[Any, ...],
    layout: Layout,
    per_sample: bool,
) -> Any:
    """Turns the images, and the masks that have their channels where the images do, into tensors, and back."""
    columns: list[Column] = []
    tree = structure.take_apart(inputs, columns) if per_sample else structure.of_one_sample(inputs, columns)
    index = read_columns(columns, per_sample, is_channels_last(layout)).image
    if index is None:
        index = next((index for index, column in enumerate(columns) if column.kind is Mask), 0)
    if not columns or not _items(columns[index]) or (layout is None and not is_foreign(columns[index].example)):
        return run(transforms, inputs)
    lead = columns[index]
    layout = layout_of(lead.example, layout)
    last, is_guarded = is_channels_last(layout), any(map(is_read_only, _items(lead)))
    sides = None if lead.kind is Mask else _moved(lead.example, layout).shape[-2:]
    sources: dict[int, Tensor] = {}
    for number, column in enumerate(columns):
        if (
            (last and _is_mask_in(column, layout, sides))
            if column.kind is Mask
            else column is lead or column.kind in (Image, Video)
        ):
            tensors = [_moved(item, layout) for item in _items(column)]
            columns[number] = Column(column.name, tensors if column.is_list else tensors[0], column.is_list)
            sources[number] = tensors[0]
    value = structure.put_together(tree, columns, len(_items(lead)))
    result = run(
        [*[_COPIES[last]] * is_guarded, *transforms, *[_COPIES[True]] * last], value if len(inputs) > 1 else (value,)
    )
    return _moved_back(tree, result, sources, layout) if last else result


def _items(column: Column) -> list[Any]:
    return column.data if column.is_list else [column.data]


def _moved(item: Any, layout: Layout) -> Tensor:
    if isinstance(item, TVTensor):
        return like(channels_first(unwrapped(item), layout), item)
    return channels_first(item, layout_of(item, layout))


def _is_mask_in(column: Column, layout: Any, sides: Any) -> bool:
    """A mask with fewer dimensions has no channels, and one whose last sides are the image's has its planes first."""
    shape = column.example.shape
    if len(shape) != len(layout) or sides is None or shape[-3:-1] == sides:
        return len(shape) == len(layout)
    if shape[-2:] != sides:
        raise ValueError(f"{column.name} has shape {tuple(shape)}, but its image is {sides[0]} x {sides[1]}")
    return False


def _moved_back(tree: Any, result: Any, sources: dict[int, Tensor], layout: Layout) -> Any:
    def back(source: Tensor, is_wanted: Callable[[Tensor], bool] = lambda tensor: True) -> Any:
        def move(tensor: Tensor) -> Tensor:
            if tensor.ndim < IMAGE_RANK or isinstance(tensor, (BoundingBoxes, KeyPoints)) or not is_wanted(tensor):
                return tensor
            return like(restored(tensor, source, layout, False), tensor)

        return tree_map_only(Tensor, move, result)

    if isinstance(tree, structure.Slot):
        return back(sources[tree.index]) if tree.index in sources else result
    if isinstance(tree, structure.Listed):
        if isinstance(result, list):
            return [_moved_back(tree.each, sample, sources, layout) for sample in result]
    elif alike_containers([tree, result]):
        return rebuilt(result, [_moved_back(tree[key], part, sources, layout) for key, part in entries(result)])
    # A step has rearranged the sample, so only the types can tell.
    has_masks = any(type(source) is Mask for source in sources.values())
    return back(next(iter(sources.values())), lambda tensor: has_masks or type(tensor) is not Mask)
