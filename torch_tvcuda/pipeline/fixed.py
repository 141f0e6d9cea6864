"""Remembers the plans of pipelines that draw nothing, so that a size seen before is not planned again."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torchvision import transforms as v1_transforms
from torchvision.transforms import v2
from torchvision.tv_tensors import Image, Video

from ..plan import unwrapped
from ..prepared import MOST_PLANS, is_literal, plans, remember, replaying, traits
from ..tracing import is_compiling
from . import driver, v1
from .sample import Sample

Errors = tuple[type[Exception], ...]

# Their own attributes, and the image's type, size and strides, decide all that they do.
_FIXED = frozenset(
    {
        *(v2.CenterCrop, v2.ConvertImageDtype, v2.Grayscale, v2.Identity, v2.Normalize, v2.Pad, v2.PILToTensor),
        *(v2.Resize, v2.RGB, v2.ToDtype, v2.ToImage, v2.ToPureTensor),
        *(v1_transforms.CenterCrop, v1_transforms.ConvertImageDtype, v1_transforms.Normalize, v1_transforms.Resize),
        *v1.PRESETS,
    }
)
_MODULE_STATE = frozenset(vars(torch.nn.Module()))


class _Settings:
    """The attributes that some transforms had when we planned for them."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        own = [{name: value for name, value in vars(each).items() if name not in _MODULE_STATE} for each in transforms]
        self.are_literal = is_literal(own)
        self.kinds = list(map(type, transforms))
        copies = copy.deepcopy(own) if self.are_literal else []
        self.attributes = [vars(each) | state for each, state in zip(transforms, copies)]

    def describe(self, transforms: Sequence[Any]) -> bool:
        try:
            return list(map(vars, transforms)) == self.attributes and list(map(type, transforms)) == self.kinds
        except (ValueError, RuntimeError):  # an attribute has become an array
            return False


class _WatchedSample(Sample):
    has_run = False

    def run_plans(self) -> None:
        self.has_run = True
        super().run_plans()


_settings: dict[tuple[int, ...], _Settings] = {}


def run(transforms: Sequence[Any], inputs: tuple[Any, ...], handed_back: Errors) -> Any:
    """The same as driver.run."""
    result = run_if_fixed(transforms, inputs, handed_back)
    return driver.run(transforms, Sample(inputs, handed_back)) if result is None else result


def run_if_fixed(transforms: Sequence[Any], inputs: tuple[Any, ...], handed_back: Errors) -> Any:
    if not is_compiling() and len(inputs) == 1 and _FIXED.issuperset(map(type, transforms)):
        return remembered(transforms, inputs[0], handed_back, driver.walk)
    return None


def remembered(transforms: Sequence[Any], inpt: Any, handed_back: Errors, record: Callable[[Any, Sample], None]) -> Any:
    """The result; or None, with nothing done, if this call cannot be remembered."""
    kind = type(inpt)
    images = unwrapped(inpt) if kind is Image or kind is Video else inpt
    source = traits(images)
    if source is None or images.ndim < 3 or (settings := _settings_of(transforms)) is None:
        return None
    if (known := plans.get(key := (settings, kind, source))) is not None:
        return known(images)
    record(transforms, sample := _WatchedSample((inpt,), handed_back))
    if sample.has_run or not sample.plans or sample.plans[0].is_view():
        return sample.value()
    return remember(key, replaying(sample.plans[0], type(sample.leaves[0])))(images)


def _settings_of(transforms: Sequence[Any]) -> _Settings | None:
    if any(map(driver.why_opaque, transforms)):
        return None
    settings = _settings.get(identities := tuple(map(id, transforms)))
    if settings is None or (settings.are_literal and not settings.describe(transforms)):
        if len(_settings) >= MOST_PLANS:
            _settings.clear()
        settings = _settings[identities] = _Settings(transforms)
    return settings if settings.are_literal else None
