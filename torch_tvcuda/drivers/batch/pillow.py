"""Columns of PIL images, and their warps."""

from collections.abc import Callable, Iterable
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from ...engine.constants import Filter, Projection, Unsupported
from ...engine.stages import PillowWarp, Stage
from ...inputs.columns import Column
from ...inputs.packed import pack_pictures
from ...operations.pillow.records import PILLOW_OPERATIONS
from ...sources.pillow import Picture, as_pillow, for_users, picture_of
from .draws import BatchDraws
from .pixels import PixelColumn

# From each image's height and width, to the name and keywords of a functional for each.
Calls = Callable[[list[tuple[int, int]]], Iterable[Any]]
_UNMOVED = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)


class PillowColumn(PixelColumn):
    """PIL images of one mode. They go to `device` with the first launch, and are tensors once a step converts them."""

    def __init__(self, column: Column, fixed: bool, device: torch.device | None) -> None:
        pictures = [picture_of(image) for image in column.data]
        if len({(len(each.pixels), each.extras.palette is None) for each in pictures}) > 1:
            raise Unsupported(f"{column.name} holds PIL images of several modes")
        super().__init__(Column(column.name, [each.pixels for each in pictures], True), fixed, True)
        self.kind, self.device = PIL.Image.Image, device or self.device
        self.extras, self.untouched = [each.extras for each in pictures], column.data
        as_pillow(self.plan.spec, self.extras[0].palette is not None)

    def convert(self, stages: list[Stage], kind: type[Tensor]) -> None:
        self.plan.add(stages)
        self.kind = kind
        self.plan.spec.is_pillow = self.plan.spec.has_palette = False

    def run(self, draws: BatchDraws) -> None:
        if self.plan.is_view():
            return
        if self.tensors[0].device != self.device:
            pictures = list(map(Picture, self.tensors, self.extras))
            packed = pack_pictures(pictures, self.device.type == "cuda").to(self.device, non_blocking=True)
            self.tensors = [each.pixels for each in packed.contents()]
        if self.kind is PIL.Image.Image:
            forgets = draws.each(self.plan.forgets_info + 0, torch.bool).tolist()
            self.extras = [each._replace(info={}) if gone else each for each, gone in zip(self.extras, forgets)]
        self.untouched = None
        super().run(draws)

    def should_stack(self) -> bool:
        return self.kind is not PIL.Image.Image and super().should_stack()

    def value(self) -> Any:
        if self.kind is not PIL.Image.Image:
            return super().value()
        if self.untouched is not None:
            return list(map(for_users, self.untouched))
        pixels = self.tensors[0].cpu() if self.is_dense else self.tensors
        return [Picture(*each).image() for each in zip(pixels, self.extras)]

    def items(self, count: int) -> list[Any]:
        return self.value() if self.kind is PIL.Image.Image else super().items(count)

    def warp(self, calls: Iterable[Any], chosen: list[bool], options: dict[str, Any]) -> Stage:
        """One stage for the chosen images' calls. They are lowered one by one, so that each matrix is Pillow's own."""
        stage: Any = PillowWarp(0, 0, Projection.AFFINE, Filter.NEAREST, (), None, ())
        matrices = []
        for call, size, is_chosen in zip(calls, self.sizes(), chosen):
            if is_chosen:
                name, keywords = call
                [stage] = PILLOW_OPERATIONS[name].lower(self.spec(*size), **keywords, **options)
            matrices.append(stage.matrix if is_chosen else _UNMOVED)
        matrix = torch.tensor(matrices, dtype=torch.float64, device="cpu").unbind(1)
        return stage._replace(height=self.plan.spec.height, width=self.plan.spec.width, matrix=matrix)
