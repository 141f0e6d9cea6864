"""Blur, sharpness, noise, JPEG and erasing."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

from ..drivers.batch.batch import Batch
from ..drivers.batch.draws import BatchDraws
from ..drivers.rules import Params
from ..engine.constants import Unsupported
from ..engine.each import Each, varies
from ..engine.stages import AddNoise, Crop, Erase
from ..operations import effects
from ..operations.arguments import Drawn
from .base import PerImage, rule

_NORMAL_BLOCK = 16  # torch's CPU draws so many normal values at a time


@rule(v2.GaussianBlur, v1=v1.GaussianBlur)
class _Blur(PerImage):
    takes_pillow = True

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        return {"sigma": [draws.uniform(*transform.sigma)] * 2}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        sigma = Drawn(batch.draw(transform)["sigma"][0], *transform.sigma)
        batch.add_where(batch.active, batch.lowered("gaussian_blur", transform.kernel_size, sigma))


def sharpen_batch(batch: Batch, factor: Any, active: Tensor | None) -> None:
    if varies(batch.height, batch.width):
        has_inner = effects.has_inner_pixels(batch.height, batch.width)
        active = has_inner if active is None else active & has_inner
    batch.add_where(active, batch.lowered("adjust_sharpness", factor))


@rule(v2.RandomAdjustSharpness, v1=v1.RandomAdjustSharpness)
class _Sharpness(PerImage):
    takes_pillow = True

    def apply_many(self, transform: Any, batch: Batch) -> None:
        sharpen_batch(batch, transform.sharpness_factor, batch.active)


@rule(v2.JPEG)
class _Jpeg(PerImage):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        low, high = transform.quality
        return {"quality": draws.below(high - low + 1) + low}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        quality = Drawn(batch.draw(transform)["quality"], *transform.quality)
        batch.add_where(batch.active, batch.lowered("jpeg", quality))


@rule(v2.GaussianNoise)
class _Noise(PerImage):
    def apply_many(self, transform: Any, batch: Batch) -> None:
        for column in batch.images:
            spec = column.plan.spec
            dtype, parameters = effects.noise_parameters(spec, transform.mean, transform.sigma, transform.clip)
            shapes = column.shapes(spec.channels, spec.height, spec.width)
            sizes = [math.prod(shape) for shape in shapes]
            noise = batch.draws.normal([sum(sizes)], dtype, column.device).split(sizes)
            planes: Any = [part.view(shape) for part, shape in zip(noise, shapes)]
            own: Any = tuple([batch.either(value, 0.0) for value in parameters])
            column.plan.add([AddNoise(planes, own)])


@rule(v2.RandomErasing, v1=v1.RandomErasing)
class _Erasing(PerImage):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        """Where no attempt fits, the box is empty."""
        return dict(zip("ijhw", draws.boxes(transform, height, width, True)))

    def apply_many(self, transform: Any, batch: Batch) -> None:
        lead, value = batch.images[0], transform.value
        channels = lead.plan.spec.channels
        if any(column.plan.spec.channels != channels or column.device != lead.device for column in batch.images):
            raise Unsupported("the images of a sample differ in their channels or device")
        if value is not None and len(value) != 1 and len(value) != channels:
            raise ValueError(f"value must have 1 or {channels} numbers, got {len(value)}")
        params = batch.draw(transform)
        box = Crop(params["i"], params["j"], batch.either(params["h"], 0), params["w"])
        offset: Any = -1
        if value is None:
            sizes = box.height.long() * box.width * channels
            offset = sizes.cumsum(0) - sizes
            is_ragged = varies(batch.height, batch.width)
            # On the CPU the first values do not depend on how many whole blocks are drawn, but on a GPU they do.
            if batch.draws.readable and (is_ragged or lead.device.type == "cpu" or batch.randomness is None):
                total = int(sizes.sum())
            elif is_ragged:
                raise Unsupported("the images' sizes are drawn")
            else:  # rounding may add half a row and half a column
                total = int(max(transform.scale) * batch.height * batch.width) + batch.height + batch.width
                total *= batch.count * channels
            if total >= 2**31:
                raise Unsupported("it needs more than 2^31 random values")
            values = batch.draws.normal([(total // _NORMAL_BLOCK + 1) * _NORMAL_BLOCK], torch.float32, lead.device)
        else:
            values = batch.draws.table(tuple(value * (channels // len(value))), torch.float32)
        for column in batch.images:
            column.plan.add([Erase(box, offset, values.to(column.plan.spec.dtype))])
