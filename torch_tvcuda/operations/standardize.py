"""standardize: each group of values is an image's channel, which is measured and then goes through a program."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..engine import families
from ..engine.constants import MAX_CHANNELS, MAX_SIDE, Opcode, Statistic
from ..engine.packing import uploaded
from ..engine.plan import Plan
from ..engine.spec import ImageSpec
from ..engine.stages import Operands, Stage, Step
from ..sources.tensors import check_covered
from .own_arguments import check_dtype, check_whole_numbers, is_readable
from .records import own_operation

# Below this, setting a kernel up for a group costs more than torch's extra passes over it.
_SMALLEST_GROUP = 256


def lower(
    image: ImageSpec,
    pooled: bool,
    mean: Tensor | None,
    std: Tensor | None,
    scale: float,
    shift: float,
    signed: bool = False,
) -> list[Stage]:
    """Measures `image.source` now, so no stage may be waiting. `mean` and `std` have a row for each image."""
    source, measures = image.source.view(torch.int8) if signed else image.source, mean is None or std is None
    factor = None if std is None else _factor(std, scale, True)
    if measures:
        centres = None if mean is None else torch.cat([mean, mean[:, :1]], 1)
        means, deviations = [
            each.view(-1, image.channels + 1)[:, slice(-1, None) if pooled else slice(-1)]
            for each in families.measure(source, None, False, centres, Statistic.MEAN | Statistic.DEVIATION)
        ]
        mean, factor = means if mean is None else mean, _factor(deviations, scale, False) if factor is None else factor
    assert mean is not None and factor is not None
    first = [Step(Opcode.SIGNED, torch.float32)] if signed else []
    steps = [Step(Opcode.SUBTRACT, torch.float32), Step(Opcode.MULTIPLY, torch.float32)]
    if shift != 0:
        steps.append(Step(Opcode.SUBTRACT, torch.float32, (-shift,)))
    limits = (-128.0, 127.0) if signed else (0.0, 255.0)
    last = Step(Opcode.CLAMP if image.dtype == torch.uint8 else Opcode.ROUND, image.dtype, limits)
    return [Operands(len(first), (mean, factor)), *first, *steps, last]


def _factor(std: Tensor, scale: float, is_supplied: bool) -> Tensor:
    return (scale / std).masked_fill_(std == 0, 1.0 if is_supplied else 0.0)


@own_operation
def standardize(
    values: Tensor,
    dims: Sequence[int],
    mean: Tensor | None = None,
    std: Tensor | None = None,
    scale: float = 1.0,
    shift: float = 0.0,
    roi: Tensor | None = None,
) -> Tensor:
    check_dtype(values)
    check_covered(values)
    reduced = sorted({dim % max(values.ndim, 1) for dim in dims})
    if not dims or len(reduced) != len(dims) or not all(-values.ndim <= dim < values.ndim for dim in dims):
        raise ValueError(f"dims must be different dimensions of a tensor of {values.ndim}, got {list(dims)}")
    given = [_for_each_group(each, name, values, reduced) for name, each in (("mean", mean), ("std", std))]
    if roi is not None:
        return _in_regions(values, reduced, given, scale, shift, roi)
    return _whole(values, reduced, given, scale, shift)


def _for_each_group(given: Tensor | None, name: str, values: Tensor, reduced: list[int]) -> Tensor | None:
    """Broadcasts a given mean or deviation to the shape of `values`, with 1 in the reduced dimensions."""
    if given is None:
        return None
    shape = [1 if dim in reduced else size for dim, size in enumerate(values.shape)]
    wanted = shape if given.ndim == values.ndim else [size for dim, size in enumerate(shape) if dim not in reduced]
    if given.ndim > len(wanted) or any(own != 1 and own != size for own, size in zip(given.shape[::-1], wanted[::-1])):
        raise ValueError(f"{name} must broadcast to {tuple(wanted)}, got shape {tuple(given.shape)}")
    return uploaded(given.float(), values.device).expand(wanted).view(shape)


def _whole(values: Tensor, reduced: list[int], given: list[Tensor | None], scale: float, shift: float) -> Tensor:
    sizes, strides = values.shape, values.stride()
    by_stride = sorted(range(values.ndim), key=lambda dim: -math.inf if sizes[dim] == 1 else -strides[dim])
    inner, kept = [dim for dim in by_stride if dim in reduced], [dim for dim in by_stride if dim not in reduced]
    interleaved = by_stride[-1] in kept and sizes[kept[-1]] <= MAX_CHANNELS
    channels = sizes[kept[-1]] if interleaved else 1
    # A row is as many inner dimensions as adjoin, until it is long enough.
    width = sizes[inner[-1]]
    for dim in reversed(inner[1:-1]):
        if width >= _SMALLEST_GROUP or strides[dim] != width * strides[inner[-1]]:
            break
        width *= sizes[dim]
    group = math.prod(sizes[dim] for dim in inner)
    if values.numel() == 0 or group < _SMALLEST_GROUP or max(width, group // width) > MAX_SIDE:
        return _by_torch(values, reduced, given, scale, shift, None)

    arranged, signed = values.permute(*kept, *inner), values.dtype == torch.int8
    images = arranged.reshape(*arranged.shape[: len(kept) - interleaved], channels, group // width, width)
    plan = Plan(images.view(torch.uint8) if signed else images)
    mean, std = [each if each is None else each.permute(*kept, *inner).reshape(-1, channels) for each in given]
    plan.add(lower(plan.spec, False, mean, std, scale, shift, signed))
    result = plan.run().view(values.dtype).view(arranged.shape).movedim(tuple(range(values.ndim)), (*kept, *inner))
    return result.contiguous() if values.is_contiguous() else result


def _by_torch(
    values: Tensor, reduced: list[int], given: list[Tensor | None], scale: float, shift: float, inside: Tensor | None
) -> Tensor:
    def average(terms: Tensor) -> Tensor:
        if inside is None:
            return terms.mean(reduced, True, dtype=torch.float64)
        return terms.where(inside, 0).sum(reduced, True, dtype=torch.float64) / inside.expand(terms.shape).sum(
            reduced, True
        )

    (mean, std), floats = given, values.float()
    centred = floats - (average(floats).float() if mean is None else mean)
    factor = _factor(average(centred.double().square()).sqrt().float() if std is None else std, scale, std is not None)
    result = centred * factor + shift
    if not values.is_floating_point():
        result = result.clamp(torch.iinfo(values.dtype).min, torch.iinfo(values.dtype).max)
    return (result if inside is None else result.where(inside, 0)).to(values.dtype)


def ranges_of(roi: Tensor, sides: Sequence[int]) -> list[list[range]]:
    """The indices that each region of the host's has in each dimension of a sample."""
    regions = []
    for index, row in enumerate(roi.reshape(-1, 2 * len(sides)).tolist()):
        ranges = [
            range(max(start, 0), min(start + length, side))
            for start, length, side in zip(row, row[len(sides) :], sides)
        ]
        if not all(ranges):
            raise ValueError(f"roi {index}, {tuple(row)}, holds no value of a sample of shape {tuple(sides)}")
        regions.append(ranges)
    return regions


