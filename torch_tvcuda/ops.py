"""The named operators, such as torch.ops.tvcuda.resize.

csrc/ops.cpp declares them. Each runs its functional's lowering on the family operators, so no rule
exists twice. Unlike the functionals, they never return their input or a view of it, and they raise
NotImplementedError for what the kernels do not cover.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .extras import EXTRAS
from .extras.borders import PAD_MODES, copy_make_border, sides_of
from .lowering import LOWERINGS, Lowering, geometry, warps
from .plan import Plan, check_device
from .prepared import can_remember, key_of, plans, remember, replaying
from .rows import is_traced
from .stages import Copy, Flip, ImageSpec, Stage


def _resize(
    image: ImageSpec,
    size: Sequence[int] | None,
    interpolation: str = "bilinear",
    antialias: bool = True,
    max_size: int | None = None,
) -> list[Stage]:
    return geometry.resize(image, size, interpolation, max_size, antialias)


def _perspective(
    image: ImageSpec,
    coefficients: Sequence[float],
    interpolation: str = "bilinear",
    fill: Sequence[float] | None = None,
) -> list[Stage]:
    return warps.perspective(image, None, None, interpolation, fill, coefficients)


def _operator(lowering: Lowering) -> Callable[..., Any]:
    def run(images: torch.Tensor, *arguments: Any) -> torch.Tensor:
        if (key := key_of(run, images, arguments, {})) is not None and (known := plans.get(key)) is not None:
            return known(images)
        if images.is_cuda and not is_traced(images):  # a trace may be for another machine
            check_device(images.device)
        plan = Plan(images)
        plan.add(lowering(plan.spec, *arguments))
        if plan.is_view():
            plan.add([Copy(None)])
        if key is None or not can_remember(plan, arguments):
            return plan.run()
        return remember(key, replaying(plan))(images)

    return run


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
    **{name: _operator(lowering) for name, lowering in LOWERINGS.items()},
    "resize": _operator(_resize),
    "perspective": _operator(_perspective),
    **EXTRAS,
    "pad": _pad,
    "five_crop": _five_crop,
    "ten_crop": _ten_crop,
}

_library = torch.library.Library("tvcuda", "IMPL")
for _name, _run in OPERATORS.items():
    _library.impl(_name, _run, "CompositeExplicitAutograd")
