"""What each of torchvision's transforms does to an image, once it has drawn its parameters."""

from collections.abc import Callable
from typing import Any

from torchvision.transforms import v2
from torchvision.tv_tensors import Mask

from .. import transforms
from ..extras import borders, remap, standardize, threshold
from ..stages import Copy, ImageSpec, Stage
from .foreign import Copied
from .sample import Sample

Params = dict[str, Any]
Recorder = Callable[[Any, Sample, int, Params], None]

RECORDERS: dict[type, Recorder] = {}


def _records(kind: type) -> Callable[[Recorder], Recorder]:
    return lambda recorder: RECORDERS.setdefault(kind, recorder)


class _Recording:
    """Stands in for a transform in its own `transform` method, and records the kernels that it calls."""

    def __init__(self, transform: Any, sample: Sample, index: int) -> None:
        self._transform, self._sample, self._index = transform, sample, index

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transform, name)

    def _call_kernel(self, functional: Any, inpt: Any, *arguments: Any, **keywords: Any) -> Any:
        if not self._sample.has_kernel(self._index, functional.__name__):
            return self._transform._call_kernel(functional, inpt, *arguments, **keywords)  # which may warn
        self._sample.apply(self._index, functional.__name__, *arguments, **keywords)
        return inpt


def _record_kernels(transform: Any, sample: Sample, index: int, params: Params) -> None:
    type(transform).transform(_Recording(transform, sample, index), sample.leaves[index], params)


# These touch an image only through `_call_kernel`.
for _kind in (
    v2.ColorJitter,
    v2.ConvertImageDtype,
    v2.ElasticTransform,
    v2.GaussianBlur,
    v2.GaussianNoise,
    v2.Grayscale,
    v2.JPEG,
    v2.Pad,
    v2.RandomAdjustSharpness,
    v2.RandomAffine,
    v2.RandomAutocontrast,
    v2.RandomChannelPermutation,
    v2.RandomCrop,
    v2.RandomEqualize,
    v2.RandomErasing,
    v2.RandomGrayscale,
    v2.RandomInvert,
    v2.RandomIoUCrop,
    v2.RandomPerspective,
    v2.RandomPhotometricDistort,
    v2.RandomPosterize,
    v2.RandomResize,
    v2.RandomRotation,
    v2.RandomShortestSize,
    v2.RandomSolarize,
    v2.RandomVerticalFlip,
    v2.RandomZoomOut,
    v2.RGB,
    v2.ScaleJitter,
):
    RECORDERS[_kind] = _record_kernels


# So do the next six, but nearly every pipeline has them, and the stand-in costs 2 us each.
@_records(v2.Resize)
def _resize(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "resize", transform.size, transform.interpolation, transform.max_size, transform.antialias)


@_records(v2.CenterCrop)
def _center_crop(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "center_crop", transform.size)


@_records(v2.RandomHorizontalFlip)
def _horizontal_flip(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "horizontal_flip")


@_records(v2.Normalize)
def _normalize(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.apply(index, "normalize", transform.mean, transform.std, transform.inplace)


@_records(v2.RandomResizedCrop)
def _random_resized_crop(transform: Any, sample: Sample, index: int, params: Params) -> None:
    box = params["top"], params["left"], params["height"], params["width"]
    sample.apply(index, "resized_crop", *box, transform.size, transform.interpolation, transform.antialias)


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


def _record_own(sample: Sample, index: int, transform: Any, lower: Callable[[ImageSpec], list[Stage]]) -> None:
    # The transform itself knows more dtypes than a plan does.
    sample.record(index, transform, lower, lambda image: transform.transform(image, {}))


@_records(transforms.CopyMakeBorder)
def _copy_make_border(transform: Any, sample: Sample, index: int, params: Params) -> None:
    _record_own(
        sample, index, transform, lambda spec: borders.lower(spec, *transform.arguments(type(sample.leaves[index])))
    )


@_records(transforms.Remap)
def _remap(transform: Any, sample: Sample, index: int, params: Params) -> None:
    _record_own(
        sample, index, transform, lambda spec: remap.lower(spec, *transform.arguments(type(sample.leaves[index])))
    )


@_records(transforms.Standardize)
def _standardize(transform: Any, sample: Sample, index: int, params: Params) -> None:
    sample.run_plans()
    arguments = not transform.per_channel, None, None, transform.scale, transform.shift
    _record_own(sample, index, transform, lambda spec: standardize.lower(spec, *arguments))


@_records(transforms.Threshold)
def _threshold(transform: Any, sample: Sample, index: int, params: Params) -> None:
    _record_own(sample, index, transform, lambda spec: threshold.lower(spec, transform.min, transform.max))


@_records(Copied)
def _copied(transform: Any, sample: Sample, index: int, params: Params) -> None:
    _record_own(sample, index, transform, lambda spec: [Copy(transform.interleaved)])