def _in_regions(
    values: Tensor, reduced: list[int], given: list[Any], scale: float, shift: float, roi: Tensor
) -> Tensor:
    """Each sample's region goes to its origin. What is supplied is indexed from there too."""
    check_whole_numbers(roi)
    count, *sides = values.shape
    if 0 in reduced or roi.shape not in ((2 * len(sides),), (count, 2 * len(sides))):
        raise ValueError(
            f"roi must hold {len(sides)} starts and then as many lengths, for all samples or for each of {count}, and "
            f"dims must leave out the samples; got shape {tuple(roi.shape)} and dims {reduced}"
        )
    if is_readable(roi):
        result = torch.zeros_like(values)
        for index, ranges in enumerate(ranges_of(roi, sides)):
            samples = slice(None) if roi.ndim == 1 else slice(index, index + 1)
            source, target = (
                (samples, *(slice(each.start, each.stop) for each in ranges)),
                (samples, *(slice(len(each)) for each in ranges)),
            )
            own = [each if each is None else each[target] for each in given]
            result[target] = _whole(values[source], reduced, own, scale, shift)
        return result

    roi = uploaded(roi.long(), values.device).expand(count, -1).view(count, -1, *[1] * (len(sides) - 1))
    inside, moved = torch.ones((), dtype=torch.bool, device=values.device), values
    for axis, side in enumerate(sides):
        start, length = roi[:, axis, None], roi[:, len(sides) + axis, None]
        positions = start.clamp(min=0) + torch.arange(side, device=values.device).view(
            -1, *[1] * (len(sides) - 1 - axis)
        )
        inside = inside & (positions < (start + length).clamp(max=side))
        moved = moved.gather(axis + 1, positions.clamp(max=side - 1).expand(values.shape))
    return torch.empty_like(values).copy_(_by_torch(moved, reduced, given, scale, shift, inside))
