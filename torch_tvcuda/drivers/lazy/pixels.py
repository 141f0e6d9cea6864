"""The calls on a Lazy that become our stages."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._compat.pytorch import parse_to
from ...engine.constants import Dialect, Opcode, Unsupported
from ...engine.spec import ImageSpec
from ...engine.stages import Copy, InPlace, Stage, Step
from ...operations.records import ARGUMENT_ERRORS, OPERATIONS, V1_OPERATIONS, Function, Lowering, Operation
from ...sources.tensors import plan_with_strides
from .nodes import Planned
from .tensor import Lazy, call_on_real, handles, needs

_AS_STAGES = ("resize", "normalize", "to_dtype", "grayscale_to_rgb")
_AS_TORCH_CALLS = ("crop", "center_crop", "pad")  # which are views, or put their input into a larger tensor


def planned(lazy: Lazy, lower: Lowering, dialect: int, *arguments: Any, **keywords: Any) -> Lazy:
    node, plan = lazy.waiting(), plan_with_strides(lazy)
    needs(node.has_usual_order())
    spec = plan.spec
    spec.dialect = dialect
    stages = lower(spec, *arguments, **keywords)
    if not stages:
        return lazy
    is_in_place = type(stages[0]) is InPlace
    if is_in_place:  # which only this Lazy may come to see
        needs(node.known is None and not node.is_view and not any(user.is_view for user in node.users()))
        stages = list(stages[0].steps)  # type: ignore[union-attr]
    plan.add(stages)
    needs(spec.order is None and not plan.is_view())
    shape = (*lazy.shape[:-3], spec.channels, spec.height, spec.width)
    ghost = torch.empty_permuted(shape, spec.usual_order(spec.interleaved), dtype=spec.dtype, device="meta")
    if spec.short_batch:
        ghost = ghost.as_strided(shape, (spec.channels, *ghost.stride()[1:]))
    if is_in_place:
        lazy.node = Planned(node.ghost, node, stages)
        return lazy
    return Lazy.of(Planned(ghost, node, stages))


def run_kernel(operation: Operation, stock: Function, routed: Function, arguments: Any, keywords: Any) -> Any:
    """One of torchvision's kernels, on a Lazy."""
    lazy, *rest = arguments
    is_constant = all(each == "constant" for each in (*rest, *keywords.values()) if type(each) is str)
    if operation.name in _AS_TORCH_CALLS and is_constant and lazy.node.has_usual_order() and lazy.node.known is None:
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
    needs(len(arguments) + len(keywords) == 1 and not isinstance([*arguments, *keywords.values()][0], Tensor))
    device, dtype, _, memory_format = parse_to(*arguments, **keywords)
    needs(device in (None, lazy.device) and memory_format is None and "copy" not in keywords)
    needs(dtype in (None, lazy.dtype, torch.float32))
    return planned(lazy, OPERATIONS["to_dtype"].lower, Dialect.V2, dtype or lazy.dtype)


@handles(Tensor.float)
def _float(lazy: Lazy) -> Lazy:
    return _to(lazy, torch.float32)


def planar(lazy: Lazy) -> Lazy:
    return planned(lazy, lambda image: [Copy(False)], Dialect.V2)


@handles(Tensor.mul, Tensor.__mul__, Tensor.__rmul__)
def _scaled(lazy: Lazy, factor: Any) -> Lazy:
    needs(type(lazy) is Lazy and type(factor) is float and torch.get_default_dtype() is torch.float32)
    needs(lazy.dtype in (torch.uint8, torch.float32))
    return planned(lazy, lambda image: [Step(Opcode.MULTIPLY, torch.float32, (factor,))], Dialect.V2)


def _by_channel(opcode: int) -> Callable[[Lazy, Any], Lazy]:
    def handler(lazy: Lazy, operands: Any) -> Lazy:
        needs(type(lazy) is Lazy and lazy.dtype is torch.float32 and lazy.ndim > 2 and _is_constant(operands))
        needs(operands.shape == (lazy.shape[-3], 1, 1) and operands.device == lazy.device)
        values = tuple(operands.flatten().tolist())
        needs(all(math.isfinite(value) for value in values) and (opcode != Opcode.DIVIDE or 0 not in values))
        return planned(lazy, lambda image: [Step(opcode, torch.float32, values)], Dialect.V2)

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

    def lower(image: ImageSpec) -> list[Stage]:
        stages = V1_OPERATIONS["resize"].lower(image, size, mode, bool(options.get("antialias")))
        if not stages and image.interleaved:
            raise Unsupported("torch copies it in its own way")
        return stages or [Copy(False)]

    return planned(lazy, lower, Dialect.V1)
