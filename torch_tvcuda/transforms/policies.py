"""The auto-augment policies. For one sample their own `forward` draws, and calls us for each operation."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

from .._compat.pytorch import without_dispatch_modes
from .._compat.vision import Intercepted, fill_for, policy_image, policy_operations, sub_policies
from ..drivers.batch.batch import Batch
from ..drivers.batch.colour import add_one_of
from ..drivers.batch.draws import BatchDraws
from ..drivers.batch.geometry import affine_matrix, middle_of, warp_batch
from ..drivers.rules import Params
from ..drivers.sample import Sample
from ..engine.constants import Projection, Unsupported
from ..engine.each import Each, choose
from ..operations.arguments import Drawn
from ..operations.records import OPERATIONS
from ..sources.pillow import is_pillow
from ..sources.tensors import IMAGE_TYPES
from .base import V2Rule, rule
from .effects import sharpen_batch

POLICY_OPERATIONS = tuple(dict.fromkeys([*policy_operations(v2.RandAugment), *policy_operations(v2.AutoAugment)]))
# Those that are steps of a pixel program. The longest comes first, since a batch merges the others into it.
_COLOURS = {
    **{"Equalize": "equalize", "AutoContrast": "autocontrast", "Invert": "invert", "Brightness": "adjust_brightness"},
    **{"Color": "adjust_saturation", "Contrast": "adjust_contrast", "Posterize": "posterize", "Solarize": "solarize"},
}
_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_BLENDS = ("Brightness", "Color", "Contrast", "Sharpness")


def _top(dtype: torch.dtype) -> int:
    return 1 if dtype.is_floating_point else torch.iinfo(dtype).max


def _warp_call(name: str, magnitude: float) -> tuple[str, dict[str, Any]]:
    if name == "Rotate":
        return "rotate", {"angle": magnitude}
    order = 1 if name.endswith("X") else -1
    still = {"angle": 0.0, "translate": [0, 0], "scale": 1.0, "shear": [0.0, 0.0]}
    if name.startswith("Shear"):
        return "affine", {**still, "shear": [math.degrees(math.atan(magnitude)), 0.0][::order], "center": [0, 0]}
    return "affine", {**still, "translate": [int(magnitude), 0][::order]}


def _record(sample: Sample, index: int, name: str, magnitude: float, interpolation: Any, fill: Any) -> None:
    if name in _BLENDS:
        sample.apply(index, OPERATIONS[_COLOURS.get(name, "adjust_sharpness")], 1.0 + magnitude)
    elif name in ("Posterize", "Solarize"):
        level = int(magnitude) if name == "Posterize" else magnitude * _top(sample.dtype(index))
        sample.apply(index, OPERATIONS[_COLOURS[name]], level)
    elif name in _COLOURS:
        sample.apply(index, OPERATIONS[_COLOURS[name]])
    elif name in _WARPS:
        own, keywords = _warp_call(name, magnitude)
        sample.apply(index, OPERATIONS[own], **keywords, interpolation=interpolation, fill=fill)
    elif name != "Identity":
        raise ValueError(f"the policy names an unknown operation, {name!r}")


class _Policy(V2Rule):
    moves_pixels = draws = takes_pillow = True

    def record(self, transform: Any, sample: Sample) -> None:
        index = policy_image(transform, sample.shown())
        if type(image := sample.leaves[index]) not in IMAGE_TYPES and not (self.takes_pillow and is_pillow(image)):
            return sample.call(transform, f"the input is a {type(image).__name__}")
        self.apply_one(transform, sample, index)

    def apply_one(self, policy: Any, sample: Sample, index: int) -> None:
        def record(image: Any, name: str, magnitude: float, interpolation: Any, fill: Any) -> Any:
            _record(sample, index, name, magnitude, interpolation, fill_for(policy, sample.kind(index)))
            return image

        type(policy).forward(Intercepted(policy, record), sample.placeholder(index))


class _Branch:
    """A chain of operations, which runs when it is given its weight."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def __rmul__(self, weight: torch.Tensor) -> torch.Tensor:
        return weight * self.sample.value()


@rule(v2.AugMix)
class _Mixture(_Policy):
    takes_pillow = False

    def apply_one(self, policy: Any, sample: Sample, index: int) -> None:
        def record(image: Any, name: str, magnitude: float, interpolation: Any, fill: Any) -> _Branch:
            branch = image if isinstance(image, _Branch) else _Branch(sample.branch(image))
            _record(
                branch.sample, 0, name, magnitude, interpolation, fill_for(policy, type(branch.sample.flatten()[0]))
            )
            return branch

        sample.fall_back(policy, "torch sums its branches, which we fuse one by one")
        sample.leaves[index] = type(policy).forward(Intercepted(policy, record), sample.leaves[index])


