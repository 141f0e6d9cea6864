"""Remembers the plans of whole pipelines, so that a call like an earlier one is not planned again.

Such a pipeline draws at most whether each step applies, which picks the plan, and one box. A box that is resized
changes only the first launch's window. Any other is one of a few, each of which has its own plan.
"""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torchvision.tv_tensors import Image, Video

from .._compat.pillow import TALLEST
from .._compat.pytorch import NO_HOOKS, has_hooks
from .._compat.tracing import is_compiling
from ..engine.cache import MOST_PLANS, Work, is_literal, plans, remember, traits
from ..engine.reach import box_read_by
from ..engine.stages import Resize
from ..operations.records import ARGUMENT_ERRORS
from ..sources.jpeg import Box, JpegFile, decoded
from ..sources.pillow import is_pillow, pixels_or_file, plan_for_pillow
from ..sources.tensors import unwrapped
from .draws import chance
from .rules import REMEMBERED, RULES, why_opaque
from .sample import Errors, Sample
from .walk import run_sample

_MODULE_STATE = frozenset(vars(torch.nn.Module()))
_TRIES = 8  # in a row, after which we take it that some step always stays with Pillow


class _Settings:
    """The attributes that some transforms had when we planned for them."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.kinds = list(map(type, transforms))
        self.rules: list[Any] = [RULES[kind] for kind in self.kinds]
        own = [{name: value for name, value in vars(each).items() if name not in _MODULE_STATE} for each in transforms]
        boxes = [index for index, rule in enumerate(self.rules) if rule.draws_a_box]
        self.box = boxes[0] if boxes else None
        self.resizes_box = self.box is not None and self.rules[self.box].resizes_its_box
        skippable = [index for index, rule in enumerate(self.rules) if rule.may_skip]
        self.skippable_before = [index for index in skippable if index < (self.box or 0)]
        self.skippable_after = skippable[len(self.skippable_before) :]
        # v1's code would have to run on a tv_tensor, and would draw again.
        draws_as_v1 = any(rule.twin and (rule.may_skip or rule.draws_a_box) for rule in self.rules)
        self.takes_tv_tensors = not draws_as_v1
        self.tries_on_pillow = _TRIES * any(rule.converts_pillow for rule in self.rules)
        if self.box is not None:  # its tensors are for the draw alone, which reads them afresh
            own[self.box] = {name: value for name, value in own[self.box].items() if not torch.is_tensor(value)}
        self.can_remember = is_literal(own) and all(
            rule.retypes or (rule.only_flips and not self.resizes_box) for rule in self.rules[: max(boxes, default=0)]
        )
        self.can_remember &= not (draws_as_v1 and any(rule.wraps for rule in self.rules))
        # With one side alone, which a user may set afterwards, the result's size would follow the box.
        self.can_remember &= all(np.shape(transforms[index].size) == (2,) for index in boxes)
        copies = copy.deepcopy(own) if self.can_remember else []
        self.attributes = [
            vars(each) | (NO_HOOKS if isinstance(each, torch.nn.Module) else {}) | state
            for each, state in zip(transforms, copies)
        ]

    def describe(self, transforms: Sequence[Any]) -> bool:
        """A hook, or a method that was replaced on one of them, shows among its attributes."""
        for rule, kind in zip(self.rules, self.kinds):
            if rule.methods_of(kind) != rule.methods:
                return False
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


def run_remembered(transforms: Sequence[Any], inputs: tuple[Any, ...], handed_back: Errors) -> Any:
    """The result; or None, with nothing done or drawn, if this call cannot be remembered."""
    if is_compiling() or len(inputs) != 1 or not REMEMBERED.issuperset(map(type, transforms)):
        return None
    if (settings := _settings_of(transforms)) is None:
        return None
    images = given = inputs[0]
    kind: Any = type(given)
    file = None
    if (kind is Image or kind is Video) and settings.takes_tv_tensors:
        images = unwrapped(given)
    elif kind is not torch.Tensor and settings.tries_on_pillow and is_pillow(given):
        try:
            (images, file), kind = pixels_or_file(given), (kind, given.mode, torch.get_default_dtype())
        except ARGUMENT_ERRORS:
            return None
    if (source := traits(images)) is None or len(source[0]) < 3:
        return None
    height, width = source[0][-2], source[0][-1]
    if settings.box is not None:
        cropper, cropping = transforms[settings.box], settings.rules[settings.box]
        if not (1 < height <= _LONGEST and 1 < width <= _LONGEST and cropping.can_remember(cropper, height, width)):
            return None

    skipped = settings.skippable_before and [
        each for each in settings.skippable_before if not chance(transforms[each].p)
    ]
    box = None if settings.box is None else cropping.draw_box(cropper, height, width)
    skipped = skipped + [index for index in settings.skippable_after if not chance(transforms[index].p)]
    if box is not None and settings.resizes_box:
        source = _box_traits(source, box, cropper.size)
    moved, picked = (box, None) if settings.resizes_box else (None, box)
    if (known := plans.get(key := (settings, kind, source, picked, *skipped))) is not None:
        return known(file or images, moved)

    sample = _WatchedSample(inputs, handed_back)
    if is_pillow(sample.flatten()[0]):
        sample.plans[0] = plan_for_pillow(given)
    for index, (transform, rule) in enumerate(zip(transforms, settings.rules)):
        if index not in skipped:
            rule.record_drawn(transform, sample, box if index == settings.box else None)
    plan = sample.plans.get(0)
    if is_pillow(given):
        settings.tries_on_pillow = max(settings.tries_on_pillow - 1, 0) if sample.has_run else _TRIES
    if sample.has_run or plan is None or plan.is_view() or plan.spec.is_pillow or source is None:
        return sample.value()
    if moved is not None and not isinstance(plan.launches[0].core, Resize):  # Pillow's nearest resize is a warp
        return sample.value()
    work = remember(key, plan, type(sample.leaves[0]))
    if file is not None:  # whose stand-in has other traits than any image's pixels
        work = plans[key] = functools.partial(_from_file, work, box_read_by(plan.launches[0]))
    return work(file or images)


def _from_file(work: Work, planned: Box, file: JpegFile, moved: Box | None = None) -> torch.Tensor:
    return work(decoded([file], [moved or planned])[0], moved)


_LONGEST = 1 << 14  # below which no box meets a limit of the resize


def _box_traits(source: tuple[Any, ...], box: Sequence[int], size: Sequence[int]) -> tuple[Any, ...] | None:
    """All that the plan knows of a box in this source, beside its window. A dense image's own size is no part of it."""
    shape, strides, *rest = source
    *_, channels, height, width = shape
    if (box[2] == size[0] and box[3] == size[1]) or max(size) > _LONGEST or box[2] > TALLEST * box[3]:
        return None  # a box of the wanted size has no resize in its plan
    if strides in ((height * width, width, 1), (1, width * channels, channels), (1, width * 4, 4), (0, 0, 0)):
        shape, strides = channels, strides[2]
    return shape, strides, box[2] == height, box[3] == width, *rest


def _settings_of(transforms: Sequence[Any]) -> _Settings | None:
    settings = _settings.get(identities := tuple(map(id, transforms)))
    if settings is None or (settings.can_remember and not settings.describe(transforms)):
        if any(why_opaque(each, RULES[type(each)]) for each in transforms):
            return None
        if len(_settings) >= MOST_PLANS:
            _settings.clear()
        settings = _settings[identities] = _Settings(transforms)
    return settings if settings.can_remember and not has_hooks(NO_HOOKS) else None  # global hooks may have come


def run_under_enable(transforms: Sequence[Any], inputs: tuple[Any, ...]) -> Any:
    """Runs one of torchvision's Composes. It keeps torchvision's errors, and its way to find the image."""
    result = run_remembered(transforms, inputs, ARGUMENT_ERRORS)
    return run_sample(transforms, Sample(inputs, ARGUMENT_ERRORS)) if result is None else result
