"""The one rule by which Compose and collate tell which item of a sample or a batch is the image.

A typed item is what its type says. Without a typed image, the image is the first untyped tensor or array with enough
dimensions. All else passes through, unless it could be an image or a mask too, which is an error.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import PIL.Image
from torch import Tensor
from torchvision.transforms import v2
from torchvision.tv_tensors import Image, TVTensor, Video

from .._compat.pytorch import tree_flatten, tree_map_only, tree_unflatten
from .._compat.vision import is_pure_tensor
from ..sources.arrays import imported, is_foreign
from ..sources.pillow import Picture
from ..sources.tensors import unwrapped

TYPED_IMAGES = (Image, Video, PIL.Image.Image, Picture)
IMAGE_RANK = 3


class Reading(NamedTuple):
    """Which item is the image. Each message becomes an error once a transform needs the answer."""

    image: int | None
    doubt: str | None = None  # another item may be an image
    lookalike: str | None = None  # another item may be a mask, which matters only if pixels move


def is_untyped(item: Any) -> bool:
    return not isinstance(item, TVTensor) if isinstance(item, Tensor) else is_foreign(item)


def shape_of(untyped: Any) -> tuple[int, ...]:
    """DLPack does not require an array to have a `shape`, so one without is imported first."""
    return tuple((untyped if hasattr(untyped, "shape") else imported(untyped)).shape)


def dtype_of(untyped: Any) -> Any:
    return getattr(untyped, "dtype", None)


def read(
    items: Sequence[Any],
    name_of: Callable[[int], str],
    listed: Sequence[bool] | None = None,
    channels_last: bool = False,
) -> Reading:
    """For a batch, `listed` says of each item whether it is only the first of a list."""
    rank = IMAGE_RANK + (listed is not None)
    shapes = {
        index: (-1,) * (listed is not None and listed[index]) + shape_of(item)
        for index, item in enumerate(items)
        if is_untyped(item)
    }
    typed = [index for index, item in enumerate(items) if isinstance(item, TYPED_IMAGES)]
    most = min(max([len(shape) for shape in shapes.values()] + [0]), rank)
    candidates = [index for index, shape in shapes.items() if len(shape) >= max(most, 2)]
    if most < IMAGE_RANK and any(isinstance(item, TVTensor) for item in items):
        candidates = []  # beside a mask or boxes, a matrix is a label
    if not typed and not candidates:
        return Reading(None)
    image = (typed or candidates)[0]
    others = [index for index, shape in shapes.items() if index != image and len(shape) >= rank - 1]
    if not others:
        return Reading(image)

    def arranged(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-3], shape[-1], *shape[-3:-1]) if channels_last and len(shape) >= rank else shape

    lead = items[image]
    own = (
        (lead.height, lead.width)
        if isinstance(lead, (PIL.Image.Image, Picture))
        else arranged(shapes.get(image) or lead.shape)
    )
    rivals = [
        index
        for index in candidates[1:]
        if not typed and _is_rival(own, arranged(shapes[index]), dtype_of(lead) == dtype_of(items[index]))
    ]
    fitting = [index for index in others if tuple(own[-2:]) in (shapes[index][-2:], shapes[index][-3:-1])]
    doubt = lookalike = None
    if rivals:
        doubt = (
            f"{name_of(image)} and {name_of(rivals[0])} could both be images. Wrap each image in tv_tensors.Image, "
            "and each mask in tv_tensors.Mask; or if they are samples, pass a list of them with per_sample=True"
        )
    if fitting:
        lookalike = (
            f"{name_of(fitting[0])} has the image's height and width but no type, so it would stay as the image moves. "
            "Wrap it in tv_tensors.Mask, or both in tv_tensors.Image; or keep it out of the pipeline"
        )
    return Reading(image, doubt, lookalike)


def _is_rival(first: Sequence[int], later: Sequence[int], share_a_dtype: bool) -> bool:
    if len(first) < IMAGE_RANK:
        return True
    same_size = first[-2:] == later[-2:]
    is_twin = share_a_dtype and len(first) == len(later) and first[-3] == later[-3]
    if is_twin and not (same_size and first[-3] == 1):  # which may be a grey image's mask
        return True
    if same_size and (len(later) > len(first) or (first[-3] == 1 and later[-3] == 3)):
        return True
    return first[-3] != 1 and first[-3] != 3 and later[-3] == 3


def called(transform: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
    """A v2 transform takes the first plain tensor for the image, even a label. So it is told which one is."""
    if isinstance(transform, v2.Transform):
        leaves, tree = tree_flatten(inputs)
        image = read(leaves, str).image
        if image is not None and type(leaves[image]) is Tensor and any(map(is_pure_tensor, leaves[:image])):
            leaves[image] = leaves[image].as_subclass(Image)
            return tree_map_only(Image, unwrapped, transform(*tree_unflatten(leaves, tree)))
    return transform(*inputs)