class _Slots(_Policy):
    """A batch draws slots: each an index into POLICY_OPERATIONS, and a magnitude.

    A slot is three launches, for warps, for sharpness and for colour, of which one makes each image.
    """

    def apply_many(self, policy: Any, batch: Batch) -> None:
        if len(batch.pixel_columns) > 1 or batch.point_columns:
            raise Unsupported("a policy takes one image and no targets")
        plan = batch.images[0].plan
        if plan.spec.is_pillow:  # what may keep a warp with Pillow must show before the first slot changes the batch
            for size in set(batch.images[0].sizes()):
                fill = fill_for(policy, batch.images[0].kind)
                batch.lower(plan.spec.sized(*size), "rotate", 135, policy.interpolation, fill=fill)
            batch.lowered("adjust_sharpness", 1)
        for operation, magnitude in batch.draw(policy)["slots"]:
            chosen = {name: operation == index for index, name in enumerate(POLICY_OPERATIONS)}
            factor, top = Drawn(1 + magnitude, 0, 2), _top(plan.spec.dtype)
            given = {"Posterize": [Drawn(magnitude, 0, 8)], "Solarize": [Drawn(magnitude * top, 0, top)]}
            options = [
                (chosen[name], batch.lowered(own, *given.get(name, [factor] * (name in _BLENDS))))
                for name, own in _COLOURS.items()
            ]
            _move(policy, batch, operation, chosen, magnitude)
            warping = len(plan.launches) - 1
            sharpen_batch(batch, factor, batch.among_active(chosen["Sharpness"]))
            add_one_of(batch, options)
            plan.share_out(warping)


def _move(policy: Any, batch: Batch, operation: Tensor, chosen: dict[str, Tensor], magnitude: Tensor) -> None:
    shears = chosen["ShearX"] | chosen["ShearY"]
    moves = shears | chosen["TranslateX"] | chosen["TranslateY"] | chosen["Rotate"]
    slant, step = magnitude.atan().rad2deg(), magnitude.trunc()
    corner = shears.double() / -2  # about which a shear turns
    matrix = affine_matrix(
        batch,
        -magnitude * chosen["Rotate"],
        (step * chosen["TranslateX"], step * chosen["TranslateY"]),
        1,
        (slant * chosen["ShearX"], slant * chosen["ShearY"]),
        (corner * batch.width, corner * batch.height),
    )

    def calls(sizes: Any) -> Any:
        for index, amount, size in zip(operation.tolist(), magnitude.tolist(), sizes):
            name, keywords = _warp_call(POLICY_OPERATIONS[index], amount)
            yield name, {"center": middle_of(*size), **keywords}

    warp_batch(batch, policy, Projection.AFFINE, matrix, batch.among_active(moves), calls)


@rule(v2.RandAugment, v2.TrivialAugmentWide, v1=[v1.RandAugment, v1.TrivialAugmentWide])
class _RandomOperations(_Slots):
    def draw_many(self, policy: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        is_trivial, bins = type(policy) is v2.TrivialAugmentWide, policy.num_magnitude_bins
        known = draws.table(tuple([POLICY_OPERATIONS.index(name) for name in policy_operations(policy)]), torch.int64)
        slots = []
        for _ in range(1 if is_trivial else policy.num_ops):
            operation, level = known[draws.below(len(known))], draws.below(bins) if is_trivial else policy.magnitude
            slots.append([operation, _magnitude(policy, bins, operation, level, draws, height, width)])
        return {"slots": slots}


@rule(v2.AutoAugment, v1=v1.AutoAugment)
class _SubPolicies(_Slots):
    def draw_many(self, policy: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        rows = [
            tuple([(POLICY_OPERATIONS.index(name), chance, level or 0) for name, chance, level in pair])
            for pair in sub_policies(policy)
        ]
        slots = []
        for slot in draws.table(tuple(rows), torch.float32)[draws.below(len(rows))].unbind(1):
            operation = torch.where(draws.chance(slot[:, 1]), slot[:, 0].long(), POLICY_OPERATIONS.index("Identity"))
            slots.append([operation, _magnitude(policy, 10, operation, slot[:, 2].long(), draws, height, width)])
        return {"slots": slots}


def _magnitude(
    policy: Any, bins: int, operation: Tensor, level: Each, draws: BatchDraws, height: Each, width: Each
) -> Tensor:
    if not isinstance(level, Tensor) and not -bins <= level < bins:
        raise IndexError(f"magnitude must be less than num_magnitude_bins, got {level} and {bins}")
    table = draws.table(_magnitude_table(type(policy).__name__, bins), torch.float64)
    fixed, by_height, by_width, signed = table[operation, level].unbind(1)
    # Rounding removes the table's float32 error, which would cost a whole shift a pixel.
    magnitude = fixed + (by_height * height + by_width * width).round(decimals=3)
    return choose(draws.chance(signed / 2), -magnitude, magnitude)


_MAGNITUDES: dict[tuple[str, int], tuple[Any, ...]] = {}


@torch.compiler.assume_constant_result
def _magnitude_table(policy: str, bins: int) -> tuple[Any, ...]:
    """For each operation and level: the magnitude, what each row and each column adds, and whether it has a sign."""
    if (policy, bins) not in _MAGNITUDES:
        with without_dispatch_modes():
            table = torch.zeros(len(POLICY_OPERATIONS), bins, 4, device="cpu", dtype=torch.float64)
            for name, (levels, signed) in policy_operations(getattr(v2, policy)).items():
                if (fixed := levels(bins, 0, 0)) is not None:
                    columns = [fixed, levels(bins, 1, 0) - fixed, levels(bins, 0, 1) - fixed, fixed * 0 + signed]
                    table[POLICY_OPERATIONS.index(name)] = torch.stack(columns, 1)
            _MAGNITUDES[policy, bins] = tuple(tuple(map(tuple, rows)) for rows in table.tolist())
    return _MAGNITUDES[policy, bins]
