"""Remembers plans, since planning a small image takes longer than its pixels."""

import marshal
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, get_num_threads, strided
from torchvision.transforms import InterpolationMode

from .._compat.pytorch import has_interceptor_or_mode
from .._compat.tracing import is_compiling
from .constants import DTYPES
from .families import Call, run
from .launch import moved_window
from .packing import EAGER
from .plan import Plan
from .stages import AddNoise, Paste

MOST_PLANS = 1024

Work = Callable[..., Tensor]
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
    if is_compiling() or type(images) is not Tensor or has_interceptor_or_mode():
        return None
    if images.requires_grad or images.is_nested or images.layout is not strided:
        return None
    return images.shape, images.stride(), images.dtype, images.device, get_num_threads()


def key_of(operation: object, inpt: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Key | None:
    if (source := traits(inpt)) is None or (own := key_of_arguments(arguments, keywords)) is None:
        return None
    return operation, source, own


def key_of_arguments(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Key | None:
    values = []
    for value in (*arguments, *keywords.values()) if keywords else arguments:
        values.append(_CONSTANTS.get(id(value), value))
    try:
        return marshal.dumps(values, 2), *keywords
    except ValueError:
        return None


def can_remember(plan: Plan, arguments: Any) -> bool:
    # marshal takes any buffer for its bytes alone, and these two stages hold tensors of their own.
    return is_literal(arguments) and not isinstance(plan.launches[-1].core, (AddNoise, Paste))


def remember(key: Key, plan: Plan, kind: type[Tensor] = Tensor) -> Work:
    """The work does the same to any source with the same traits, and gives a `kind`.

    If the plan starts by resizing a box, the work also takes another box, in a source of any size.
    """
    calls, window = plan.calls(EAGER), plan.launches[0].window()
    converts = calls[0][0] == "_as_floats"
    (name, arguments, channels, _), *later = calls[converts:]

    def work(images: Tensor, box: Sequence[int] | None = None) -> Tensor:
        if box is None:
            result = run(calls, images, True)
        else:
            row = EAGER.integers(moved_window(window, images.shape[-2:], box))
            first: list[Call] = [("_as_floats", (box,), 0, None)] if converts else []
            result = run([*first, (name, (row, *arguments[1:]), channels, None), *later], images, True)
        return result if kind is Tensor else result.as_subclass(kind)

    if len(plans) >= MOST_PLANS:
        plans.clear()
    plans[key] = work
    return work
