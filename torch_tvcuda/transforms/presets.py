"""The presets of torchvision's weights, which are built on v1.

Detection's is one routed call already. Optical flow's takes two images, and gets two calls for each.
"""

from typing import Any

import torch
from torch import Tensor
from torchvision import transforms as v1

from .._compat.vision import presets
from ..drivers.remembered import run_remembered
from ..drivers.rules import register
from ..drivers.sample import Sample
from ..operations.records import ARGUMENT_ERRORS, V1_OPERATIONS
from ..sources.pillow import is_pillow
from ..sources.tensors import PLAIN_TYPES
from .base import FixedV1
from .crops import centre_crop_as_v1
from .resizes import resize_as_v1


class _Preset(FixedV1):
    entry = "forward"

    def run_whole(self, transform: Any, inputs: tuple[Any, ...]) -> Any:
        if len(inputs) != 1 or not (type(inputs[0]) in PLAIN_TYPES or (self.takes_pillow and is_pillow(inputs[0]))):
            return NotImplemented
        if (result := run_remembered([transform], inputs, ARGUMENT_ERRORS)) is not None:
            return result
        self.record(transform, sample := Sample(inputs, ARGUMENT_ERRORS))
        return sample.value()


def _to_model(preset: Any, sample: Sample) -> None:
    if not sample.is_lone_image:
        sample.convert_pillow(0, "pil_to_tensor", Tensor, v1.functional.pil_to_tensor)
    sample.apply(0, V1_OPERATIONS["convert_image_dtype"], torch.float32)
    sample.apply(0, V1_OPERATIONS["normalize"], preset.mean, preset.std)


def _classification(preset: Any, sample: Sample, antialias: Any) -> None:
    resize_as_v1(sample, preset.resize_size, preset.interpolation, None, antialias)
    centre_crop_as_v1(sample, preset.crop_size)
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
        resize_as_v1(sample, preset.resize_size, preset.interpolation, None, preset.antialias)
    _to_model(preset, sample)


for _kind, _apply in (
    (presets.ImageClassification, lambda preset, sample: _classification(preset, sample, preset.antialias)),
    (presets.SemanticSegmentation, _segmentation),
    (presets.VideoClassification, _video_classification),
):
    register(_kind, _rule := _Preset(_kind, _apply))
    _rule.takes_pillow = _rule.converts_pillow = _apply is not _video_classification
