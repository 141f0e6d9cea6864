"""Columns of images and of masks, whose pixels wait as a plan until somebody needs them."""

import copy
import math
from array import array
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision.tv_tensors import Mask

from ..._compat.pytorch import DisableTorchFunctionSubclass
from ...engine.constants import DTYPES, MAX_SIDE, Unsupported
from ...engine.each import Each, varies
from ...engine.emitter import run_into
from ...engine.launch import Launch
from ...engine.memory import empty_result
from ...engine.plan import PerImagePlan
from ...engine.spec import ImageSpec
from ...engine.stages import Erase
from ...inputs.columns import Column
from ...sources.tensors import WRAPPED_TYPES, check_covered, plain
from ...sources.wide import joined, split, unsplit_spec
from .draws import BatchDraws


class Unalike(Unsupported):
    """A list's images differ. The second argument is the error to raise if they still do at the end."""


class PixelColumn(Column):
    """`tensors` is one dense batch, or a tensor for each sample. A mask has its bytes for channels."""

    def __init__(self, column: Column, fixed: bool, stacks: bool) -> None:
        """A list has one size only if the pipeline has `fixed` it, and then becomes one tensor if it `stacks`."""
        super().__init__(column.name, column.data, column.is_list)
        self.is_mask, self.count = self.kind is Mask, len(self.data) if self.is_list else self.data.size(0)
        tensors = self.data if self.is_list else [self.data]
        if self.is_list:
            self._check_list(tensors)
        self.tensors = tensors = plain(list(tensors)) if self.kind in WRAPPED_TYPES else list(tensors)
        self.data, self.example, first = None, None, tensors[0]
        self.dtype, self.device = first.dtype, first.device
        if first.ndim < 3 - self.is_mask:
            raise Unsupported(f"{self.name} has too few dimensions")
        self._check_covered()
        if self.is_mask:
            self.tensors = tensors = [split(tensor) for tensor in tensors]

        spec = ImageSpec(tensors[0], self.is_mask)
        spec.check_limits()
        if spec.channels == 0:
            raise Unsupported(f"{self.name} has no channels")
        self.leading: list[tuple[int, ...]] = [tuple(tensors[0].shape[self.is_dense : -3])]
        height, width = self._measure_list(fixed) if self.is_list else (spec.height, spec.width)
        self.stacks = self.is_dense or (stacks and len(self.leading) == 1)
        self.plan = PerImagePlan(spec.sized(height, width))
        self.interleaved = spec.channels > 1 if self.is_mask else self.is_dense and spec.interleaved

    def _check_list(self, tensors: list[Tensor]) -> None:
        kinds = list(map(type, tensors))
        is_mendable = all(issubclass(kind, (Tensor, PIL.Image.Image, np.ndarray)) for kind in set(kinds))
        (self._put_off if is_mendable else self.check_alike)("type", kinds)
        with DisableTorchFunctionSubclass():
            self._put_off("dtype", list(map(attrgetter("dtype"), tensors)))
            self.check_alike("device", list(map(attrgetter("device"), tensors)))

    def _put_off(self, what: str, values: Sequence[Any]) -> None:
        try:
            self.check_alike(what, values)
        except (TypeError, ValueError) as error:
            raise Unalike(error.args[0], error) from None

    def _check_covered(self) -> None:
        if self.is_mask and self.dtype not in DTYPES and (self.dtype.is_floating_point or self.dtype.is_complex):
            raise Unsupported(f"{self.name} is {self.dtype}")
        for tensor in self.tensors if self.dtype.is_floating_point else self.tensors[:1]:
            check_covered(tensor)

    def _measure_list(self, fixed: bool) -> Sequence[Each]:
        shapes = list(map(attrgetter("shape"), self.tensors))
        self.check_alike("a dimension count of", list(map(len, shapes)))
        *leading, channels, heights, widths = zip(*shapes)
        self._put_off("a channel count of", channels)
        if len(set(zip(*leading))) > 1:
            self.leading = list(zip(*leading))
        sides = torch.frombuffer(array("q", heights + widths), dtype=torch.int64)
        shortest, longest = sides.aminmax()
        if shortest.item() == 0 or longest.item() > MAX_SIDE:
            raise Unsupported(f"{self.name} has a side of 0, or of more than {MAX_SIDE}")
        if fixed and len(set(heights)) == len(set(widths)) == 1:
            return heights[0], widths[0]
        return sides.int().split(self.count)

    def sizes(self) -> list[tuple[int, int]]:
        return self.for_each_image(self.plan.spec.height, self.plan.spec.width)

    def for_each_image(self, *sides: Each) -> list[Any]:
        return list(zip(*[side.tolist() if isinstance(side, Tensor) else [side] * self.count for side in sides]))

    def spec(self, height: Each, width: Each) -> ImageSpec:
        """What a lowering sees of this column. A wide mask's stages must then go through `on_bytes`."""
        spec = self.plan.spec.sized(height, width)
        return unsplit_spec(spec, self.dtype) if self.is_mask else spec

    def shapes(self, channels: int, height: Each, width: Each) -> list[tuple[int, ...]]:
        """The shapes of the tensors that would hold this column at such a size."""
        if self.stacks and not varies(height, width):
            return [(self.count, *self.leading[0], channels, height, width)]
        leading = self.leading * (self.count // len(self.leading))
        return [(*frames, channels, *size) for frames, size in zip(leading, self.for_each_image(height, width))]

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        if not self.interleaved:
            return empty_result(shape, dtype, self.device)
        return empty_result((*shape[:-3], *shape[-2:], shape[-3]), dtype, self.device).movedim(-1, -3)

    def run(self, draws: BatchDraws) -> None:
        plan, spec = self.plan, self.plan.spec
        if len(self.leading) > 1:
            draws = copy.copy(draws)
            draws.repeats = torch.tensor([math.prod(frames) for frames in self.leading], device="cpu")
        for launch in plan.launches:
            if launch.family == "view":
                continue
            out = self.tensors
            if not isinstance(launch.core, Erase):
                shapes = self.shapes(launch.channels, launch.y.length, launch.x.length)
                out = [self._empty(shape, launch.dtype) for shape in shapes]
                self.is_dense = len(shapes[0]) > len(self.leading[0]) + 3
            if draws.repeats is None or draws.repeats.any():
                self.launch(launch, out, draws)
            self.tensors = out
        spec.source = self.tensors[0]
        self.plan = PerImagePlan(spec)

    def launch(self, launch: Launch, out: list[Tensor], draws: BatchDraws) -> None:
        run_into(launch, out, self.tensors, draws)

    def should_stack(self) -> bool:
        spec = self.plan.spec
        return not self.is_dense and self.stacks and not varies(spec.height, spec.width)

    def cast_mask(self, dtype: torch.dtype) -> None:
        """Call this only after the plan has run."""
        self.tensors = [split(joined(tensor, self.dtype).to(dtype)) for tensor in self.tensors]
        self.plan = PerImagePlan(ImageSpec(self.tensors[0], True).sized(self.plan.spec.height, self.plan.spec.width))
        self.dtype, self.interleaved = dtype, self.plan.spec.channels > 1

    def value(self) -> Any:
        """Call this only after the plan has run."""
        tensors = [joined(tensor, self.dtype) for tensor in self.tensors] if self.is_mask else self.tensors
        if self.kind in WRAPPED_TYPES:
            tensors = [tensor.as_subclass(self.kind) for tensor in tensors]
        return tensors[0] if self.is_dense else tensors

    def items(self, count: int) -> list[Any]:
        return super().items(count) if self.is_dense else self.value()
