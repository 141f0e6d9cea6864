"""One call of a family operator: a window on the source, perhaps a core such as a resize, then a pixel program."""

import sys
from typing import Any

import torch
from torch._C import _dispatch_call_boxed

from . import _library, rows  # noqa: F401
from .stages import (
    AddNoise,
    Blur,
    Border,
    Compress,
    Core,
    Crop,
    Each,
    Erase,
    ImageSpec,
    Operands,
    Order,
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


# The name of an operator or function here and its arguments; and before that, the channels to which the image is
# repeated, or 0, and the index of its crop.
Call = tuple[str, tuple[Any, ...], int, Any]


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
        self.given_channels = self.source_channels = self.channels = spec.channels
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

    def call(self, traced: rows.Traced) -> Call:
        y, x, core = self.source_y, self.source_x, self.core
        program = rows.program(self.steps, traced) if self.steps else None
        if program is not None and isinstance(core, Operands):
            program = rows.with_operands(program, core)
        output = (program, self.channels, self.dtype, self.interleaved)
        channels = self.source_channels if self.source_channels != self.given_channels else 0

        if isinstance(core, Resize) or self.pads or self.flips:
            window, size = rows.integers(self.window(), traced), [self.y.length, self.x.length]
            fill = rows.floats(self.fill, traced) if self.fill else None
            if isinstance(core, Resize):
                return "resample", (window, fill, size, core.filter, core.fixed_point, *output), channels, None
            return "gather", (window, fill, size, *output), channels, None

        crop = (..., slice(y.start, y.start + y.length), slice(x.start, x.start + x.length)) if self.crops else None
        if core is not None:
            name = "_paste" if isinstance(core, Paste) else "_transpose" if isinstance(core, Transpose) else self.family
            return name, _arguments(core, output, traced), channels, crop
        if self.in_place:
            return "_overwrite", (program,), channels, crop
        return ("pixel", output, channels, crop) if self.steps or self.copies else ("_view", (), channels, crop)


def _arguments(core: Core, output: tuple[Any, ...], traced: rows.Traced) -> tuple[Any, ...]:
    if isinstance(core, Reduce):
        return core.reduction, *output
    if isinstance(core, Blur):
        return rows.floats(core.sigmas, traced), core.radii, *output
    if isinstance(core, Sharpen):
        return rows.floats([field for field in core if field is not None], traced), *output
    if isinstance(core, Warp):
        matrix, fill = rows.floats(core.matrix, traced), rows.floats(core.fill, traced) if core.fill else None
        return matrix, core.displacement, fill, [core.height, core.width], core.projection, core.filter, *output
    if isinstance(core, Remap):
        return (
            core.maps,
            rows.floats(core.axes, traced),
            rows.floats(core.fill, traced),
            core.filter,
            core.border,
            *output,
        )
    if isinstance(core, AddNoise):
        return core.noise, rows.floats(core.parameters, traced), *output
    if isinstance(core, Compress):
        return rows.floats([core.quality], traced), *output
    if isinstance(core, SelectChannels):
        return (core.order,)
    if isinstance(core, Paste):
        return core.box, core.values
    return output if isinstance(core, Operands) else ()


def run(calls: list[Call], images: torch.Tensor, directly: bool = False) -> torch.Tensor:
    """`directly` spares each operator the search for __torch_function__, which takes a third of its call."""
    for name, arguments, channels, crop in calls:
        if channels:
            images = images.expand(*images.shape[:-3], channels, -1, -1)
        if crop is not None:
            images = images[crop]
        if directly and name[0] != "_":
            images = _dispatch_call_boxed(getattr(_THIS, name)._handle, images, *arguments)
        else:
            images = getattr(_THIS, name)(images, *arguments)
    return images


_THIS = sys.modules[__name__]


def _view(images: torch.Tensor) -> torch.Tensor:
    return images


def _transpose(images: torch.Tensor) -> torch.Tensor:
    return images.mT


def _in_order(images: torch.Tensor, order: Order) -> torch.Tensor:
    if images.permute(order).is_contiguous():
        return images
    return torch.empty_permuted(images.shape, order, dtype=images.dtype, device=images.device).copy_(images)


def _short_batch(images: torch.Tensor) -> torch.Tensor:
    return images.as_strided_(images.shape, (images.shape[1], *images.stride()[1:]))


def _overwrite(images: torch.Tensor, program: torch.Tensor) -> torch.Tensor:
    pixel_(images, program)
    return images


def _paste(images: torch.Tensor, box: Crop, values: torch.Tensor) -> torch.Tensor:
    region = images[..., box.top : box.top + box.height, box.left : box.left + box.width]
    paste_(region, values.expand(region.shape))
    return images
