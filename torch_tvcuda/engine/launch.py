"""One call of a family operator: a window on the source, perhaps a core such as a resize, then a pixel program."""

from collections.abc import Sequence
from typing import Any

import torch

from .constants import Border, Filter
from .each import Each, choose
from .spec import ImageSpec
from .stages import (
    AddNoise,
    Blur,
    BoxBlur,
    Compress,
    Core,
    Erase,
    Operands,
    Pad,
    Paste,
    PillowResize,
    PillowWarp,
    Reduce,
    Remap,
    Resize,
    SelectChannels,
    Sharpen,
    Step,
    Transpose,
    Warp,
)

_FAMILY_OF_CORE: dict[type, str] = {
    Resize: "resample",
    Reduce: "reduce",
    Blur: "blur",
    Sharpen: "sharpen",
    Warp: "warp",
    PillowResize: "pillow_resample",
    PillowWarp: "pillow_warp",
    BoxBlur: "box_blur",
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
    fill: Any = ()
    crops = pads = flips = copies = in_place = False
    takes_geometry = takes_steps = crops_are_views = True
    active: Each = None  # in a per-sample pipeline, the images on which the core runs
    # There too: earlier launches that share this one's source and result. Each image is made by only one of them.
    alternatives: tuple["Launch", ...] = ()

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
        """The parameters that say which source pixels a gather or a resample reads."""
        (top, left, height, width), y, x, core = self.box, self.source_y, self.source_x, self.core
        row = [top, height, y.start, y.flip, left, width, x.start, x.flip, self.border]
        if isinstance(core, Resize):
            row += [y.length, core.height, self.y.start, self.y.flip, x.length, core.width, self.x.start, self.x.flip]
        return row


def moved_window(row: list[int], sides: Sequence[int], box: Sequence[int]) -> list[int]:
    """The row of a resample without a border or a flip before it, for another box in a source of other sides."""
    row = row.copy()
    (row[1], row[5]), (row[2], row[6], row[9], row[13]) = sides, box
    return row


class PerImageLaunch(Launch):
    crops_are_views = False  # no view can give each image its own


class MergedLaunch(Launch):
    """One resample for launches that differ only in their windows and filters. Some of them may have no resize."""

    def __init__(self, launches: Sequence[Any]) -> None:
        vars(self).update(vars(launches[0]))
        rows = []
        for own in launches:
            same_size = [own.y.length, own.y.length, 0, 0, own.x.length, own.x.length, 0, 0, Filter.NEAREST]
            rows.append(own.window() + (same_size if own.core is None else [own.core.filter]))
        *self._window, filters = torch.tensor(rows, dtype=torch.int32, device="cpu").unbind(1)
        fixed_point = all(own.core is None or own.core.fixed_point for own in launches)
        self.core = Resize(self.y.length, self.x.length, filters, fixed_point, False)

    def window(self) -> list[Each]:
        return self._window
