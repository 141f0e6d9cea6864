"""Joins samples into a batch, in which images keep their different sizes, and takes such a batch apart."""

import contextlib
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.utils.data import default_collate
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, TVTensor

from .._compat.pytorch import tree_leaves
from ..engine.constants import Unsupported
from ..sources.pillow import is_pillow, picture_of
from .columns import Column
from .packed import pack, pack_pictures
from .reading import IMAGE_RANK, is_untyped, shape_of
from .structure import alike_containers, entries, rebuilt, samples, take_apart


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
    if is_pillow(first) and len({getattr(value, "mode", None) for value in values}) == 1:
        with contextlib.suppress(Unsupported):  # a mode that the kernels lack
            return pack_pictures([picture_of(value) for value in values])
    rank = len(shape_of(first)) if is_untyped(first) else 0
    is_ragged = rank > 0 and len({tuple(getattr(value, "shape", ())) for value in values}) > 1
    if isinstance(first, Tensor) and (
        isinstance(first, TVTensor) or is_ragged or rank >= (1 if counts_objects else IMAGE_RANK)
    ):
        return pack(Column(name, values, True))
    # An array stays one, since ToImage reads its axes otherwise than a tensor's.
    return default_collate(values) if hasattr(first, "__float__") and rank < IMAGE_RANK and not is_ragged else values


def uncollate(batch: Any) -> list[Any]:
    """Undoes collate: a dict of lists, for example, becomes the list of dicts that torchvision's detectors take."""
    columns: list[Column] = []
    structure = take_apart((batch,), columns)
    counted = [column for column in columns if column.is_list or column.is_dense]
    if not counted:
        raise ValueError("the batch holds no list or tensor with an item for each sample")
    count = len(counted[0].data)
    for column in counted:
        if len(column.data) != count:
            raise ValueError(f"{column.name} has {len(column.data)} items, but {counted[0].name} has {count}")
    return samples(structure, lambda index: columns[index].items(count), count)
