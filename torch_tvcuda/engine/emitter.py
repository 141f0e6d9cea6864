"""Turns a launch into the call of its family operator."""

from typing import Any

from torch import Tensor

from .._compat.pillow import MAY_FILTER_ROWS_FIRST
from . import families
from .each import choose
from .families import Call
from .launch import Launch
from .packing import Packer, with_operands
from .stages import (
    AddNoise,
    Blur,
    BoxBlur,
    Erase,
    Operands,
    Paste,
    PillowResize,
    PillowWarp,
    Reduce,
    Remap,
    Resize,
    SelectChannels,
    Sharpen,
    Warp,
)


def call_of(launch: Launch, packer: Packer) -> Call:
    """The call that runs a launch on one tensor of images, and returns a new one."""
    y, x, core, name = launch.source_y, launch.source_x, launch.core, launch.family
    program = packer.program(launch.steps) if launch.steps else None
    if program is not None and isinstance(core, Operands):
        program = with_operands(program, core)
    output = (program, launch.channels, launch.dtype, launch.interleaved)
    channels = launch.source_channels if launch.source_channels != launch.given_channels else 0
    if name in ("resample", "pillow_resample", "gather"):
        return name, (*_parameters(launch, core, packer), *output), channels, None

    crop = (..., slice(y.start, y.start + y.length), slice(x.start, x.start + x.length)) if launch.crops else None
    if name == "pixel":
        return name, output, channels, crop
    if name == "pixel_":
        return "_overwrite", (program,), channels, crop
    if name == "view":
        return "_view" if core is None else "_transpose", (), channels, crop
    if isinstance(core, Paste):
        return "_paste", (core.box, core.values), channels, crop
    if isinstance(core, SelectChannels):
        return name, (core.order,), channels, crop
    return name, (*_parameters(launch, core, packer), *output), channels, crop


def run_into(launch: Launch, out: list[Tensor], images: list[Tensor], packer: Packer) -> None:
    """Runs a launch from one list of tensors into another. Each image may have its own size."""
    core: Any = launch.core
    if isinstance(core, Erase):
        return families.erase_(out, packer.integers([*core.box, core.offset]), core.values)
    if launch.source_channels != images[0].shape[-3]:
        images = [each.expand(*each.shape[:-3], launch.source_channels, -1, -1) for each in images]
    program = packer.program(launch.steps) if launch.steps else None
    if launch.family == "pixel":
        return families.gather_into(out, images, None, None, program)
    calls = [(other, other.core, choose(other.active, 1, _LEAVE)) for other in launch.alternatives]
    for other in launch.alternatives:
        core = Reduce(choose(other.active, _LEAVE, core.reduction))
    for own, own_core, active in [*calls, (launch, core, launch.active)]:
        modes = (None if active is None else packer.integers([active]),)
        getattr(families, f"{own.family}_into")(out, images, *_parameters(own, own_core, packer, modes), program)


_LEAVE = -1  # the mode of an image whose result another call writes


def _parameters(launch: Launch, core: Any, packer: Packer, modes: tuple[Any, ...] = ()) -> tuple[Any, ...]:
    """The arguments between the images and the program. The operators for lists take `modes`, and no size."""
    if core is None or isinstance(core, Resize):
        window, fill = packer.integers(launch.window()), packer.fill(launch.fill)
        size = () if modes else ([launch.y.length, launch.x.length],)
        if core is None:
            return window, fill, *size
        if type(core) is PillowResize:
            return window, fill, *size, core.filter, MAY_FILTER_ROWS_FIRST, core.box
        return window, fill, *size, packer.integers([core.filter]) if modes else core.filter, core.fixed_point
    if isinstance(core, Reduce):
        return (packer.integers([core.reduction]) if modes else core.reduction,)
    if isinstance(core, Blur):
        return packer.floats(core.sigmas), core.radii, *modes
    if isinstance(core, Sharpen):
        return packer.floats([field for field in core if field is not None]), *modes
    if isinstance(core, BoxBlur):
        return (core.sigmas,)
    if isinstance(core, PillowWarp):
        size = () if modes else ([core.height, core.width],)
        return packer.doubles(core.matrix), packer.fill(core.fill), *size, core.projection, core.filter, *modes
    if isinstance(core, Warp):
        matrix, fill = packer.floats(core.matrix), packer.fill(core.fill)
        if modes:
            return matrix, fill, core.projection, core.filter, *modes
        return matrix, core.displacement, fill, [core.height, core.width], core.projection, core.filter
    if isinstance(core, Remap):
        return core.maps, packer.floats(core.axes), packer.fill(core.fill), core.filter, core.border
    if isinstance(core, AddNoise):
        return core.noise, packer.floats(core.parameters)
    return packer.floats([core.quality]), *modes
