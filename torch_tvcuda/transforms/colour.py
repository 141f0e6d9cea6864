"""Transforms of colour."""

from typing import Any

import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

from .._compat.vision import Intercepted
from ..drivers.batch.batch import Batch
from ..drivers.batch.colour import Lowered, add_one_of, add_steps
from ..drivers.batch.draws import BatchDraws
from ..drivers.draws import drawing_cell
from ..drivers.rules import Params
from ..engine.constants import Unsupported
from ..engine.each import Each
from ..engine.stages import ForgetInfo
from ..operations import colour
from ..operations.arguments import Drawn
from ..operations.pillow.records import needs_levels
from .base import PerImage, rule

JITTERS = ("brightness", "contrast", "saturation", "hue")  # in the order of torchvision's indices


@rule(v2.RandomAutocontrast, v2.RandomEqualize, v1=[v1.RandomAutocontrast, v1.RandomEqualize])
@rule(
    v2.RandomInvert, v2.RandomPosterize, v2.RandomSolarize, v1=[v1.RandomInvert, v1.RandomPosterize, v1.RandomSolarize]
)
class _SameForAll(PerImage):
    """It draws at most whether it applies, so a batch too takes its calls from torchvision's own `transform`."""

    takes_pillow = True

    def apply_many(self, transform: Any, batch: Batch) -> None:
        def add(functional: Any, inpt: None, *arguments: Any, **keywords: Any) -> None:
            add_steps(batch, functional.__name__, *arguments, **keywords)

        type(transform).transform(Intercepted(transform, add), None, {})


@rule(v2.Grayscale, v2.RGB, v1=v1.Grayscale)
class _Channels(_SameForAll):
    is_fixed = True


@rule(v2.RandomGrayscale, v1=v1.RandomGrayscale)
class _SometimesGrey(PerImage):
    takes_pillow = True

    def apply_many(self, transform: Any, batch: Batch) -> None:
        add_steps(batch, lambda image: batch.lower(image, "rgb_to_grayscale", image.channels))


def _adjusted(batch: Batch, transform: Any, name: str, factors: Tensor) -> Lowered:
    limits = getattr(transform, name)
    return batch.lowered(f"adjust_{name}", Drawn(factors, min(limits), max(limits)))


@rule(v2.ColorJitter, v1=v1.ColorJitter)
class _Jitter(PerImage):
    takes_pillow = True

    def draw_one(self, transform: Any, height: int, width: int) -> Params:
        cell = drawing_cell()
        params: Params = {"fn_idx": torch.randperm(4).tolist()}
        for name in JITTERS:
            limits = getattr(transform, name)
            params[f"{name}_factor"] = None if limits is None else cell.uniform_(*limits).item()
        return params

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        params: Params = {"fn_idx": list(draws.permutation(4).unbind(1))}
        for name in JITTERS:
            limits = getattr(transform, name)
            params[f"{name}_factor"] = None if limits is None else draws.uniform(*limits)
        return params

    def apply_many(self, transform: Any, batch: Batch) -> None:
        params = batch.draw(transform)
        order, factors = params["fn_idx"], [params[f"{name}_factor"] for name in JITTERS]
        others = {
            index: _adjusted(batch, transform, JITTERS[index], each)
            for index, each in enumerate(factors)
            if each is not None
        }
        contrast = others.pop(JITTERS.index("contrast"), None)

        def add_others(slot: Tensor) -> None:
            add_one_of(batch, [(slot == index, lowered) for index, lowered in others.items()])

        if contrast is None:
            for slot in order if others else []:
                add_others(slot)
            return
        # Contrast needs a mean, so it starts a launch. Wherever it falls, the others go before or after that one.
        place: Any = sum([(slot == JITTERS.index("contrast")) * position for position, slot in enumerate(order)])
        for position in (0, 1, 2) if others else ():
            add_others(torch.where(place > position, order[position], -1))
        add_one_of(batch, [(None, contrast)])
        for position in (1, 2, 3) if others else ():
            add_others(torch.where(place < position, order[position], -1))


def _require_grey_or_rgb(batch: Batch) -> None:
    if any(column.plan.spec.channels != 1 and column.plan.spec.channels != 3 for column in batch.images):
        raise Unsupported("the images have neither 1 nor 3 channels")
    for column in batch.images:
        needs_levels(column.plan.spec)


def _permute(batch: Batch, order: list[Tensor], is_drawn: Each = True) -> None:
    add_steps(batch, lambda image: colour.permuted_rgb(image, order) if image.channels == 3 else [])
    for column in batch.images:
        column.plan.add([ForgetInfo(batch.among_active(is_drawn))] * column.plan.spec.is_pillow)


@rule(v2.RandomPhotometricDistort)
class _Distortion(PerImage):
    takes_pillow = True

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        """A factor that is left out is NaN. The permutation is for three channels."""
        params: Params = {"contrast_before": draws.chance(0.5)}
        for name in JITTERS:
            params[f"{name}_factor"] = torch.where(
                draws.chance(transform.p), draws.uniform(*getattr(transform, name)), torch.nan
            )
        params["permutes"] = permutes = draws.chance(transform.p)
        order = torch.where(permutes[:, None], draws.permutation(3), draws.table((0, 1, 2), torch.int64))
        return {**params, "channel_permutation": list(order.unbind(1))}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        _require_grey_or_rgb(batch)
        params = batch.draw(transform)
        lowered = {name: _adjusted(batch, transform, name, params[f"{name}_factor"]) for name in JITTERS}
        early = params["contrast_before"]
        names = ("brightness", "saturation", "hue", "contrast", "saturation", "hue")
        for name, when in zip(names, (True, ~early, ~early, True, early, early)):
            add_one_of(batch, [(~params[f"{name}_factor"].isnan() & when, lowered[name])])
        _permute(batch, params["channel_permutation"], params["permutes"])


@rule(v2.RandomChannelPermutation)
class _Permutation(PerImage):
    takes_pillow = True

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        return {"permutation": list(draws.permutation(3).unbind(1))}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        _require_grey_or_rgb(batch)
        _permute(batch, batch.draw(transform)["permutation"])
