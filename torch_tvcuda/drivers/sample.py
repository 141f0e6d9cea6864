"""A sample on its way through a pipeline, whose images wait as plans until somebody needs their pixels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._compat.pytorch import TreeSpec, tree_flatten, tree_unflatten
from ..engine.constants import Unsupported
from ..engine.plan import Plan
from ..operations.records import Function, Operation
from ..sources.tensors import IMAGE_TYPES, PLAIN_TYPES, finish, plan_for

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
        if not self.leaves and type(self._value) in IMAGE_TYPES:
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
            self.leaves[index] = finish(plan, self.leaves[index])
        self.plans = {}

    def size(self, index: int) -> tuple[int, int] | None:
        """The present height and width of a leaf, if it is an image that we can plan for."""
        plan = self.plans.get(index)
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
        return (self.plans[index].spec if index in self.plans else self.leaves[index]).dtype

    def placeholder(self, index: int) -> Any:
        """Something with the leaf's present type and size, for torchvision to draw parameters from."""
        leaf, plan = self.leaves[index], self.plans.get(index)
        if plan is None:
            return leaf
        shape = (plan.spec.channels, plan.spec.height, plan.spec.width)
        if shape == plan.source.shape[-3:]:
            return leaf
        empty = torch.empty(shape, device="meta")
        return empty if type(leaf) in PLAIN_TYPES else empty.as_subclass(type(leaf))

    def apply(self, index: int, operation: Operation, *arguments: Any, **keywords: Any) -> None:
        """Does to one image, video or mask what torchvision's function would."""
        if (
            self.is_lone_image
            or type(self.leaves[index]) in PLAIN_TYPES
            or type(self.leaves[index]) in operation.kernels
        ):
            self.record(index, operation, operation.on_torchvision, arguments, keywords)

    def record(self, index: int, operation: Operation, otherwise: Function, arguments: Any, keywords: Any) -> None:
        """`otherwise` takes the finished image and the arguments, if the kernels do not cover the call."""
        if operation.reads_pixels:
            self.run_plans()
        try:
            plan = self.plans.get(index) or plan_for(self.leaves[index])
            plan.spec.dialect = operation.dialect
            plan.add(operation.lower(plan.spec, *arguments, **keywords))
        except self.handed_back as error:
            reason = error.args[0]
        else:
            self.plans[index] = plan
            if plan.overwrites_source:
                self._run_last(index)
            return
        self.fall_back(operation.name, reason)
        self.leaves[index] = otherwise(self.leaves[index], *arguments, **keywords)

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
