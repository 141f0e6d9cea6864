"""timm's transforms. We know them by name, so that we need not import timm."""

import random
from types import FunctionType
from typing import Any

import numpy as np
from torch import Tensor

from ..drivers.pending_pillow import recording, run_recording
from ..drivers.rules import RULES_BY_NAME, Rule
from ..drivers.sample import Sample
from ..drivers.walk import walk
from .base import ThroughFunctionals


def _is_timms(function: Any) -> bool:
    return type(function) is FunctionType and function.__globals__["__name__"].startswith("timm.")


class _OnPillow(Rule):
    needs_image = False

    def record(self, transform: Any, sample: Sample) -> None:
        if not sample.is_lone_pillow() or not _is_timms(type(transform).__call__):
            return sample.call(transform, "its input is not a PIL image, or one of its methods was replaced")
        self.apply_one(transform, sample)

    def apply_one(self, transform: Any, sample: Sample) -> None:
        raise NotImplementedError


class _WithRecordedOperation:
    """Stands for an AugmentOp in its own `__call__`."""

    def __init__(self, operation: Any) -> None:
        vars(self).update(vars(operation), aug_fn=recording(operation.aug_fn))


class _Operation(_OnPillow):
    def apply_one(self, transform: Any, sample: Sample) -> None:
        if not _is_timms(transform.aug_fn):
            return sample.call(transform, "its function is not timm's")
        run_recording(type(transform).__call__, _WithRecordedOperation(transform), sample)


class _RandomOperations(_OnPillow):
    def apply_one(self, transform: Any, sample: Sample) -> None:
        count, weights = len(transform.ops), transform.choice_weights
        if weights is None:  # the same draws as np.random.choice, in a fifth of its time
            chosen = [np.random.randint(count) for _ in range(transform.num_layers)]
        else:
            chosen = np.random.choice(count, transform.num_layers, False, weights).tolist()
        walk([transform.ops[index] for index in chosen], sample)


class _SubPolicies(_OnPillow):
    def apply_one(self, transform: Any, sample: Sample) -> None:
        walk(random.choice(transform.policy), sample)


class _ToArray(_OnPillow):
    def apply_one(self, transform: Any, sample: Sample) -> None:
        sample.convert_pillow(0, "pil_to_tensor", Tensor, transform)
        if isinstance(result := sample.value(), Tensor):
            result = result.numpy()
        sample.replace(result)


class _ToTensor(_OnPillow):
    def __init__(self, conversion: str) -> None:
        super().__init__()
        self.conversion = conversion

    def record(self, transform: Any, sample: Sample) -> None:
        if not (sample.is_lone_image and _is_timms(type(transform).__call__)):  # which it passes through
            super().record(transform, sample)

    def apply_one(self, transform: Any, sample: Sample) -> None:
        sample.convert_pillow(0, self.conversion, Tensor, transform)


_GEOMETRY = ("CenterCropOrPad", "RandomCropOrPad", "RandomResizedCropAndInterpolation", "ResizeKeepRatio")
RULES_BY_NAME.update({f"timm.data.transforms.{name}": ThroughFunctionals() for name in _GEOMETRY})
RULES_BY_NAME.update(
    {
        "timm.data.transforms.MaybeToTensor": _ToTensor("to_tensor"),
        "timm.data.transforms.MaybePILToTensor": _ToTensor("pil_to_tensor"),
        "timm.data.transforms.ToNumpy": _ToArray(),
        "timm.data.auto_augment.AugmentOp": _Operation(),
        "timm.data.auto_augment.RandAugment": _RandomOperations(),
        "timm.data.auto_augment.AutoAugment": _SubPolicies(),
    }
)
