"""Walks a pipeline. torchvision's own objects draw the parameters, so a seeded run stays the same run."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.nn.modules import module as modules
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2._transform import _RandomApplyTransform

from ..plan import PLAIN_TYPES, WRAPPED_TYPES
from .recorders import RECORDERS, Recorder
from .sample import Sample

Transform = Callable[..., Any]

SEQUENCES: set[type] = {v2.Compose}
_IMAGE_TYPES = (*PLAIN_TYPES, *WRAPPED_TYPES)
_METHODS = {kind: (kind.forward, kind.transform) for kind in RECORDERS}  # type: ignore[attr-defined]
_NO_PARAMS = v2.Transform.make_params


def run(transforms: Iterable[Transform], sample: Sample) -> Any:
    if torch.compiler.is_compiling() and _draws(transforms):
        return _run_outside_graph(transforms, sample)
    _walk(transforms, sample)
    return sample.value()


# A draw breaks the graph anyway, and each new value would be compiled afresh.
_run_outside_graph = torch.compiler.disable(run)


def _draws(transforms: Iterable[Any]) -> bool:
    for transform in transforms:
        kind = type(transform)
        if kind in SEQUENCES and _draws(transform.transforms):
            return True
        if kind is v2.RandomApply or isinstance(transform, _RandomApplyTransform):
            return True
        if kind in RECORDERS and kind.make_params is not _NO_PARAMS:
            return True
    return False


def _walk(transforms: Iterable[Any], sample: Sample) -> None:
    for transform in transforms:
        kind = type(transform)
        recorder = RECORDERS.get(kind)
        if recorder is None and kind not in SEQUENCES and kind is not v2.RandomApply:
            sample.call(transform, "we cannot record it")
        elif _is_customised(transform):
            sample.call(transform, "it has hooks or replaced methods")
        elif recorder is not None:
            _record(transform, recorder, sample)
        elif kind is not v2.RandomApply or torch.rand(1) < transform.p:
            _walk(transform.transforms, sample)


def _is_customised(transform: Any) -> bool:
    own, kind = transform.__dict__, type(transform)
    return bool(
        transform._forward_hooks
        or transform._forward_pre_hooks
        or transform._backward_hooks
        or transform._backward_pre_hooks
        or modules._global_forward_hooks
        or modules._global_forward_pre_hooks
        or "forward" in own
        or "transform" in own
        or "make_params" in own
        or (kind in _METHODS and _METHODS[kind] != (kind.forward, kind.transform))
    )


def _record(transform: Any, recorder: Recorder, sample: Sample) -> None:
    leaves = sample.leaves
    # The common case skips torchvision's search for images, which costs as much as the planning.
    lone_image = len(leaves) == 1 and type(leaves[0]) is torch.Tensor and torch.Tensor in transform._transformed_types
    if not lone_image:
        transform.check_inputs(leaves)
    if isinstance(transform, _RandomApplyTransform) and torch.rand(1) >= transform.p:
        return
    indices = [0] if lone_image else [i for i, needed in enumerate(transform._needs_transform_list(leaves)) if needed]
    draws = type(transform).make_params is not _NO_PARAMS
    params = transform.make_params([sample.stand_in(index) for index in indices]) if draws else {}
    for index in indices:
        leaf = leaves[index]
        if type(leaf) in _IMAGE_TYPES:
            recorder(transform, sample, index, params)
            continue
        if not isinstance(leaf, (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints)):
            sample.fall_back(transform, f"the input is a {type(leaf).__name__}")
        leaves[index] = transform.transform(leaf, params)
