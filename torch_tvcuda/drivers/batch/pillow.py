"""Columns of PIL images, and their warps."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from ...engine.constants import Filter, Projection, Unsupported
from ...engine.emitter import run_into
from ...engine.launch import Launch
from ...engine.reach import box_read_by
from ...engine.stages import PillowWarp, Stage
from ...inputs.columns import Column
from ...inputs.packed import pack_pictures
from ...operations.pillow.records import PILLOW_OPERATIONS
from ...sources.jpeg import Box, decoded
from ...sources.pillow import Picture, as_pillow, for_users, picture_of
from .draws import BatchDraws
from .pixels import PixelColumn

# From each image's height and width, to the name and keywords of a functional for each.
Calls = Callable[[list[tuple[int, int]]], Iterable[Any]]
_UNMOVED = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
_PIXELS_PER_THREAD = 2_000_000


def _parts(boxes: list[Box]) -> Iterator[slice]:
    """Runs of images whose crops stay in the cache, and which are still enough to keep every thread busy."""
    threads, start, pixels = torch.get_num_threads(), 0, 0
    for end, (_, _, height, width) in enumerate(boxes, 1):
        pixels += height * width
        if end == len(boxes) or (pixels >= _PIXELS_PER_THREAD * threads and end - start > 8 * (threads - 1)):
            yield slice(start, end)
            start, pixels = end, 0


class PillowColumn(PixelColumn):
    """PIL images of one mode. They go to `device` with the first launch, and are tensors once a step converts them."""

    def __init__(self, column: Column, fixed: bool, device: torch.device | None) -> None:
        pictures = [picture_of(image) for image in column.data]
        if len({(each.pixels.shape[0], each.extras.palette is None) for each in pictures}) > 1:
            raise Unsupported(f"{column.name} holds PIL images of several modes")
        super().__init__(Column(column.name, [each.pixels for each in pictures], True), fixed, True)
        self.kind, self.device = PIL.Image.Image, device or self.device
        self.extras, self.untouched = [each.extras for each in pictures], column.data
        self.files = [each.file for each in pictures]
        as_pillow(self.plan.spec, self.extras[0].palette is not None)

    def convert(self, stages: list[Stage], kind: type[Tensor]) -> None:
        self.plan.add(stages)
        self.kind = kind
        self.plan.spec.is_pillow = self.plan.spec.has_palette = False

    def run(self, draws: BatchDraws) -> None:
        if self.plan.is_view():
            return
        if self.kind is PIL.Image.Image:
            forgets = draws.each(self.plan.forgets_info + 0, torch.bool).tolist()
            self.extras = [each._replace(info={}) if gone else each for each, gone in zip(self.extras, forgets)]
        self.untouched = None
        super().run(draws)

    def launch(self, launch: Launch, out: list[Tensor], draws: BatchDraws) -> None:
        files, self.files = self.files, []
        self._move([index for index, file in enumerate(files) if file is None])
        if not any(files):
            return super().launch(launch, out, draws)
        boxes, draws = self.for_each_image(*box_read_by(launch)), copy.copy(draws)
        for part in _parts(boxes) if self.device.type == "cpu" else [slice(0, self.count)]:
            waiting = [(file, box) for file, box in zip(files[part], boxes[part]) if file is not None]
            crops = iter(decoded(*zip(*waiting), device=self.device) if waiting else ())  # type: ignore[misc]
            images = [pixels if file is None else next(crops) for file, pixels in zip(files[part], self.tensors[part])]
            draws.part = part
            run_into(launch, [out[0][part]] if self.is_dense else out[part], images, draws)

    def _move(self, indices: list[int]) -> None:
        if indices and self.tensors[indices[0]].device != self.device:
            pictures = [Picture(self.tensors[index], self.extras[index]) for index in indices]
            packed = pack_pictures(pictures, self.device.type == "cuda").to(self.device, non_blocking=True)
            for index, moved in zip(indices, packed.contents()):
                self.tensors[index] = moved.pixels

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
