"""The named operators, such as torch.ops.tvcuda.resize.

csrc/ops.cpp declares them. Each runs its functional's lowering on the family operators, so no rule
exists twice. Unlike the functionals, they never return their input or a view of it, and they raise
NotImplementedError for what the kernels do not cover.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import launch
from .lowering import LOWERINGS, Lowering, geometry
from .plan import Plan
from .stages import ImageSpec, Stage


def _resize(
    image: ImageSpec,
    size: Sequence[int] | None,
    interpolation: str = "bilinear",
    antialias: bool = True,
    max_size: int | None = None,
) -> list[Stage]:
    return geometry.resize(image, size, interpolation, max_size, antialias)


def _operator(lowering: Lowering) -> Callable[..., torch.Tensor]:
    def run(images: torch.Tensor, *arguments: Any) -> torch.Tensor:
        plan = Plan(images)
        plan.add(lowering(plan.spec, *arguments))
        result = plan.run()
        if all(step.family == "view" for step in plan.launches):
            return launch.pixel(result, None, plan.spec.dtype, plan.spec.interleaved)
        return result

    return run


OPERATORS = {name: _operator(lowering) for name, lowering in {**LOWERINGS, "resize": _resize}.items()}

_library = torch.library.Library("tvcuda", "IMPL")
for _name, _run in OPERATORS.items():
    _library.impl(_name, _run, "CompositeExplicitAutograd")
