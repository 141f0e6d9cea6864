"""threshold: three steps of a pixel program."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..engine.constants import Border, Opcode, Unsupported
from ..engine.emitter import call_of
from ..engine.families import run
from ..engine.launch import Launch
from ..engine.packing import PerImagePacker
from ..engine.plan import Plan
from ..engine.spec import ImageSpec
from ..engine.stages import Operands, Pad, Stage, Step
from .arguments import broadcasts
from .own_arguments import check_dtype, check_images, for_each_image, is_readable, regions
from .records import own_operation


def _each_channel(image: ImageSpec, low: Sequence[float], high: Sequence[float]) -> list[Stage]:
    for name, bounds in (("min", low), ("max", high)):
        if not broadcasts(len(bounds), image.channels):
            raise ValueError(f"{name} must have 1 or {image.channels} values, got {len(bounds)}")
    steps = [Step(Opcode.AT_LEAST, torch.float32, tuple(low)), Step(Opcode.AT_MOST, image.dtype, tuple(high))]
    return [*steps, Step(Opcode.DARKEST, image.dtype)] if image.channels == 3 else [*steps]


def lower(image: ImageSpec, low: Sequence[float], high: Sequence[float]) -> list[Stage]:
    if not broadcasts(image.channels, 3):
        raise Unsupported("a program joins only 3 channels")
    return _each_channel(image, low, high)


@own_operation
def threshold(images: Tensor, min: Tensor, max: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    check_images(images)
    check_dtype(images)
    signed, channels = images.dtype == torch.int8, images.shape[-3]
    bounds = [for_each_image(values, name, images, (1, channels)) for name, values in (("min", min), ("max", max))]
    boxes = None if roi is None else regions(roi, roi_format, images)
    plan = Plan(images.view(torch.uint8) if signed else images)
    first = [Step(Opcode.SIGNED, torch.float32)] if signed else []
    if all(len(each) == 1 and is_readable(each) for each in bounds):
        plan.add([*first, *_each_channel(plan.spec, *(each.tolist()[0] for each in bounds))])
    else:
        plan.add([Operands(len(first), tuple(bounds)), *first, *_each_channel(plan.spec, [0.0], [0.0])])
    result = plan.run()
    if not broadcasts(channels, 3):
        result.copy_(result.amin(-3, keepdim=True))
    if boxes is not None:
        result = _moved_to_the_origin(result, *boxes)
    return result.bitwise_xor_(128).view(torch.int8) if signed else result


def _moved_to_the_origin(images: Tensor, regions: Tensor, inclusive: bool) -> Tensor:
    """Each image's region, with zeros around it."""
    launch, (height, width), shifts = Launch(ImageSpec(images)), images.shape[-2:], []
    left, top, third, fourth = regions.unbind(1)
    for axis, start, rest, side in ((launch.y, top, fourth, height), (launch.x, left, third, width)):
        first = start.clamp(0, side)
        extent = (rest.long() + (1 if inclusive else start)).clamp(max=side) - first
        axis.slice(first, extent.clamp(min=1))
        shifts.append(torch.where(extent > 0, 0, -side))  # an empty region moves out of sight
    launch.pad(Pad(shifts[0], shifts[1], height, width, Border.CONSTANT, (), launch.interleaved))
    return run([call_of(launch, PerImagePacker(len(regions), regions.device, None, is_readable(regions)))], images)
