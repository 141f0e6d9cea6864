"""The planner's launches, where each image has its own parameters and perhaps its own size."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from .. import launch as operators
from ..launch import Launch
from ..plan import Plan
from ..stages import (
    AddNoise,
    Blur,
    Compress,
    Core,
    Each,
    Erase,
    ImageSpec,
    Reduce,
    Resize,
    Sharpen,
    Stage,
    Warp,
    choose,
)
from .dice import Dice
from .rows import programs, stacked

_LEAVE = -1  # the mode of an image whose result another call writes


class BatchLaunch(Launch):
    active: Tensor | None = None  # the images on which the core runs
    crops_are_views = False  # no view can give each image its own
    # Launches before this one that share its source and its result. Each image is made by only one of them.
    alternatives: tuple["BatchLaunch", ...] = ()

    def run_into(self, out: list[Tensor], images: list[Tensor], dice: Dice, repeats: Tensor | None) -> None:
        """`repeats` says how many images take each row, where that differs."""

        def spread(rows: Any, row_dim: int = 1) -> Any:
            if repeats is None or rows is None or rows.ndim == row_dim:
                return rows
            return rows.repeat_interleave(repeats, 0, output_size=int(repeats.sum()))  # or it would ask a GPU

        def integers(*fields: Each) -> Tensor:
            return spread(stacked(fields, torch.int32, dice))

        def floats(*fields: Any) -> Tensor | None:
            return spread(stacked(fields, torch.float32, dice)) if fields else None

        if self.source_channels != images[0].shape[-3]:
            images = [each.expand(*each.shape[:-3], self.source_channels, -1, -1) for each in images]
        core, program = self.core, spread(programs(self.steps, dice), 2)
        active = None if self.active is None else integers(self.active)
        if core is None:
            windows = None if self.family == "pixel" else integers(*self.window())
            operators.gather_into(out, images, windows, floats(*self.fill), program)
        elif isinstance(core, Resize):
            rows = integers(*self.window()), floats(*self.fill), integers(core.filter)
            operators.resample_into(out, images, *rows, core.fixed_point, program)
        elif isinstance(core, Erase):
            operators.erase_(out, integers(*core.box, core.offset), core.values)
        else:
            for other in self.alternatives:
                assert other.core is not None
                _run_core(other.core, out, images, integers, floats, integers(choose(other.active, 1, _LEAVE)), program)
                assert isinstance(core, Reduce)
                core = Reduce(choose(other.active, _LEAVE, core.reduction))
            _run_core(core, out, images, integers, floats, active, program)


def _run_core(
    core: Core,
    out: list[Tensor],
    images: list[Tensor],
    integers: Callable[..., Tensor],
    floats: Callable[..., Tensor | None],
    active: Tensor | None,
    program: Tensor | None,
) -> None:
    if isinstance(core, Reduce):
        operators.reduce_into(out, images, integers(core.reduction), program)
    elif isinstance(core, Blur):
        operators.blur_into(out, images, floats(*core.sigmas), core.radii, active, program)
    elif isinstance(core, Sharpen):
        operators.sharpen_into(out, images, floats(core.amount), active, program)
    elif isinstance(core, Warp):
        matrix, fill = floats(*core.matrix), floats(*core.fill)
        operators.warp_into(out, images, matrix, fill, core.projection, core.filter, active, program)
    elif isinstance(core, AddNoise):
        operators.add_noise_into(out, images, core.noise, floats(*core.parameters), program)
    else:
        assert isinstance(core, Compress)
        operators.compress_into(out, images, floats(core.quality), active, program)


class BatchPlan(Plan):
    launch_type = BatchLaunch
    launches: list[BatchLaunch]  # type: ignore[assignment]

    def __init__(self, spec: ImageSpec) -> None:
        self.source, self.spec = spec.source, spec
        self.launches = [BatchLaunch(spec)]

    def add_where(self, active: Tensor | None, stages: Iterable[Stage]) -> None:
        """Stages that start with a core, which the other images skip."""
        self.add(stages)
        self.launches[-1].active = active

    def share_out(self, first: int) -> None:
        """Says that no image is changed by more than one of the launches from `first`, which end in a reduction."""
        last = self.launches[-1]
        last.alternatives = tuple(self.launches[first:-1])
        self.launches = [*self.launches[:first], last]

    def settle(self, height: Each, width: Each) -> None:
        """Takes note of sizes that have turned out to be the same for every image."""
        last = self.launches[-1]
        self.spec.height, self.spec.width = last.y.length, last.x.length = height, width
