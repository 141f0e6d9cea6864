"""One call of a family operator: a window on the source, perhaps a resize, then a pixel program."""

import torch

from . import _library, rows  # noqa: F401
from .stages import Border, Crop, ImageSpec, Pad, Resize, Step

gather = torch.ops.tvcuda.gather.default
resample = torch.ops.tvcuda.resample.default
pixel = torch.ops.tvcuda.pixel.default
pixel_ = torch.ops.tvcuda.pixel_.default


class Range:
    """`length` positions from `start`, visited backwards if `flip`."""

    __slots__ = ("flip", "length", "start")

    def __init__(self, length: int) -> None:
        self.start, self.length, self.flip = 0, length, False

    def slice(self, first: int, count: int) -> None:
        self.start += self.length - first - count if self.flip else first
        self.length = count


class Launch:
    """Starts as doing nothing to an image of `spec`. The planner folds stages into it."""

    def __init__(self, spec: ImageSpec) -> None:
        self.channels, self.dtype, self.interleaved = spec.channels, spec.dtype, spec.interleaved
        self.box = Crop(0, 0, spec.height, spec.width)  # the part of the source that has a border
        self.border, self.fill = Border.EDGE, ()  # type: tuple[int, tuple[float, ...]]
        # `y` and `x` lead to the output. They are the source's until a resize comes between.
        self.y = self.source_y = Range(spec.height)
        self.x = self.source_x = Range(spec.width)
        self.resize: Resize | None = None
        self.steps: list[Step] = []
        self.crops = self.pads = self.flips = self.in_place = False

    @property
    def family(self) -> str:
        if self.resize is not None:
            return "resample"
        if self.pads or self.flips:
            return "gather"
        return "pixel" if self.steps else "view"

    def pad(self, stage: Pad) -> None:
        self.box = Crop(self.y.start, self.x.start, self.y.length, self.x.length)
        self.y.start = self.x.start = 0
        self.y.slice(stage.top, stage.height)
        self.x.slice(stage.left, stage.width)
        self.border, self.fill, self.pads = stage.border, stage.fill, True

    def run(self, images: torch.Tensor) -> torch.Tensor:
        if images.shape[-3] != self.channels:
            images = images.expand(*images.shape[:-3], self.channels, -1, -1)
        traced = rows.is_traced(images)
        program = rows.program(self.steps, traced) if self.steps else None
        y, x, resize = self.source_y, self.source_x, self.resize
        if resize is None and not self.pads and not self.flips:
            if self.crops:
                images = images[..., y.start : y.start + y.length, x.start : x.start + x.length]
            if self.in_place:
                pixel_(images, program)
            elif self.steps:
                return pixel(images, program, self.dtype, self.interleaved)
            return images

        top, left, height, width = self.box
        window = [top, height, y.start, int(y.flip), left, width, x.start, int(x.flip), self.border]
        fill = rows.floats(self.fill, traced) if self.fill else None
        size = [self.y.length, self.x.length]
        if resize is None:
            return gather(images, rows.integers(window, traced), fill, program, size, self.dtype, self.interleaved)
        window += [y.length, resize.height, self.y.start, int(self.y.flip)]
        window += [x.length, resize.width, self.x.start, int(self.x.flip)]
        row = rows.integers(window, traced)
        return resample(
            images, row, fill, program, size, self.dtype, self.interleaved, resize.filter, resize.fixed_point
        )
