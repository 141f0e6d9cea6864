"""A sample on its way through a pipeline, whose images wait as plans until somebody needs their pixels."""

from collections.abc import Callable
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from .._compat.pillow import without_pixels
from .._compat.pytorch import TreeSpec, tree_flatten, tree_unflatten
from ..engine.constants import MAX_SIDE, Dialect, Unsupported
from ..engine.plan import Plan
from ..operations.pillow.records import PILLOW_OPERATIONS, why_no_plan
from ..operations.records import ARGUMENT_ERRORS, Function, Operation
from ..sources.pillow import finish_as_pillow, is_pillow, mode_of, plan_for_pillow
from ..sources.tensors import IMAGE_TYPES, PLAIN_TYPES, WRAPPED_TYPES, finish, plan_for

Errors = tuple[type[Exception], ...]


class Sample:
    """`leaves` holds each image as it was when its plan began, so no unfinished value can reach a user."""

    def __init__(self, inputs: tuple[Any, ...], handed_back: Errors) -> None:
        self.handed_back = handed_back  # the errors upon which torchvision takes over
        self.unpacks = len(inputs) > 1
        self.replace(inputs if self.unpacks else inputs[0])

    def replace(self, value: Any) -> None:
        self.plans: dict[int, Plan] = {}
        self._value = value
        self._tree: TreeSpec | None = None
        # One plain tensor needs none of torchvision's search for images, which costs as much as the planning.
        self.is_lone_image = type(value) in PLAIN_TYPES
        self.leaves: list[Any] = [value] if self.is_lone_image else []

    def flatten(self) -> list[Any]:
        """Fills `leaves`, which most callables never need."""
        if not self.leaves and (type(self._value) in IMAGE_TYPES or is_pillow(self._value)):
            self.leaves = [self._value]
        elif not self.leaves:
            self.leaves, self._tree = tree_flatten(self._value)
        return self.leaves

    def value(self) -> Any:
        self.run_plans()
        if self._tree is not None:
            return tree_unflatten(self.leaves, self._tree)
        return self.leaves[0] if self.leaves else self._value

    def run_plans(self) -> None:
        for index, plan in self.plans.items():
            leaf = self.leaves[index]
            self.leaves[index] = (
                finish_as_pillow(plan, leaf) if isinstance(leaf, PIL.Image.Image) else finish(plan, leaf)
            )
        self.plans = {}

    def size(self, index: int) -> tuple[int, int] | None:
        """The present height and width of a leaf, if it is an image that we can plan for."""
        plan = self.plans.get(index)
        if plan is None and not self.is_lone_image and is_pillow(leaf := self.leaves[index]):
            return (leaf.height, leaf.width) if 0 < min(leaf.size) <= max(leaf.size) <= MAX_SIDE else None
        if plan is None:
            try:
                plan = self.plans[index] = plan_for(self.leaves[index])
            except Unsupported:
                return None
        return plan.spec.height, plan.spec.width

    def shape(self, index: int) -> torch.Size:
        shape, plan = self.leaves[index].shape, self.plans.get(index)
        return shape if plan is None else shape[:-3] + (plan.spec.channels, plan.spec.height, plan.spec.width)  # noqa: RUF005

    def dtype(self, index: int) -> torch.dtype:
        if index in self.plans:
            return self.plans[index].spec.dtype
        return getattr(self.leaves[index], "dtype", torch.uint8)  # which a PIL image lacks

    def kind(self, index: int) -> type:
        """A leaf's present type. After one operation, an image from a file is a plain PIL image."""
        plan = self.plans.get(index)
        return PIL.Image.Image if plan is not None and plan.spec.is_pillow else type(self.leaves[index])

    def placeholder(self, index: int) -> Any:
        """Something with the leaf's present type and size, for torchvision to draw parameters from."""
        leaf, plan = self.leaves[index], self.plans.get(index)
        if plan is None:
            return leaf
        if plan.spec.is_pillow:
            return without_pixels(mode_of(plan.spec.channels, plan.spec.has_palette), plan.spec.width, plan.spec.height)
        shape = (plan.spec.channels, plan.spec.height, plan.spec.width)
        if shape == plan.source.shape[-3:]:
            return leaf
        empty = torch.empty(shape, device="meta")
        return empty.as_subclass(type(leaf)) if type(leaf) in WRAPPED_TYPES else empty

    def apply(self, index: int, operation: Operation, *arguments: Any, **keywords: Any) -> None:
        """Does to one image, video or mask what torchvision's function would."""
        if self.is_lone_image or (kind := type(self.leaves[index])) not in WRAPPED_TYPES or kind in operation.kernels:
            self.record(index, operation, operation.on_torchvision, arguments, keywords)

    def record(self, index: int, operation: Operation, otherwise: Function, arguments: Any, keywords: Any) -> None:
        """`otherwise` takes the finished image and the arguments, if the kernels do not cover the call."""
        if not self.is_lone_image and isinstance(self.leaves[index], PIL.Image.Image):
            return self.record_on_pillow(index, operation.name, operation.dialect, otherwise, arguments, keywords)
        if operation.reads_pixels:
            self.run_plans()
        try:
            plan = self.plans.get(index) or plan_for(self.leaves[index])
            operation.add_to(plan, arguments, keywords)
        except self.handed_back as error:
            reason = error.args[0]
        else:
            self.plans[index] = plan
            if plan.overwrites_source:
                self._run_last(index)
            return
        self.fall_back(operation.name, reason)
        self.leaves[index] = otherwise(self.leaves[index], *arguments, **keywords)

    def record_on_pillow(
        self, index: int, name: str, dialect: int, otherwise: Function, arguments: Any, keywords: Any
    ) -> None:
        if not self._add_on_pillow(index, name, dialect, arguments, keywords):
            self.leaves[index] = otherwise(self.leaves[index], *arguments, **keywords)

    def _add_on_pillow(self, index: int, name: str, dialect: int, arguments: Any, keywords: Any) -> bool:
        """Whether it has been recorded. If not, the PIL image is finished."""
        plan, image = self.plans.get(index), self.leaves[index]
        try:
            if name not in PILLOW_OPERATIONS:
                raise Unsupported("the input is a PIL image")
            if plan is None and (reason := why_no_plan(name, image, arguments, keywords)):
                self.fall_back(name, reason)
                return False
            plan = plan or plan_for_pillow(image)
            plan.spec.dialect = dialect
            stages = PILLOW_OPERATIONS[name].lower(plan.spec, *arguments, **keywords)
        except (*ARGUMENT_ERRORS, ArithmeticError) as error:
            self.fall_back(name, str(error))
            return False
        if stages:  # or the result is the image itself
            plan.add(stages)
            self.plans[index] = plan
        return True

    def convert_pillow(self, index: int, name: str, kind: type[Tensor], otherwise: Function) -> None:
        """Makes a PIL image a tensor, whose plan goes on. That plan copies, so no result is the image's own memory."""
        if not self._add_on_pillow(index, name, Dialect.V2, (), {}):
            self.leaves[index] = otherwise(self.leaves[index])
        else:
            plan = self.plans[index]
            plan.spec.is_pillow = plan.spec.has_palette = False
            self.leaves[index] = plan.source if kind is Tensor else plan.source.as_subclass(kind)
        self.is_lone_image = self._tree is None and type(self.leaves[index]) is Tensor

    def is_lone_pillow(self) -> bool:
        return is_pillow(self._value) and is_pillow(self.flatten()[0])

    def branch(self, image: Tensor) -> "Sample":
        return Sample((image,), self.handed_back)

    def _run_last(self, index: int) -> None:
        # Another plan may read the memory that this one overwrites.
        self.plans[index] = self.plans.pop(index)
        self.run_plans()

    def call(self, transform: Callable[..., Any], reason: str) -> None:
        """Runs a transform that we cannot record, on finished pixels."""
        self.fall_back(transform, reason)
        value = self.value()
        self.replace(self._called(transform, tuple(value) if self.unpacks else (value,)))

    def _called(self, transform: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
        return transform(*inputs)

    def meet(self, transform: Any) -> None:
        """Comes before each transform, unless the sample is one plain tensor."""

    def shown(self) -> list[Any]:
        """The leaves, as torchvision's search for the image is to see them."""
        return self.flatten()

    def after_expanding(self) -> None:
        """Comes after a rotation that has changed the image's size."""

    def fall_back(self, what: object, reason: str) -> None:
        """Code that is not ours is about to run, and may read or change any image."""
        self.run_plans()
