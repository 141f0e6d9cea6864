"""Remembers the plans of single operations, since planning a small image takes longer than its pixels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torchvision.transforms import InterpolationMode

from . import launch
from .lowering import Lowering
from .plan import finish, plan_for
from .stages import AddNoise, Paste

MOST_PLANS = 512

# Their repr tells any two values apart that a lowering would, as == does not for 1 and 1.0.
_LITERALS = frozenset({bool, int, float, str, list, tuple, type(None), torch.dtype, InterpolationMode})
_plans: dict[tuple[Any, ...], Callable[[Tensor], Tensor]] = {}


def prepared(
    lowering: Lowering, inpt: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Callable[[Any], Tensor]:
    """What to call on `inpt`. Raises the lowering's errors, or Unsupported."""
    key = None
    if (
        not is_compiling()
        and type(inpt) is Tensor
        and not (inpt.requires_grad or inpt.is_nested or _is_tracing() or _are_functorch_transforms_active())
        and forward_ad._current_level < 0
        and inpt.layout is torch.strided
        and _LITERALS.issuperset(map(type, (*arguments, *keywords.values()) if keywords else arguments))
    ):
        key = (
            lowering,
            inpt.shape,
            inpt.stride(),
            inpt.dtype,
            inpt.device,
            repr((arguments, keywords) if keywords else arguments),
        )
        if (known := _plans.get(key)) is not None:
            return known
    plan = plan_for(inpt)
    plan.add(lowering(plan.spec, *arguments, **keywords))
    if key is None or isinstance(plan.launches[-1].core, (AddNoise, Paste)):  # which hold tensors of their own
        return partial(finish, plan)
    if len(_plans) >= MOST_PLANS:
        _plans.clear()
    _plans[key] = work = partial(launch.run, plan.calls())
    return work
