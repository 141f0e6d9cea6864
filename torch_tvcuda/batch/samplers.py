"""torchvision's distributions, drawn for a whole batch at once. Keys are those of its make_params."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torchvision.transforms import v2

from .. import launch
from ..stages import BOX_UNIFORMS, Each, choose, larger, smaller
from .dice import Dice
from .rows import stacked

Params = dict[str, Any]
Sampler = Callable[[Any, Dice, Each, Each], Params]

SAMPLERS: dict[type, Sampler] = {}
JITTERS = ("brightness", "contrast", "saturation", "hue")
POLICY_OPERATIONS = tuple(dict.fromkeys([*v2.RandAugment._AUGMENTATION_SPACE, *v2.AutoAugment._AUGMENTATION_SPACE]))


def _samples(kind: type) -> Callable[[Sampler], Sampler]:
    return lambda sampler: SAMPLERS.setdefault(kind, sampler)


def applies(transform: Any, dice: Dice) -> Tensor:
    return dice.chance(transform.p)


def _boxes(transform: Any, dice: Dice, height: Each, width: Each, erases: bool) -> tuple[Tensor, ...]:
    if dice.traced:  # beside the draws, which a generator makes on the host
        sizes = torch.stack([dice.column(side, torch.int32) for side in (height, width)], 1)
    else:
        sizes = stacked([height, width], torch.int32, dice)
    return launch.draw_boxes(dice.unit(BOX_UNIFORMS), sizes, transform.scale, transform.ratio, erases).unbind()


@_samples(v2.RandomResizedCrop)
def _resized_crop(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    return dict(zip(("top", "left", "height", "width"), _boxes(transform, dice, height, width, False)))


@_samples(v2.RandomErasing)
def _erasing(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    """Where no attempt fits, the box is empty."""
    return dict(zip("ijhw", _boxes(transform, dice, height, width, True)))


@_samples(v2.RandomCrop)
def _crop(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    left, right, top, bottom = transform.padding or (0, 0, 0, 0)
    spare_rows, spare_columns = height + top + bottom - transform.size[0], width + left + right - transform.size[1]
    if transform.pad_if_needed:  # the whole shortfall goes on both sides
        rows, columns = larger(-spare_rows, 0), larger(-spare_columns, 0)
        left, right, top, bottom = left + columns, right + columns, top + rows, bottom + rows
        spare_rows, spare_columns = abs(spare_rows), abs(spare_columns)
    place = {"top": dice.below(spare_rows + 1), "left": dice.below(spare_columns + 1)}
    return {**place, "padding": [left, top, right, bottom]}


@_samples(v2.RandomZoomOut)
def _zoom_out(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    zoom = dice.uniform(*transform.side_range)
    rows, columns = (zoom * height).int() - height, (zoom * width).int() - width
    top, left = dice.below(rows), dice.below(columns)
    return {"padding": [left, top, columns - left, rows - top]}


@_samples(v2.ScaleJitter)
def _scale_jitter(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    fit = smaller(transform.target_size[1] / height, transform.target_size[0] / width)
    zoom = dice.uniform(*transform.scale_range) * fit
    return {"size": [(zoom * height).int(), (zoom * width).int()]}


@_samples(v2.RandomShortestSize)
def _shortest_size(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    rows, columns = dice.column(height, torch.float64), dice.column(width, torch.float64)
    sizes = dice.table(tuple(transform.min_size), torch.float64)[dice.below(len(transform.min_size))]
    zoom = sizes / torch.minimum(rows, columns)
    if transform.max_size is not None:
        zoom = torch.minimum(zoom, dice.column(transform.max_size, torch.float64) / torch.maximum(rows, columns))
    return {"size": [(zoom * rows).int(), (zoom * columns).int()]}


@_samples(v2.RandomResize)
def _resize(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    if transform.min_size >= transform.max_size:
        raise RuntimeError(f"min_size must be less than max_size, got {transform.min_size} and {transform.max_size}")
    return {"size": [dice.below(transform.max_size - transform.min_size) + transform.min_size]}


@_samples(v2.RandomRotation)
def _rotation(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    return {"angle": dice.uniform(*transform.degrees)}


@_samples(v2.RandomAffine)
def _affine(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    shares, shear = transform.translate or (0, 0), [*(transform.shear or ()), 0, 0, 0, 0]
    return {
        "angle": dice.uniform(*transform.degrees),
        "translate": [(dice.uniform(-share, share) * side).round() for share, side in zip(shares, (width, height))],
        "scale": dice.uniform(*transform.scale or (1, 1)),
        "shear": [dice.uniform(*shear[:2]), dice.uniform(*shear[2:4])],
    }


@_samples(v2.RandomPerspective)
def _perspective(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    sides = torch.stack([dice.column(side, torch.float64) for side in (width, height)], 1)[:, None]
    is_far = dice.table(((0, 0), (1, 0), (1, 1), (0, 1)), torch.float64)
    corners = is_far * (sides - 1)
    inward = (dice.unit(4, 2) * ((transform.distortion_scale * (sides // 2)).floor() + 1)).floor()
    moved = corners + inward * (1 - 2 * is_far)
    # The map from the unit square to the moved corners, whose adjugate leads back. A solver might wait for a GPU.
    first, second, third, fourth = torch.cat([moved, torch.ones_like(moved[..., :1])], 2).unbind(1)
    weights = [
        (torch.linalg.cross(a, b) * c).sum(1, True)
        for a, b, c in ((second, fourth, third), (third, fourth, first), (second, third, first))
    ]
    origin = first * -weights[0]
    across, down = second * weights[1] - origin, fourth * weights[2] - origin
    right, bottom = (sides[:, 0] - 1).split(1, 1)
    rows = (
        torch.linalg.cross(down, origin) * right,
        torch.linalg.cross(origin, across) * bottom,
        torch.linalg.cross(across, down),
    )
    matrix = torch.cat(rows, 1)
    return {"coefficients": list((matrix[:, :8] / matrix[:, 8:]).float().unbind(1))}


@_samples(v2.ColorJitter)
def _colour_jitter(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    params: Params = {"fn_idx": list(dice.permutation(4).unbind(1))}
    for name in JITTERS:
        limits = getattr(transform, name)
        params[f"{name}_factor"] = None if limits is None else dice.uniform(*limits)
    return params


@_samples(v2.RandomPhotometricDistort)
def _photometric(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    """A factor that is left out is NaN. The permutation is for three channels."""
    params: Params = {"contrast_before": dice.chance(0.5)}
    for name in JITTERS:
        params[f"{name}_factor"] = torch.where(
            applies(transform, dice), dice.uniform(*getattr(transform, name)), torch.nan
        )
    order = torch.where(applies(transform, dice)[:, None], dice.permutation(3), dice.table((0, 1, 2), torch.int64))
    return {**params, "channel_permutation": list(order.unbind(1))}


@_samples(v2.RandomChannelPermutation)
def _channel_permutation(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    return {"permutation": list(dice.permutation(3).unbind(1))}


@_samples(v2.GaussianBlur)
def _blur(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    return {"sigma": [dice.uniform(*transform.sigma)] * 2}


@_samples(v2.JPEG)
def _jpeg(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    low, high = transform.quality
    return {"quality": dice.below(high - low + 1) + low}


@_samples(v2.RandomChoice)
def _choice(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    ends = tuple([sum(transform.p[: index + 1]) / sum(transform.p) for index in range(len(transform.p) - 1)])
    return {"index": (dice.unit(1) >= dice.table(ends, torch.float32)).sum(1)}


@_samples(v2.RandomOrder)
def _order(transform: Any, dice: Dice, height: Each, width: Each) -> Params:
    return {"order": list(dice.permutation(len(transform.transforms)).unbind(1))}


# A policy's parameters are its slots: each an index into POLICY_OPERATIONS, and a magnitude.
@_samples(v2.RandAugment)
@_samples(v2.TrivialAugmentWide)
def _random_operations(policy: Any, dice: Dice, height: Each, width: Each) -> Params:
    is_trivial, bins = type(policy) is v2.TrivialAugmentWide, policy.num_magnitude_bins
    known = dice.table(tuple([POLICY_OPERATIONS.index(name) for name in policy._AUGMENTATION_SPACE]), torch.int64)
    slots = []
    for _ in range(1 if is_trivial else policy.num_ops):
        operation, level = known[dice.below(len(known))], dice.below(bins) if is_trivial else policy.magnitude
        slots.append([operation, _magnitude(policy, bins, operation, level, dice, height, width)])
    return {"slots": slots}


@_samples(v2.AutoAugment)
def _sub_policy(policy: Any, dice: Dice, height: Each, width: Each) -> Params:
    rows = [
        tuple([(POLICY_OPERATIONS.index(name), chance, level or 0) for name, chance, level in pair])
        for pair in policy._policies
    ]
    slots = []
    for slot in dice.table(tuple(rows), torch.float32)[dice.below(len(rows))].unbind(1):
        operation = torch.where(dice.chance(slot[:, 1]), slot[:, 0].long(), POLICY_OPERATIONS.index("Identity"))
        slots.append([operation, _magnitude(policy, 10, operation, slot[:, 2].long(), dice, height, width)])
    return {"slots": slots}


def _magnitude(policy: Any, bins: int, operation: Tensor, level: Each, dice: Dice, height: Each, width: Each) -> Tensor:
    if not isinstance(level, Tensor) and not -bins <= level < bins:
        raise IndexError(f"magnitude must be less than num_magnitude_bins, got {level} and {bins}")
    table = dice.table(_magnitude_table(type(policy).__name__, bins), torch.float64)
    fixed, by_height, by_width, signed = table[operation, level].unbind(1)
    # Rounding removes the table's float32 error, which would cost a whole shift a pixel.
    magnitude = fixed + (by_height * height + by_width * width).round(decimals=3)
    return choose(dice.chance(signed / 2), -magnitude, magnitude)


_MAGNITUDES: dict[tuple[str, int], tuple[Any, ...]] = {}


@torch.compiler.assume_constant_result
def _magnitude_table(policy: str, bins: int) -> tuple[Any, ...]:
    """For each operation and level: the magnitude, what each row and each column adds, and whether it has a sign."""
    if (policy, bins) not in _MAGNITUDES:
        with _disable_current_modes():
            table = torch.zeros(len(POLICY_OPERATIONS), bins, 4, device="cpu", dtype=torch.float64)
            for name, (levels, signed) in getattr(v2, policy)._AUGMENTATION_SPACE.items():
                if (fixed := levels(bins, 0, 0)) is not None:
                    columns = [fixed, levels(bins, 1, 0) - fixed, levels(bins, 0, 1) - fixed, fixed * 0 + signed]
                    table[POLICY_OPERATIONS.index(name)] = torch.stack(columns, 1)
            _MAGNITUDES[policy, bins] = tuple(tuple(map(tuple, rows)) for rows in table.tolist())
    return _MAGNITUDES[policy, bins]
