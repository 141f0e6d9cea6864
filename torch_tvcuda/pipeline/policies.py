"""Records the auto-augment policies. Their own `forward` draws, and calls us for each operation."""

import math
from typing import Any

import torch
from torchvision.transforms import v2

from ..stages import IMAGE_TYPES
from .sample import Sample

_BLENDS = {
    "Brightness": "adjust_brightness",
    "Color": "adjust_saturation",
    "Contrast": "adjust_contrast",
    "Sharpness": "adjust_sharpness",
}
_WITHOUT_MAGNITUDE = {"AutoContrast": "autocontrast", "Equalize": "equalize", "Invert": "invert"}


def record_policy(policy: Any, sample: Sample) -> None:
    (_, _, index), image = policy._flatten_and_extract_image_or_video((sample.shown(),))
    if type(image) not in IMAGE_TYPES:
        sample.call(policy, f"the input is a {type(image).__name__}")
    elif type(policy) is v2.AugMix:
        sample.fall_back(policy, "torch sums its branches, which we fuse one by one")
        sample.leaves[index] = v2.AugMix.forward(_Branching(policy, sample, index), sample.leaves[index])
    else:
        type(policy).forward(_Recording(policy, sample, index), sample.stand_in(index))


class _Recording:
    """Stands in for a policy in its own `forward`."""

    def __init__(self, policy: Any, sample: Sample, index: int) -> None:
        self._policy, self._sample, self._index = policy, sample, index

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)

    def _apply_image_or_video_transform(self, image: Any, *operation: Any, **options: Any) -> Any:
        _record(self._sample, self._index, *operation, **options)
        return image


class _Branch:
    """A chain of AugMix, which runs when it is given its weight."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def __rmul__(self, weight: torch.Tensor) -> torch.Tensor:
        return weight * self.sample.value()


class _Branching(_Recording):
    def _apply_image_or_video_transform(self, image: Any, *operation: Any, **options: Any) -> Any:
        branch = image if isinstance(image, _Branch) else _Branch(self._sample.branch(image))
        _record(branch.sample, 0, *operation, **options)
        return branch


def _record(sample: Sample, index: int, operation: str, magnitude: float, interpolation: Any, fill: Any) -> None:
    image = sample.flatten()[index]
    fill = v2._utils._get_fill(fill, type(image))
    along_x = operation.endswith("X")
    if operation in _BLENDS:
        sample.apply(index, _BLENDS[operation], 1.0 + magnitude)
    elif operation in _WITHOUT_MAGNITUDE:
        sample.apply(index, _WITHOUT_MAGNITUDE[operation])
    elif operation in ("ShearX", "ShearY"):
        angle = math.degrees(math.atan(magnitude))
        sample.apply(
            index, "affine", 0.0, [0, 0], 1.0, [angle, 0.0] if along_x else [0.0, angle], interpolation, fill, [0, 0]
        )
    elif operation in ("TranslateX", "TranslateY"):
        shift = [int(magnitude), 0] if along_x else [0, int(magnitude)]
        sample.apply(index, "affine", 0.0, shift, 1.0, [0.0, 0.0], interpolation, fill)
    elif operation == "Rotate":
        sample.apply(index, "rotate", magnitude, interpolation, fill=fill)
    elif operation == "Posterize":
        sample.apply(index, "posterize", int(magnitude))
    elif operation == "Solarize":
        dtype = sample.dtype(index)
        sample.apply(index, "solarize", magnitude * (1 if dtype.is_floating_point else torch.iinfo(dtype).max))
    elif operation != "Identity":
        raise ValueError(f"the policy names an unknown operation, {operation!r}")
