"""threshold: three steps of a pixel program."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import launch
from ..lowering.arguments import broadcasts
from ..plan import Plan
from ..stages import Border, ImageSpec, Operands, Operation, Stage, Step, Unsupported
from .arguments import check_dtype, check_images, for_each_image, is_readable, regions


def _each_channel(image: ImageSpec, low: Sequence[float], high: Sequence[float]) -> list[Stage]:
    for name, bounds in (("min", low), ("max", high)):
        if not broadcasts(len(bounds), image.channels):
            raise ValueError(f"{name} must have 1 or {image.channels} values, got {len(bounds)}")
    steps = [Step(Operation.AT_LEAST, torch.float32, tuple(low)), Step(Operation.AT_MOST, image.dtype, tuple(high))]
    return [*steps, Step(Operation.DARKEST, image.dtype, (0.0,))] if image.channels == 3 else [*steps]


def lower(image: ImageSpec, low: Sequence[float], high: Sequence[float]) -> list[Stage]:
    if not broadcasts(image.channels, 3):
        raise Unsupported("a program joins only 3 channels")
    return _each_channel(image, low, high)


def threshold(images: Tensor, min: Tensor, max: Tensor, roi: Tensor | None = None, roi_format: str = "xywh") -> Tensor:
    check_images(images)
    check_dtype(images)
    signed, channels = images.dtype == torch.int8, images.shape[-3]
    bounds = [for_each_image(values, name, images, (1, channels)) for name, values in (("min", min), ("max", max))]
    windows = None if roi is None else _windows(*regions(roi, roi_format, images), *images.shape[-2:])
    plan = Plan(images.view(torch.uint8) if signed else images)
    first = [Step(Operation.SIGNED, torch.float32, (0.0,))] if signed else []
    if all(len(each) == 1 and is_readable(each) for each in bounds):
        plan.add([*first, *_each_channel(plan.spec, *(each.tolist()[0] for each in bounds))])
    else:
        plan.add([Operands(len(first), tuple(bounds)), *first, *_each_channel(plan.spec, [0.0], [0.0])])
    result = plan.run()
    if not broadcasts(channels, 3):
        result.copy_(result.amin(-3, keepdim=True))
    if windows is not None:
        result = launch.gather(
            result, windows, None, result.shape[-2:], None, channels, result.dtype, plan.spec.interleaved
        )
    return result.bitwise_xor_(128).view(torch.int8) if signed else result


def _windows(regions: Tensor, inclusive: bool, height: int, width: int) -> Tensor:
    """Each moves its region to the origin, and leaves zeros around it."""
    columns, zero = [], torch.zeros_like(regions[:, 0])
    for start, rest, side in ((regions[:, 1], regions[:, 3], height), (regions[:, 0], regions[:, 2], width)):
        first = start.clamp(0, side)
        extent = (rest.long() + (1 if inclusive else start)).clamp(max=side) - first
        columns += [first, extent.clamp(min=1), torch.where(extent > 0, zero, -side), zero]
    return torch.stack([*columns, zero + Border.CONSTANT], 1).int()
