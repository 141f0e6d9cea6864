"""Records torchvision's v1 transforms, and timm's, which are built on them."""

from collections.abc import Callable
from typing import Any

import torch
from torchvision import transforms
from torchvision.transforms import InterpolationMode, _presets
from torchvision.transforms import _functional_tensor as kernels
from torchvision.transforms import functional as stock

from ..lowering import geometry
from ..lowering.v1 import V1_LOWERINGS
from ..stages import ImageSpec, Stage, Unsupported
from .sample import Sample


def resize(sample: Sample, size: Any, interpolation: Any, max_size: Any, antialias: Any) -> None:
    def lower(image: ImageSpec) -> list[Stage]:
        if type(interpolation) is not InterpolationMode or not isinstance(size, (int, list, tuple)):
            raise Unsupported("v1 has its own answer for these arguments")
        sides = geometry.resized_size(image.height, image.width, size, max_size)
        return V1_LOWERINGS["resize"](image, sides, interpolation.value, antialias)

    sample.record(0, "resize", lower, lambda image: stock.resize(image, size, interpolation, max_size, antialias))


def centre_crop(sample: Sample, size: Any) -> None:
    sample.record(
        0, "center_crop", lambda image: geometry.center_crop(image, size), lambda image: stock.center_crop(image, size)
    )


def apply(sample: Sample, name: str, kernel: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
    """`kernel` is torchvision's own for `name`, which takes over what we do not cover."""
    lower = V1_LOWERINGS[name]
    sample.record(
        0, name, lambda image: lower(image, *arguments, **keywords), lambda image: kernel(image, *arguments, **keywords)
    )


def convert(sample: Sample, dtype: torch.dtype) -> None:
    apply(sample, "convert_image_dtype", kernels.convert_image_dtype, dtype)


def normalize(sample: Sample, mean: Any, std: Any, inplace: bool = False) -> None:
    apply(sample, "normalize", kernels.normalize, mean, std, inplace)


# Nearly every pipeline has these. They are quicker than the next, and torch.compile can follow them.
RECORDERS: dict[type, Callable[[Any, Sample], None]] = {
    transforms.Resize: lambda own, sample: resize(sample, own.size, own.interpolation, own.max_size, own.antialias),
    transforms.CenterCrop: lambda own, sample: centre_crop(sample, own.size),
    transforms.ConvertImageDtype: lambda own, sample: convert(sample, own.dtype),
    transforms.Normalize: lambda own, sample: normalize(sample, own.mean, own.std, own.inplace),
}


def _to_model(preset: Any, sample: Sample) -> None:
    convert(sample, torch.float32)
    normalize(sample, preset.mean, preset.std)


def _classification(preset: Any, sample: Sample, antialias: Any) -> None:
    resize(sample, preset.resize_size, preset.interpolation, None, antialias)
    centre_crop(sample, preset.crop_size)
    _to_model(preset, sample)


def _video_classification(preset: Any, sample: Sample) -> None:
    clips = sample.value()
    count, length, *frame = (clips if clips.ndim > 4 else clips[None]).shape
    sample.replace(clips.view(-1, *frame))
    _classification(preset, sample, False)
    frames = sample.value().view(count, length, frame[0], *preset.crop_size).transpose(1, 2)
    sample.replace(frames if clips.ndim > 4 else frames[0])


def _segmentation(preset: Any, sample: Sample) -> None:
    if preset.resize_size is not None:
        resize(sample, preset.resize_size, preset.interpolation, None, preset.antialias)
    _to_model(preset, sample)


# Detection's is one routed call already. Optical flow's takes two images, and gets two calls for each.
PRESETS: dict[type, Callable[[Any, Sample], None]] = {
    _presets.ImageClassification: lambda preset, sample: _classification(preset, sample, preset.antialias),
    _presets.SemanticSegmentation: _segmentation,
    _presets.VideoClassification: _video_classification,
}

# These pass one image from functional to functional, so their own code can run on a Pending.
LINEAR = (
    transforms.AutoAugment,
    transforms.ColorJitter,
    transforms.ElasticTransform,
    transforms.GaussianBlur,
    transforms.Grayscale,
    transforms.Pad,
    transforms.RandAugment,
    transforms.RandomAdjustSharpness,
    transforms.RandomAffine,
    transforms.RandomAutocontrast,
    transforms.RandomCrop,
    transforms.RandomEqualize,
    transforms.RandomErasing,
    transforms.RandomGrayscale,
    transforms.RandomHorizontalFlip,
    transforms.RandomInvert,
    transforms.RandomPerspective,
    transforms.RandomPosterize,
    transforms.RandomResizedCrop,
    transforms.RandomRotation,
    transforms.RandomSolarize,
    transforms.RandomVerticalFlip,
    transforms.TrivialAugmentWide,
)
# By name, since timm is not ours to import.
LINEAR_IN_TIMM = frozenset(
    f"timm.data.transforms.{name}"
    for name in (
        "CenterCropOrPad",
        "MaybePILToTensor",
        "MaybeToTensor",
        "RandomCropOrPad",
        "RandomResizedCropAndInterpolation",
        "ResizeKeepRatio",
    )
)


def is_routed() -> bool:
    return hasattr(kernels.resize, "__prepare_scriptable__")
