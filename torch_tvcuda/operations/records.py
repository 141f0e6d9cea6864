"""The record of an operation, and the tables that hold them all."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as stock
from torchvision.tv_tensors import Mask

from .._compat.vision import kernels_of, v1_kernels
from ..engine.cache import Work, can_remember, key_of, plans, remember
from ..engine.constants import Dialect, Unsupported
from ..engine.plan import Plan
from ..engine.spec import ImageSpec
from ..engine.stages import Stage
from ..sources.sixteen import SIXTEEN_BITS
from ..sources.tensors import IMAGE_TYPES, WRAPPED_TYPES, check_covered, finish, plain, plan_for
from ..sources.wide import moved_as_bytes
from . import sixteen

Lowering = Callable[..., list[Stage]]
Function = Callable[..., Any]

# What a lowering raises for a bad argument. Unsupported is a RuntimeError too.
ARGUMENT_ERRORS = (TypeError, ValueError, RuntimeError, LookupError)
_LABELS = (torch.bool, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32, torch.uint64)


@dataclass(eq=False)
class Operation:
    """An operation in one of torchvision's two APIs."""

    name: str
    lower: Lowering
    dialect: int = Dialect.V2
    # Steers torchvision around a fault, on what we leave to it. It takes torchvision's function, then its arguments.
    correction: Function | None = None
    corrects_masks: bool = False
    moves_labels: bool = False  # it may only copy, which torchvision does through float32, so that wide labels change
    reads_pixels: bool = False  # while it is lowered, so no stage may be waiting
    begin: Callable[[Any], Plan] = plan_for
    kernels: Collection[type] = ()  # torchvision passes other tv_tensors through, as a mask through a colour transform

    def planned(self, inpt: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Work:
        """What to call on `inpt`. Raises the lowering's errors, or Unsupported."""
        if (key := key_of(self, inpt, arguments, keywords)) is not None and (known := plans.get(key)) is not None:
            return known
        plan = self.begin(inpt)
        self.add_to(plan, arguments, keywords)
        if key is None or not can_remember(plan, (arguments, keywords)):
            return partial(finish, plan)
        return remember(key, plan)

    def add_to(self, plan: Plan, arguments: Any, keywords: Any) -> None:
        """The plan is unchanged if this raises an error."""
        spec = plan.spec
        spec.dialect = self.dialect
        if spec.dtype not in SIXTEEN_BITS:
            return plan.add(self.lower(spec, *arguments, **keywords))
        sixteen.check_covered(self.name, spec)
        plan.add(sixteen.with_rounding(self.lower(spec, *arguments, **keywords), spec.dtype))

    def on_torchvision(self, inpt: Any, /, *arguments: Any, **keywords: Any) -> Any:
        function = getattr(stock if self.dialect == Dialect.V2 else v1_kernels, self.name)
        return self.corrected(function, inpt, *arguments, **keywords)

    def corrected(self, function: Function, inpt: Any, /, *arguments: Any, **keywords: Any) -> Any:
        kind = type(inpt)
        if self.moves_labels and kind in IMAGE_TYPES and inpt.dtype in _LABELS and (inpt.itemsize > 2 or kind is Mask):
            try:
                return self._on_labels(inpt, arguments, keywords).as_subclass(kind)
            except ARGUMENT_ERRORS:
                pass
        if self.correction is None or kind not in IMAGE_TYPES or (kind is Mask and not self.corrects_masks):
            return function(inpt, *arguments, **keywords)
        if kind not in WRAPPED_TYPES:
            return self.correction(function, inpt, *arguments, **keywords)

        def on_plain(image: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            return function(image.as_subclass(kind), *args, **kwargs).as_subclass(Tensor)

        return self.correction(on_plain, inpt.as_subclass(Tensor), *arguments, **keywords).as_subclass(kind)

    def _on_labels(self, inpt: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Tensor:
        def lower(image: ImageSpec) -> list[Stage]:
            image.dialect, image.is_mask = self.dialect, type(inpt) is Mask
            return self.lower(image, *arguments, **keywords)

        [planes] = plain([inpt])
        check_covered(planes)
        if planes.numel() == 0 or planes.dim() < (2 if type(inpt) is Mask else 3):
            raise Unsupported("the input is empty, or has too few dimensions")
        return moved_as_bytes(planes, lower)


OPERATIONS: dict[str, Operation] = {}
V1_OPERATIONS: dict[str, Operation] = {}  # by the names of v1's tensor kernels
# Those that torchvision lacks. Each takes plain tensors, and raises an error for what the kernels do not cover.
OWN_OPERATIONS: dict[str, Function] = {}


class InV1(NamedTuple):
    """v1 has the operation too. A lowering or a name is given only where it differs from v2's."""

    correction: Function | None = None
    lower: Lowering | None = None
    name: str | None = None


def operation(
    v1: InV1 | None = None, correction: Function | None = None, **flags: Any
) -> Callable[[Lowering], Lowering]:
    """Declares a lowering, which routes the functional of its name."""

    def declare(lower: Lowering) -> Lowering:
        name = lower.__name__
        OPERATIONS[name] = Operation(name, lower, Dialect.V2, correction, kernels=kernels_of(name), **flags)
        if v1 is not None:
            name = v1.name or name
            V1_OPERATIONS[name] = Operation(name, v1.lower or lower, Dialect.V1, v1.correction, **flags)
        return lower

    return declare


def own_operation(function: Function) -> Function:
    return OWN_OPERATIONS.setdefault(function.__name__, function)
