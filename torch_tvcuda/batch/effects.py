"""Rules for blur, sharpness, noise, JPEG and erasing."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import v2

from ..lowering import effects
from ..stages import AddNoise, Blur, Compress, Crop, Erase, Sharpen, Unsupported
from .batch import Batch
from .rules import rule

_NORMAL_BLOCK = 16


@rule(v2.GaussianBlur)
def _blur(transform: Any, batch: Batch) -> None:
    widest: Any = effects.gaussian_blur(batch.images[0].plan.spec, transform.kernel_size, transform.sigma[1])[0]
    across, down = batch.draw(transform)["sigma"]
    for column in batch.images:
        column.plan.add_where(batch.active, [Blur((down, across), widest.radii)])


def sharpen(batch: Batch, factor: Any, active: Tensor | None) -> None:
    has_inner = (batch.height > 2) & (batch.width > 2)
    if isinstance(has_inner, Tensor):
        active = has_inner if active is None else active & has_inner
    for column in batch.images:
        effects.adjust_sharpness(column.plan.spec.sized(1, 1), 0.0 if isinstance(factor, Tensor) else factor)  # checks
        if isinstance(has_inner, Tensor) or has_inner:
            column.plan.add_where(active, [Sharpen(1 - factor)])


@rule(v2.RandomAdjustSharpness)
def _sharpness(transform: Any, batch: Batch) -> None:
    sharpen(batch, transform.sharpness_factor, batch.active)


@rule(v2.JPEG)
def _jpeg(transform: Any, batch: Batch) -> None:
    quality = batch.draw(transform)["quality"]
    for column in batch.images:
        effects.jpeg(column.plan.spec, transform.quality[0])  # checks
        column.plan.add_where(batch.active, [Compress(quality)])


@rule(v2.GaussianNoise)
def _noise(transform: Any, batch: Batch) -> None:
    for column in batch.images:
        spec = column.plan.spec
        dtype, parameters = effects.noise_parameters(spec, transform.mean, transform.sigma, transform.clip)
        shapes = column.shapes(spec.channels, spec.height, spec.width)
        sizes = [math.prod(shape) for shape in shapes]
        noise = batch.dice.normal([sum(sizes)], dtype, column.device).split(sizes)
        planes: Any = [part.view(shape) for part, shape in zip(noise, shapes)]
        own: Any = tuple([batch.either(value, 0.0) for value in parameters])
        column.plan.add([AddNoise(planes, own)])


@rule(v2.RandomErasing)
def _erasing(transform: Any, batch: Batch) -> None:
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
        is_ragged = isinstance(batch.height, Tensor) or isinstance(batch.width, Tensor)
        # On the CPU the first values do not depend on how many whole blocks are drawn, but on a GPU they do.
        if batch.dice.readable and (is_ragged or lead.device.type == "cpu" or batch.stream is None):
            total = int(sizes.sum())
        elif is_ragged:
            raise Unsupported("the images' sizes are drawn")
        else:  # rounding may add half a row and half a column
            total = int(max(transform.scale) * batch.height * batch.width) + batch.height + batch.width
            total *= batch.count * channels
        if total >= 2**31:
            raise Unsupported("it needs more than 2^31 random values")
        values = batch.dice.normal([(total // _NORMAL_BLOCK + 1) * _NORMAL_BLOCK], torch.float32, lead.device)
    else:
        values = batch.dice.table(tuple(value * (channels // len(value))), torch.float32)
    for column in batch.images:
        column.plan.add([Erase(box, offset, values.to(column.plan.spec.dtype))])
