"""The calls on a Lazy that become our stages."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...engine.cache import MOST_PLANS, is_literal, key_of_arguments
from ...engine.constants import Dialect, Opcode
from ...engine.spec import ImageSpec
from ...engine.stages import Copy, InPlace, Stage, Step
from ...operations.records import ARGUMENT_ERRORS, OPERATIONS, V1_OPERATIONS, Function, Lowering, Operation
from ...sources.tensors import plan_with_strides
from .ghosts import ghost, has_usual_order
from .nodes import Planned
from .tensor import Lazy, call_on_real, handles, needs

_AS_STAGES = ("resize", "normalize", "to_dtype", "grayscale_to_rgb")
_AS_TORCH_CALLS = ("crop", "center_crop", "pad")  # which are views, or put their input into a larger tensor


_known: dict[Any, tuple[list[Stage], Tensor]] = {}


def planned(lazy: Lazy, lower: Lowering, dialect: int, *arguments: Any, **keywords: Any) -> Lazy:
    node = lazy.waiting()
    key = lower, dialect, node.ghost, node.device, torch.get_num_threads(), key_of_arguments(arguments, keywords)
    if (known := _known.get(key)) is None:
        known = _lowered(lazy, lower, dialect, arguments, keywords)
        if len(_known) >= MOST_PLANS:
            _known.clear()
        if key[-1] is not None and is_literal((arguments, keywords)):
            _known[key] = known
    stages, result = known
    if stages and type(stages[0]) is InPlace:  # which only this Lazy may come to see
        needs(node.known is None and not any(each.viewed_node for each in (node, *node.users())))
        lazy.node = Planned(node.ghost, node, list(stages[0].steps))
        return lazy
    return Lazy.of(Planned(result, node, stages)) if stages else lazy


def _lowered(lazy: Lazy, lower: Lowering, dialect: int, arguments: Any, keywords: Any) -> tuple[list[Stage], Tensor]:
    needs(has_usual_order(lazy.node.ghost))
    plan = plan_with_strides(lazy)
    spec = plan.spec
    spec.dialect = dialect
    plan.add(stages := lower(spec, *arguments, **keywords))
    needs(not stages or (spec.order is None and not plan.is_view()))
    shape, strides, count = (*lazy.shape[:-3], spec.channels, spec.height, spec.width), [0] * lazy.ndim, 1
    for dim in reversed(spec.usual_order(spec.interleaved)):
        strides[dim], count = count, count * shape[dim]
    strides[0] = spec.channels if spec.short_batch else strides[0]
    return stages, ghost(shape, tuple(strides), spec.dtype)


def run_kernel(operation: Operation, stock: Function, routed: Function, arguments: Any, keywords: Any) -> Any:
    """One of torchvision's kernels, on a Lazy."""
    lazy, *rest = arguments
    is_constant = all(each == "constant" for each in (*rest, *keywords.values()) if type(each) is str)
    if (
        operation.name in _AS_TORCH_CALLS
        and is_constant
        and lazy.node.known is None
        and has_usual_order(lazy.node.ghost)
    ):
        return operation.corrected(stock, *arguments, **keywords)
    if operation.name in _AS_STAGES:
        try:
            own = {name: _numbers(value) for name, value in keywords.items()}
            return planned(lazy, operation.lower, operation.dialect, *map(_numbers, rest), **own)
        except ARGUMENT_ERRORS:
            pass
    return call_on_real(routed, arguments, keywords)


def _numbers(value: Any) -> Any:
    """Reading a mean from a GPU costs less than the passes that it spares."""
    return value.tolist() if _is_constant(value) and value.ndim == 1 else value


def _is_constant(value: Any) -> bool:
    return type(value) is Tensor and value.dtype is torch.float32 and not value.requires_grad


@handles(Tensor.to)
def _to(lazy: Lazy, *arguments: Any, **keywords: Any) -> Lazy:
    [target] = *arguments, *keywords.values()
    if type(target) in (str, torch.device) and torch.device(target) == lazy.device:
        return lazy
    needs(target is lazy.dtype or target is torch.float32)
    return planned(lazy, OPERATIONS["to_dtype"].lower, Dialect.V2, target)


@handles(Tensor.float)
def _float(lazy: Lazy) -> Lazy:
    return _to(lazy, torch.float32)


def _as_planes(image: ImageSpec) -> list[Stage]:
    return [Copy(False)]


def _as_step(image: ImageSpec, opcode: int, operands: tuple[float, ...]) -> list[Stage]:
    return [Step(opcode, torch.float32, operands)]


def planar(lazy: Lazy) -> Lazy:
    return planned(lazy, _as_planes, Dialect.V2)


@handles(Tensor.mul, Tensor.__mul__, Tensor.__rmul__)
def _scaled(lazy: Lazy, factor: Any) -> Lazy:
    needs(type(lazy) is Lazy and type(factor) is float and torch.get_default_dtype() is torch.float32)
    needs(lazy.dtype in (torch.uint8, torch.float32))
    return planned(lazy, _as_step, Dialect.V2, Opcode.MULTIPLY, (factor,))


def _by_channel(opcode: int) -> Callable[[Lazy, Any], Lazy]:
    def handler(lazy: Lazy, operands: Any) -> Lazy:
        needs(type(lazy) is Lazy and lazy.dtype is torch.float32 and lazy.ndim > 2 and _is_constant(operands))
        needs(operands.shape == (lazy.shape[-3], 1, 1) and operands.device == lazy.device)
        values = tuple(operands.flatten().tolist())
        needs(all(math.isfinite(value) for value in values) and (opcode != Opcode.DIVIDE or 0 not in values))
        return planned(lazy, _as_step, Dialect.V2, opcode, values)

    return handler


handles(Tensor.sub, Tensor.__sub__)(_by_channel(Opcode.SUBTRACT))
handles(Tensor.div, Tensor.__truediv__)(_by_channel(Opcode.DIVIDE))


@handles(torch.nn.functional.interpolate)
def _interpolated(
    lazy: Lazy, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Lazy:
    needs(lazy.ndim == 4 and lazy.dtype is torch.float32 and mode == "bilinear" and not options.get("align_corners"))
    if size is None:
        needs(type(scale_factor) is float and options.get("recompute_scale_factor") is True)
        size = [math.floor(side * scale_factor) for side in lazy.shape[-2:]]
    else:
        needs(scale_factor is None and not options.get("recompute_scale_factor"))
    return planned(lazy, _as_resize, Dialect.V1, size, bool(options.get("antialias")))


def _as_resize(image: ImageSpec, size: Any, antialias: bool) -> list[Stage]:
    stages = V1_OPERATIONS["resize"].lower(image, size, "bilinear", antialias)
    needs(bool(stages) or not image.interleaved)  # which torch copies in its own way
    return stages or [Copy(False)]
