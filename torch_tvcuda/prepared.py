"""Remembers plans, since planning a small image takes longer than its pixels."""

import marshal
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, get_num_threads, strided
from torch._C import _are_functorch_transforms_active, _is_torch_function_mode_enabled, _is_tracing
from torch.autograd import forward_ad
from torchvision.transforms import InterpolationMode

from . import launch
from .lowering import Lowering
from .plan import Plan, finish, plan_for
from .stages import DTYPES, AddNoise, Paste
from .tracing import is_compiling

MOST_PLANS = 512

Work = Callable[[Any], Tensor]
Key = tuple[Any, ...]
plans: dict[Key, Work] = {}

# marshal tells 1 from 1.0 and 0.0 from -0.0, as == does not. These stand in for the constants that it refuses.
_CONSTANTS = {id(constant): (..., str(constant)) for constant in (*InterpolationMode, *DTYPES)}


def is_literal(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(is_literal, value))
    if type(value) is dict:
        return all(map(is_literal, value.values()))
    return value is None or type(value) in (bool, int, float, str) or id(value) in _CONSTANTS


def traits(images: Any) -> tuple[Any, ...] | None:
    """All that a plan knows of its source; or None if more than that decides how a call runs."""
    if (
        is_compiling()
        or type(images) is not Tensor
        or images.requires_grad
        or images.is_nested
        or images.layout is not strided
        or _is_tracing()
        or _are_functorch_transforms_active()
        or _is_torch_function_mode_enabled()
        or forward_ad._current_level >= 0
    ):
        return None
    return images.shape, images.stride(), images.dtype, images.device, get_num_threads()


def remember(key: Key, work: Work) -> Work:
    if len(plans) >= MOST_PLANS:
        plans.clear()
    plans[key] = work
    return work


def replaying(plan: Plan, kind: type[Tensor] = Tensor) -> Work:
    """Does the same to any source with the same traits, and gives a `kind`."""
    calls = plan.calls()
    if kind is Tensor:
        return lambda images: launch.run(calls, images, True)
    return lambda images: launch.run(calls, images, True).as_subclass(kind)


def key_of(operation: object, inpt: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Key | None:
    if (source := traits(inpt)) is None:
        return None
    values = []
    for value in (*arguments, *keywords.values()) if keywords else arguments:
        values.append(_CONSTANTS.get(id(value), value))
    try:
        return operation, source, marshal.dumps(values, 2), *keywords
    except ValueError:
        return None


def can_remember(plan: Plan, arguments: Any) -> bool:
    # marshal takes any buffer for its bytes alone, and these two stages hold tensors of their own.
    return is_literal(arguments) and not isinstance(plan.launches[-1].core, (AddNoise, Paste))


def prepared(lowering: Lowering, inpt: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Work:
    """What to call on `inpt`. Raises the lowering's errors, or Unsupported."""
    if (key := key_of(lowering, inpt, arguments, keywords)) is not None and (known := plans.get(key)) is not None:
        return known
    plan = plan_for(inpt)
    plan.add(lowering(plan.spec, *arguments, **keywords))
    if key is None or not can_remember(plan, (arguments, keywords)):
        return partial(finish, plan)
    return remember(key, replaying(plan))
