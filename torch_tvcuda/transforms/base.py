"""What most rules are built on."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, KeyPoints

from .._compat.vision import (
    Intercepted,
    RandomlyApplied,
    WithKeptMagnitudes,
    call_unintercepted,
    indices_to_transform,
    takes_plain_tensors,
)
from ..drivers.draws import chance
from ..drivers.pending import Pending, Routing
from ..drivers.pending_pillow import run_recording
from ..drivers.rules import RULES, Params, Rule, register
from ..drivers.sample import Sample
from ..operations.records import OPERATIONS
from ..sources.pillow import is_pillow
from ..sources.tensors import IMAGE_TYPES, PLAIN_TYPES

Made = TypeVar("Made", bound=type[Rule])


def rule(*kinds: type, v1: type | Sequence[type] = ()) -> Callable[[Made], Made]:
    """Declares the rule of some classes, and names their twins in torchvision's v1."""

    def declare(made: Made) -> Made:
        for kind in kinds:
            register(kind, made(kind))
        for kind in v1 if isinstance(v1, Sequence) else [v1]:
            apply = getattr(made, "apply_v1", None)
            own = ThroughFunctionals(kind) if apply is None else FixedV1(kind, apply)
            own.take_after(getattr(v2, kind.__name__), RULES[getattr(v2, kind.__name__)])
            register(kind, own)
        return made

    return declare


class V2Rule(Rule):
    def methods_of(self, kind: Any) -> Any:
        return kind.forward, kind.transform, kind.make_params


class PerImage(V2Rule):
    """Follows v2's Transform.forward, with `apply_one` in the place of `transform` for images."""

    # It takes the transform, a height and a width, where torchvision's own draw would cost as much as the pixels.
    draw_one: Callable[[Any, int, int], Params] | None = None

    def __init__(self, kind: Any) -> None:
        super().__init__(kind)
        self.may_skip, self.takes_tensors = issubclass(kind, RandomlyApplied), takes_plain_tensors(kind)
        self.draws = kind.make_params is not v2.Transform.make_params

    def record(self, transform: Any, sample: Sample) -> None:
        if sample.is_lone_image and self.takes_tensors:
            if not self.may_skip or chance(transform.p):
                self.apply_one(transform, sample, 0, self._draw(transform, sample, [0]) if self.draws else {})
            return
        leaves, shown = sample.flatten(), sample.shown()
        transform.check_inputs(shown)
        if self.may_skip and not chance(transform.p):
            return
        indices = indices_to_transform(transform, shown)
        params = self._draw(transform, sample, indices) if self.draws else {}
        for index in indices:
            leaf = leaves[index]
            if type(leaf) in IMAGE_TYPES or (self.takes_pillow and is_pillow(leaf)):
                self.apply_one(transform, sample, index, params)
                continue
            if type(leaf) not in (BoundingBoxes, KeyPoints):
                sample.fall_back(transform, f"the input is a {type(leaf).__name__}")
            leaves[index] = transform.transform(leaves[index], params)

    def record_drawn(self, transform: Any, sample: Sample, box: Any) -> None:
        if not (self.takes_tensors and sample.is_lone_image):
            transform.check_inputs(sample.flatten())
            if not indices_to_transform(transform, sample.leaves):
                return
        if not self.takes_pillow and is_pillow(sample.leaves[0]):
            return sample.call(transform, "the input is a PIL image")
        self.apply_one(transform, sample, 0, self.params_of(transform, box) if box else {})

    def params_of(self, transform: Any, box: Sequence[int]) -> Params:
        return dict(zip(BOX, box))

    def _draw(self, transform: Any, sample: Sample, indices: list[int]) -> Params:
        if self.draw_one is not None and len(indices) == 1 and (size := sample.size(indices[0])):
            return self.draw_one(transform, *size)
        return self.make_params(transform, [sample.placeholder(index) for index in indices])

    def make_params(self, transform: Any, inputs: list[Any]) -> Params:
        return transform.make_params(inputs)

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        """Runs torchvision's own `transform`, and records the kernels that it calls. That costs about 2 us."""

        def record(functional: Any, inpt: Any, *arguments: Any, **keywords: Any) -> Any:
            operation = OPERATIONS[functional.__name__]
            if type(inpt) not in PLAIN_TYPES and type(inpt) not in operation.kernels and not is_pillow(inpt):
                return call_unintercepted(transform, functional, inpt, *arguments, **keywords)  # which may warn
            sample.record(index, operation, operation.on_torchvision, arguments, keywords)
            return inpt

        leaf = sample.leaves[index]
        shown = leaf if isinstance(leaf, torch.Tensor) else sample.placeholder(index)  # whose type picks the fill
        type(transform).transform(Intercepted(transform, record), shown, params)


