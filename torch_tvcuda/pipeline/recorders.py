"""What each of torchvision's transforms does to an image, once it has drawn its parameters."""

from collections.abc import Callable
from typing import Any

import torch
from torchvision.transforms import v2
from torchvision.tv_tensors import Mask

from .sample import Sample

Params = dict[str, Any]
Recorder = Callable[[Any, Sample, int, Params], None]

RECORDERS: dict[type, Recorder] = {}


def _records(kind: type) -> Callable[[Recorder], Recorder]:
    return lambda recorder: RECORDERS.setdefault(kind, recorder)


@_records(v2.Resize)
def _resize(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "resize", transform.size, transform.interpolation, transform.max_size, transform.antialias)


@_records(v2.CenterCrop)
def _center_crop(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "center_crop", transform.size)


@_records(v2.RandomHorizontalFlip)
def _horizontal_flip(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "horizontal_flip")


@_records(v2.RandomVerticalFlip)
def _vertical_flip(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "vertical_flip")


@_records(v2.Normalize)
def _normalize(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "normalize", transform.mean, transform.std, transform.inplace)


def _fill(transform: Any, leaf: torch.Tensor) -> Any:
    return v2._utils._get_fill(transform._fill, type(leaf))


@_records(v2.RandomResizedCrop)
def _random_resized_crop(transform: Any, sample: Sample, index: int, params: Params) -> None:
    box = params["top"], params["left"], params["height"], params["width"]
    sample.apply(index, "resized_crop", *box, transform.size, transform.interpolation, transform.antialias)


@_records(v2.Pad)
def _pad(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "pad", transform.padding, _fill(transform, sample.leaves[index]), transform.padding_mode)


@_records(v2.RandomCrop)
def _random_crop(transform: Any, sample: Sample, index: int, params: Params) -> None:
    if params["needs_pad"]:
        sample.apply(index, "pad", params["padding"], _fill(transform, sample.leaves[index]), transform.padding_mode)
    if params["needs_crop"]:
        sample.apply(index, "crop", params["top"], params["left"], params["height"], params["width"])


@_records(v2.ConvertImageDtype)
def _convert_image_dtype(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "to_dtype", transform.dtype, True)


@_records(v2.ToDtype)
def _to_dtype(transform: Any, sample: Sample, index: int, params: Params) -> None:
    leaf, dtype = sample.leaves[index], transform.dtype
    if isinstance(dtype, dict):
        dtype = dtype.get(type(leaf), dtype.get("others"))
    elif type(leaf) is Mask:
        return
    if dtype is None:
        transform.transform(leaf, params)  # only warns or raises
    else:
        sample.apply(index, "to_dtype", dtype, transform.scale)


@_records(v2.Identity)
@_records(v2.PILToTensor)
@_records(v2.ToPureTensor)
@_records(v2.ToImage)
def _retype(transform: Any, sample: Sample, index: int, params: Params) -> None:
    # These change at most the type, which a plan takes from its leaf. A mask also plans differently.
    if type(sample.leaves[index]) is Mask:
        sample.run_plans()
    sample.leaves[index] = transform.transform(sample.leaves[index], params)
    sample.is_lone_image = False
