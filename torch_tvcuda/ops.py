"""The named operators, such as torch.ops.tvcuda.resize.

csrc/ops.cpp declares them. Each runs its functional's lowering on the family operators, so no rule
exists twice. Unlike the functionals, they never return their input or a view of it, and they raise
NotImplementedError for what the kernels do not cover.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._compat.negated import mend_negated_views
from ._compat.tracing import is_traced
from .engine.cards import check_device
from .engine.plan import Plan
from .engine.spec import ImageSpec
from .engine.stages import Copy, Crop, Flip, Stage
from .operations import geometry, resizes, warps
from .operations.borders import PAD_MODES, copy_make_border, sides_of
from .operations.records import OPERATIONS, OWN_OPERATIONS, Lowering, Operation


def _resize(
    image: ImageSpec, size: Any, interpolation: str = "bilinear", antialias: bool = True, max_size: Any = None
) -> list[Stage]:
    return resizes.resize(image, size, interpolation, max_size, antialias)


def _perspective(image: ImageSpec, coefficients: Any, interpolation: str = "bilinear", fill: Any = None) -> list[Stage]:
    return warps.perspective(image, None, None, interpolation, fill, coefficients)


def _begin(images: torch.Tensor) -> Plan:
    if images.is_cuda and not is_traced(images):  # a trace may be for another machine
        check_device(images.device)
    return Plan(images)


def _operator(lowering: Lowering) -> Callable[..., Any]:
    def lower(*arguments: Any) -> list[Stage]:
        stages = lowering(*arguments)
        return [*stages, Copy(None)] if all(isinstance(stage, Crop) for stage in stages) else stages

    planned = Operation(lowering.__name__, lower, begin=_begin).planned
    return lambda images, *arguments: planned(images, arguments, {})(images)


_pad_as_torchvision = _operator(geometry.pad)


def _pad(
    images: torch.Tensor, padding: Sequence[int], fill: Any = None, padding_mode: str = "constant"
) -> torch.Tensor:
    if padding_mode in PAD_MODES:
        return copy_make_border(images, *sides_of(padding), PAD_MODES[padding_mode])
    return _pad_as_torchvision(images, padding, fill, padding_mode)


def _five_crop(images: torch.Tensor, size: Sequence[int]) -> list[torch.Tensor]:
    spec = Plan(images).spec
    return [OPERATORS["crop"](images, *box) for box in geometry.five_boxes(spec.height, spec.width, size)]


_flipped_crop = _operator(lambda image, vertical, *box: [Flip(vertical), *geometry.crop(image, *box)])


def _ten_crop(images: torch.Tensor, size: Sequence[int], vertical_flip: bool = False) -> list[torch.Tensor]:
    crops = _five_crop(images, size)
    boxes = geometry.five_boxes(images.shape[-2], images.shape[-1], size)
    return crops + [_flipped_crop(images, vertical_flip, *box) for box in boxes]


OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _operator(each.lower) for name, each in OPERATIONS.items()},
    "resize": _operator(_resize),
    "perspective": _operator(_perspective),
    **OWN_OPERATIONS,
    "pad": _pad,
    "five_crop": _five_crop,
    "ten_crop": _ten_crop,
}

_library = torch.library.Library("tvcuda", "IMPL")
mend_negated_views(_library)
for _name, _run in OPERATORS.items():
    _library.impl(_name, _run, "CompositeExplicitAutograd")