BOX = ("top", "left", "height", "width")


class MovesPixels(PerImage):
    moves_pixels = takes_pillow = True


class V1Rule(Rule):
    """v1's transforms take one plain tensor, or one PIL image."""

    needs_image = False
    takes_pillow = True

    def methods_of(self, kind: Any) -> Any:
        method = _entry_of(kind)
        return getattr(method, "fused_from", method), getattr(kind, "get_params", None)  # enable() may have wrapped it

    def take_after(self, twin: type, rule: Rule) -> None:
        self.twin, self.takes_pillow = twin, rule.takes_pillow

    def record(self, transform: Any, sample: Sample) -> None:
        if sample.is_lone_image or (self.takes_pillow and sample.is_lone_pillow()):
            self.apply_one(transform, sample)
        else:
            sample.call(transform, "its input is not a plain tensor")

    def apply_one(self, transform: Any, sample: Sample) -> None:
        raise NotImplementedError


def _entry_of(kind: Any) -> Any:
    return kind.forward if issubclass(kind, torch.nn.Module) else kind.__call__


class ThroughFunctionals(V1Rule):
    """It passes one image from functional to functional, so its own code can run on a stand-in."""

    draws = True

    def apply_one(self, transform: Any, sample: Sample) -> None:
        if not sample.is_lone_image:
            return self._apply_to_pillow(transform, sample)
        if not Routing.is_on:
            return sample.call(transform, "only enable() routes v1's functionals")
        pending = Pending.of(sample)
        pending.settle(transform(pending))

    def _apply_to_pillow(self, transform: Any, sample: Sample) -> None:
        method = _entry_of(type(transform))
        if getattr(method, "__globals__", {}).get("__name__") != type(transform).__module__:
            return sample.call(transform, "one of its methods was replaced")
        run_recording(method, WithKeptMagnitudes(transform), sample)


class FixedV1(V1Rule):
    """For those that nearly every pipeline has. This is quicker, and torch.compile can follow it.

    `apply` takes the transform and the sample, and then the box if one is drawn.
    """

    is_fixed = True

    def __init__(self, kind: type, apply: Callable[..., None]) -> None:
        super().__init__(kind)
        self._apply, self._otherwise = apply, ThroughFunctionals()

    def take_after(self, twin: type, rule: Any) -> None:
        super().take_after(twin, rule)
        for flag in ("is_fixed", "may_skip", "draws", "only_flips", "draws_a_box", "resizes_its_box"):
            setattr(self, flag, getattr(rule, flag))
        if self.draws_a_box:
            self.draw_box, self.can_remember = rule.draw_box_as_v1, rule.can_remember

    def apply_one(self, transform: Any, sample: Sample) -> None:
        if not self.draws_a_box:
            if not self.may_skip or chance(transform.p):
                self._apply(transform, sample)
        elif (size := sample.size(0)) and self.can_remember(transform, *size):
            self._apply(transform, sample, self.draw_box(transform, *size))
        else:
            self._otherwise.apply_one(transform, sample)

    def record_drawn(self, transform: Any, sample: Sample, box: Any) -> None:
        if sample.is_lone_image or (self.takes_pillow and sample.is_lone_pillow()):
            self._apply(transform, sample, *[box] * self.draws_a_box)
        else:
            sample.call(transform, "its input is not a plain tensor")
