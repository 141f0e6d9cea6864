"""Walks a pipeline. Parameters are drawn as torchvision draws them, so a seeded run stays the same run."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks
from torchvision import transforms as v1_transforms
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2._transform import _RandomApplyTransform

from ..stages import IMAGE_TYPES
from ..tracing import is_compiling
from . import v1
from .draws import QUICK_DRAWS, chance, make_params
from .pending import Pending
from .policies import record_policy
from .recorders import RECORDERS, Recorder
from .sample import Sample

Transform = Callable[..., Any]


class _Rule:
    """How to record one class of transform. A subclass may do anything, so it has no rule."""

    def __init__(self, kind: Any) -> None:
        self.methods = self.methods_of(kind)
        self.may_skip = kind is v2.RandomApply or issubclass(kind, _RandomApplyTransform)
        self.draws = getattr(kind, "make_params", None) is not v2.Transform.make_params

    def methods_of(self, kind: Any) -> Any:
        # enable() itself replaces Compose.forward, with one that wraps the original.
        forward = getattr(kind.forward, "fused_from", kind.forward) if kind is v2.Compose else kind.forward
        return forward, kind.transform, kind.make_params

    def record(self, transform: Any, sample: Sample) -> None:
        raise NotImplementedError


class _Sequence(_Rule):
    def record(self, transform: Any, sample: Sample) -> None:
        own = transform.__dict__
        if own.get("per_sample") or own.get("_stream") or own.get("layout"):
            sample.call(transform, "it has options of its own")
        elif not self.may_skip or chance(transform.p):
            walk(transform.transforms, sample)


class _Choice(_Rule):
    def record(self, transform: Any, sample: Sample) -> None:
        walk([transform.transforms[int(torch.multinomial(torch.tensor(transform.p), 1))]], sample)


class _Shuffle(_Rule):
    def record(self, transform: Any, sample: Sample) -> None:
        walk([transform.transforms[index] for index in torch.randperm(len(transform.transforms)).tolist()], sample)


class _Policy(_Rule):
    def record(self, transform: Any, sample: Sample) -> None:
        record_policy(transform, sample)


class _PerImage(_Rule):
    """Follows Transform.forward, with a recorder in place of `transform` for images."""

    def __init__(self, kind: Any, recorder: Recorder) -> None:
        super().__init__(kind)
        self.recorder = recorder
        self.quick_draw = QUICK_DRAWS.get(kind)
        self.takes_tensors = not {torch.Tensor, v2._utils.is_pure_tensor}.isdisjoint(kind._transformed_types)

    def record(self, transform: Any, sample: Sample) -> None:
        if sample.is_lone_image and self.takes_tensors:
            if not self.may_skip or chance(transform.p):
                self.recorder(transform, sample, 0, self._draw(transform, sample, [0]) if self.draws else {})
            return
        leaves, shown = sample.flatten(), sample.shown()
        transform.check_inputs(shown)
        if self.may_skip and not chance(transform.p):
            return
        indices = [index for index, needed in enumerate(transform._needs_transform_list(shown)) if needed]
        params = self._draw(transform, sample, indices) if self.draws else {}
        for index in indices:
            leaf = leaves[index]
            if type(leaf) in IMAGE_TYPES:
                self.recorder(transform, sample, index, params)
                continue
            if type(leaf) not in (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints):
                sample.fall_back(transform, f"the input is a {type(leaf).__name__}")
            leaves[index] = transform.transform(leaf, params)
        if type(transform) is v2.RandomRotation and transform.expand:
            sample.after_expanding()

    def _draw(self, transform: Any, sample: Sample, indices: list[int]) -> dict[str, Any]:
        if self.quick_draw is not None and len(indices) == 1 and (size := sample.size(indices[0])):
            return self.quick_draw(transform, *size)
        return make_params(transform, [sample.stand_in(index) for index in indices])


class _V1(_Rule):
    """These take one plain tensor."""

    def __init__(self, kind: Any, recorder: Callable[[Any, Sample], None], draws: bool) -> None:
        super().__init__(kind)
        self.recorder, self.draws = recorder, draws

    def methods_of(self, kind: Any) -> Any:
        method = kind.forward if issubclass(kind, torch.nn.Module) else kind.__call__
        return getattr(method, "fused_from", method)

    def record(self, transform: Any, sample: Sample) -> None:
        if sample.is_lone_image or (type(transform) is v1_transforms.Compose and not sample.unpacks):
            self.recorder(transform, sample)
        else:
            sample.call(transform, "its input is not a plain tensor")


def _record_on_pending(transform: Any, sample: Sample) -> None:
    if not v1.is_routed():
        return sample.call(transform, "only enable() routes v1's functionals")
    pending = Pending.of(sample)
    pending.settle(transform(pending))


def _record_v1_chance(transform: Any, sample: Sample) -> None:
    if not transform.p < torch.rand(1):
        walk(transform.transforms, sample)


_RULES: dict[type, _Rule] = {kind: _PerImage(kind, recorder) for kind, recorder in RECORDERS.items()}


def add_sequence(kind: type) -> None:
    _RULES[kind] = _Sequence(kind)


add_sequence(v2.Compose)
add_sequence(v2.RandomApply)
_RULES[v2.RandomChoice], _RULES[v2.RandomOrder] = _Choice(v2.RandomChoice), _Shuffle(v2.RandomOrder)
_RULES.update({kind: _Policy(kind) for kind in (v2.AutoAugment, v2.RandAugment, v2.TrivialAugmentWide, v2.AugMix)})
_RULES.update({kind: _V1(kind, recorder, False) for kind, recorder in {**v1.RECORDERS, **v1.PRESETS}.items()})
_RULES.update({kind: _V1(kind, _record_on_pending, True) for kind in v1.LINEAR})
_RULES[v1_transforms.Compose] = _V1(v1_transforms.Compose, lambda own, sample: walk(own.transforms, sample), False)
_RULES[v1_transforms.RandomApply] = _V1(v1_transforms.RandomApply, _record_v1_chance, True)


def _is_from_timm(transform: Any) -> bool:
    return f"{type(transform).__module__}.{type(transform).__name__}" in v1.LINEAR_IN_TIMM


def run(transforms: Iterable[Transform], sample: Sample) -> Any:
    if torch.compiler.is_dynamo_compiling() and is_random(transforms):
        return _run_outside_graph(transforms, sample)
    walk(transforms, sample)
    return sample.value()


# A draw breaks the graph anyway, and each new value would be compiled afresh.
_run_outside_graph = torch.compiler.disable(run)


def is_random(transforms: Iterable[Any]) -> bool:
    for transform in transforms:
        rule = _RULES.get(type(transform))
        if rule is not None and (rule.may_skip or rule.draws or not isinstance(rule, (_Sequence, _PerImage, _V1))):
            return True
        is_sequence = isinstance(rule, _Sequence) or type(transform) is v1_transforms.Compose
        if is_sequence and not transform.__dict__.get("per_sample") and is_random(transform.transforms):
            return True
    return False


def why_opaque(transform: Any) -> str | None:
    """Why a transform of a class that we know may yet do anything."""
    kind, own = type(transform), transform.__dict__
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks") or _global_forward_hooks or _global_forward_pre_hooks:
        return "it has hooks"
    if "forward" in own or "transform" in own or "make_params" in own or "get_params" in own:
        return "one of its methods was replaced"
    if (rule := _RULES.get(kind)) is not None and rule.methods != rule.methods_of(kind):
        return "one of its methods was replaced"
    return None


def walk(transforms: Iterable[Any], sample: Sample) -> None:
    for transform in transforms:
        if not sample.is_lone_image:
            sample.meet(transform)
        rule = _RULES.get(type(transform))
        if rule is None and not (sample.is_lone_image and not is_compiling() and _is_from_timm(transform)):
            sample.call(transform, "we cannot record it")
        elif (reason := why_opaque(transform)) is not None:
            sample.call(transform, reason)
        elif rule is None:
            _record_on_pending(transform, sample)
        else:
            rule.record(transform, sample)
