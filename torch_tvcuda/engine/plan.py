"""The planner: folds stages into as few launches as give the same pixels."""

from collections.abc import Container, Iterable

import torch
from torch import Tensor

from .._compat.pytorch import has_function_mode
from .constants import DTYPES, MAX_PADDING, MAX_STEPS, Border, Dialect, Opcode, Reduction, Unsupported
from .each import Each, same
from .emitter import call_of
from .families import Call, run
from .launch import Launch, PerImageLaunch, Range
from .packing import Packer, packer_for
from .spec import ImageSpec
from .stages import (
    Channels,
    Copy,
    Core,
    Crop,
    Erase,
    Flip,
    ForgetInfo,
    InPlace,
    Pad,
    Paste,
    Reduce,
    Remap,
    Resize,
    SelectChannels,
    Stage,
    Step,
    Strides,
    Transpose,
    Warp,
    WholeNumbers,
)


class Plan:
    """An image and the launches that are still to run on it."""

    launch_type = Launch
    dtypes: Container[torch.dtype] = DTYPES
    follows_strides = False  # whether the result also takes rare orders of memory, which a trace cannot give
    follows_layout = True
    transposes = False
    forgets_info: Each = False

    def __init__(self, images: torch.Tensor, is_mask: bool = False) -> None:
        self.unbatched_mask = is_mask and images.ndim == 2
        if self.unbatched_mask:
            images = images.unsqueeze(0)
        if images.ndim < 3:
            raise Unsupported(f"images must have shape (..., C, H, W), got {tuple(images.shape)}")
        self.source = images
        self.spec = spec = ImageSpec(images, is_mask)
        spec.check_limits(self.dtypes)
        self.launches = [Launch(spec)]
        self.overwrites_source = False  # if so, run it before adding more

    def add(self, stages: Iterable[Stage]) -> None:
        spec = self.spec
        for stage in stages:
            launch = self.launches[-1]
            if isinstance(stage, Step):
                if not launch.takes_steps or len(launch.steps) == MAX_STEPS:
                    launch = self._next_launch()
                launch.steps.append(stage)
                launch.dtype = spec.dtype = stage.dtype
                spec.gapless = True
            elif isinstance(stage, Crop):
                launch = launch if launch.takes_geometry else self._next_launch()
                launch.y.slice(stage.top, stage.height)
                launch.x.slice(stage.left, stage.width)
                launch.crops = True
                spec.gapless = spec.stays_gapless(stage.height, stage.width)
                spec.height, spec.width = stage.height, stage.width
            elif isinstance(stage, Resize):
                # A filter does not commute with rounding, nor with another filter.
                if launch.core is not None or launch.steps or (launch.pads and _is_vast(spec)):
                    launch = self._next_launch()
                launch.core, launch.y, launch.x = stage, Range(stage.height), Range(stage.width)
                self._reshape(stage.height, stage.width, stage.interleaved)
            elif isinstance(stage, Flip):
                launch = launch if launch.takes_geometry else self._next_launch()
                axis = launch.y if stage.vertical else launch.x
                axis.flip = stage.applies if same(axis.flip, 0) else axis.flip ^ stage.applies
                launch.flips = spec.gapless = True
            elif isinstance(stage, Pad):
                # A fill must not go through the steps before it.
                if launch.core is not None or launch.pads or (launch.steps and stage.border == Border.CONSTANT):
                    launch = self._next_launch()
                launch.pad(stage)
                self._reshape(stage.height, stage.width, stage.interleaved)
            elif isinstance(stage, Copy):
                launch = launch if launch.takes_steps else self._next_launch()
                launch.copies = spec.gapless = True
                if stage.interleaved is not None:
                    self._reshape(spec.height, spec.width, stage.interleaved)
            elif isinstance(stage, Strides):
                spec.short_batch = stage.short_batch and spec.interleaved and self.source.shape[:-3] == (1,)
                if stage.order is not None:
                    spec.take_order(stage.order)
            elif isinstance(stage, Channels):
                self._set_channels(stage.channels)
            elif isinstance(stage, ForgetInfo):
                self.forgets_info = self.forgets_info | stage.applies
            elif isinstance(stage, InPlace):
                overwrites = self._can_overwrite_source()
                self.add(stage.steps)
                self.launches[-1].in_place = self.overwrites_source = overwrites
            elif isinstance(stage, WholeNumbers):
                spec.dtype = stage.dtype
            else:
                self._add_core(stage)

    def _next_launch(self) -> Launch:
        self.launches.append(self.launch_type(self.spec))
        return self.launches[-1]

    def _reshape(self, height: int, width: int, interleaved: bool) -> None:
        spec = self.spec
        spec.height, spec.width, spec.gapless, spec.order, spec.short_batch = height, width, True, None, False
        self.launches[-1].interleaved = spec.interleaved = interleaved and self.follows_layout

    def _set_channels(self, channels: int) -> None:
        launch = self.launches[-1]
        # Repeating the source instead is the same, unless the core looks across channels.
        if channels > 1 and channels != launch.source_channels:
            launch = launch if launch.takes_geometry and launch.source_channels == 1 else self._next_launch()
            launch.source_channels = channels
        launch.channels = self.spec.channels = channels

    def is_view(self) -> bool:
        return all(launch.family == "view" for launch in self.launches)

    def _can_overwrite_source(self) -> bool:
        # Only the caller's own tensor needs to change in place, and one with a stride of 0 cannot.
        source = self.source
        return self.is_view() and all(stride > 0 or size == 1 for size, stride in zip(source.shape, source.stride()))

    def _add_core(self, core: Core) -> None:
        """Adds a core other than a resize. Those need finished pixels, or a view of them."""
        spec, launch = self.spec, self.launches[-1]
        if isinstance(core, Paste):
            self.overwrites_source = core.in_place and self._can_overwrite_source()
            has_gaps = launch.crops and launch.family == "view" and not core.in_place
            launch.copies = launch.copies or has_gaps or (self.is_view() and not self.overwrites_source)
        elif isinstance(core, Erase):
            launch.copies = launch.copies or self.is_view()
        if isinstance(core, Reduce) and _only_brightens(launch) and core.reduction == Reduction.GREY_MEAN:
            core = Reduce(Reduction.BRIGHTENED_MEAN)  # doing it twice costs less than storing it
        elif launch.core is not None or launch.family != "view":
            launch = self._next_launch()
        launch.core, launch.takes_geometry = core, False
        launch.takes_steps = not isinstance(core, (SelectChannels, Paste, Erase, Transpose))
        if isinstance(core, Warp):
            launch.y, launch.x = Range(core.height), Range(core.width)
            self._reshape(core.height, core.width, False)
        elif isinstance(core, Remap):
            launch.y, launch.x = Range(core.maps.shape[1]), Range(core.maps.shape[2])
            self._reshape(launch.y.length, launch.x.length, spec.interleaved)
        elif isinstance(core, SelectChannels):
            self._reshape(spec.height, spec.width, False)
        elif isinstance(core, Transpose):
            spec.height, spec.width, spec.gapless = spec.width, spec.height, True
            self.transposes = True
            if self.follows_strides:
                last = self.source.ndim - 1
                swapped = {last: last - 1, last - 1: last}
                spec.take_order(
                    tuple(swapped.get(dim, dim) for dim in spec.order or spec.usual_order(spec.interleaved))
                )
        elif not (isinstance(core, Paste) and core.in_place):
            spec.gapless = True

    def calls(self, packer: Packer) -> list[Call]:
        calls, spec = [call_of(launch, packer) for launch in self.launches], self.spec
        is_rare = spec.order is not None or self.transposes
        if (is_rare or spec.short_batch) and self.follows_strides and not (self.overwrites_source or self.is_view()):
            calls += [("_in_order", (spec.order or spec.usual_order(spec.interleaved),), 0, None)] * is_rare
            calls += [("_short_batch", (), 0, None)] * spec.short_batch
        return calls

    def run(self) -> torch.Tensor:
        packer = packer_for(self.source)
        images = run(self.calls(packer), self.source, packer.traced_on is None and not has_function_mode())
        return images.squeeze(0) if self.unbatched_mask else images


def _only_brightens(launch: Launch) -> bool:
    """Whether a launch does nothing but brighten, by one factor for the whole batch."""
    if type(launch) is not Launch or launch.core is not None or launch.family != "pixel" or len(launch.steps) != 1:
        return False
    return launch.steps[0].opcode % Dialect.V1 == Opcode.BRIGHTNESS


def _is_vast(spec: ImageSpec) -> bool:
    """Whether a padded image is too large to fold into a resize. Stored first, it fits in memory or fails at once."""
    return type(spec.height) is type(spec.width) is int and spec.height * spec.width > MAX_PADDING


class PerImagePlan(Plan):
    """Where each image may have its own parameters and its own size."""

    launch_type = PerImageLaunch
    follows_layout = False  # a batch's is its column's

    def __init__(self, spec: ImageSpec) -> None:
        self.source, self.spec = spec.source, spec
        self.launches = [PerImageLaunch(spec)]

    def add_where(self, active: Tensor | None, stages: Iterable[Stage]) -> None:
        """Adds stages that start with a core, which only the `active` images run."""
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
