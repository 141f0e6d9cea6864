"""One call of a family operator: a window on the source, perhaps a core such as a resize, then a pixel program."""

import torch

from . import _library, rows  # noqa: F401
from .stages import (
    AddNoise,
    Blur,
    Border,
    Compress,
    Core,
    Each,
    Erase,
    ImageSpec,
    Operands,
    Pad,
    Paste,
    Reduce,
    Remap,
    Resize,
    SelectChannels,
    Sharpen,
    Step,
    Transpose,
    Warp,
    choose,
)

_families = torch.ops.tvcuda
pixel = _families.pixel.default
gather = _families.gather.default
resample = _families.resample.default
reduce = _families.reduce.default
blur = _families.blur.default
sharpen = _families.sharpen.default
warp = _families.warp.default
warp_by_map = _families.warp_by_map.default
measure = _families.measure.default
add_noise = _families.add_noise.default
compress = _families.compress.default
select_channels = _families.select_channels.default
pixel_ = _families.pixel_.default
paste_ = _families.paste_.default
gather_into = _families.gather_into.default
resample_into = _families.resample_into.default
reduce_into = _families.reduce_into.default
blur_into = _families.blur_into.default
sharpen_into = _families.sharpen_into.default
warp_into = _families.warp_into.default
add_noise_into = _families.add_noise_into.default
compress_into = _families.compress_into.default
erase_ = _families.erase_.default
draw_boxes = _families.draw_boxes.default

_FAMILY_OF_CORE: dict[type, str] = {
    Resize: "resample",
    Reduce: "reduce",
    Blur: "blur",
    Sharpen: "sharpen",
    Warp: "warp",
    Remap: "warp_by_map",
    Operands: "pixel",
    AddNoise: "add_noise",
    Compress: "compress",
    SelectChannels: "select_channels",
    Paste: "paste_",
    Erase: "erase_",
    Transpose: "view",
}


class Range:
    """`length` positions from `start`, visited backwards if `flip`."""

    __slots__ = ("flip", "length", "start")

    def __init__(self, length: Each) -> None:
        self.start: Each = 0
        self.length, self.flip = length, 0

    def slice(self, first: Each, count: Each) -> None:
        if type(self.flip) is not int or self.flip:
            first = choose(self.flip != 0, self.length - first - count, first)
        self.start = first if type(self.start) is int and self.start == 0 else self.start + first
        self.length = count


class Launch:
    """Starts as doing nothing to an image of `spec`. The planner folds stages into it."""

    core: Core | None = None
    border = Border.EDGE
    fill: tuple[float, ...] = ()
    crops = pads = flips = copies = in_place = False
    takes_geometry = takes_steps = crops_are_views = True

    def __init__(self, spec: ImageSpec) -> None:
        self.source_channels = self.channels = spec.channels
        self.dtype, self.interleaved = spec.dtype, spec.interleaved
        self.box = (0, 0, spec.height, spec.width)  # the part of the source that has a border
        # `y` and `x` lead to the output. They are the source's until a core comes between.
        self.y = self.source_y = Range(spec.height)
        self.x = self.source_x = Range(spec.width)
        self.steps: list[Step] = []

    @property
    def family(self) -> str:
        if self.core is not None:
            return _FAMILY_OF_CORE[type(self.core)]
        if self.pads or self.flips or (self.crops and not self.crops_are_views):
            return "gather"
        if self.in_place:
            return "pixel_"
        return "pixel" if self.steps or self.copies else "view"

    def pad(self, stage: Pad) -> None:
        self.box = (self.y.start, self.x.start, self.y.length, self.x.length)
        self.y.start = self.x.start = 0
        self.y.slice(stage.top, stage.height)
        self.x.slice(stage.left, stage.width)
        self.border, self.fill, self.pads = stage.border, stage.fill, True

    def window(self) -> list[Each]:
        """The row of a gather, or of a resample."""
        (top, left, height, width), y, x, core = self.box, self.source_y, self.source_x, self.core
        row = [top, height, y.start, y.flip, left, width, x.start, x.flip, self.border]
        if isinstance(core, Resize):
            row += [y.length, core.height, self.y.start, self.y.flip, x.length, core.width, self.x.start, self.x.flip]
        return row

    def run(self, images: torch.Tensor) -> torch.Tensor:
        if self.source_channels != images.shape[-3]:
            images = images.expand(*images.shape[:-3], self.source_channels, -1, -1)
        traced = rows.is_traced(images)
        program = rows.program(self.steps, traced) if self.steps else None
        if program is not None and isinstance(self.core, Operands):
            program = rows.with_operands(program, self.core)
        output = (program, self.channels, self.dtype, self.interleaved)
        y, x, core = self.source_y, self.source_x, self.core

        if isinstance(core, Resize) or self.pads or self.flips:
            window, size = rows.integers(self.window(), traced), [self.y.length, self.x.length]
            fill = rows.floats(self.fill, traced) if self.fill else None
            if isinstance(core, Resize):
                return resample(images, window, fill, size, core.filter, core.fixed_point, *output)
            return gather(images, window, fill, size, *output)

        if self.crops:
            images = images[..., y.start : y.start + y.length, x.start : x.start + x.length]
        if core is not None:
            return _run_core(core, images, output, traced)
        if self.in_place:
            pixel_(images, program)
        elif self.steps or self.copies:
            return pixel(images, *output)
        return images


def _run_core(core: Core, images: torch.Tensor, output: tuple[object, ...], traced: bool) -> torch.Tensor:
    if isinstance(core, Reduce):
        return reduce(images, core.reduction, *output)
    if isinstance(core, Blur):
        return blur(images, rows.floats(core.sigmas, traced), core.radii, *output)
    if isinstance(core, Sharpen):
        return sharpen(images, rows.floats([core.amount], traced), *output)
    if isinstance(core, Warp):
        matrix, fill = rows.floats(core.matrix, traced), rows.floats(core.fill, traced) if core.fill else None
        size = [core.height, core.width]
        return warp(images, matrix, core.displacement, fill, size, core.projection, core.filter, *output)
    if isinstance(core, Remap):
        axes, fill = rows.floats(core.axes, traced), rows.floats(core.fill, traced)
        return warp_by_map(images, core.maps, axes, fill, core.filter, core.border, *output)
    if isinstance(core, Operands):
        return pixel(images, *output)
    if isinstance(core, AddNoise):
        return add_noise(images, core.noise, rows.floats(core.parameters, traced), *output)
    if isinstance(core, Compress):
        return compress(images, rows.floats([core.quality], traced), *output)
    if isinstance(core, SelectChannels):
        return select_channels(images, core.order)
    if isinstance(core, Paste):
        top, left, height, width = core.box
        box = images[..., top : top + height, left : left + width]
        paste_(box, core.values.expand(box.shape))
        return images
    return images.mT
