"""PIL images: a plan reads one where it lies, and may end in another."""

from typing import Any

import PIL.Image

from .._compat.pillow import pixels_of
from .._compat.pytorch import is_intercepted
from .._compat.tracing import is_compiling
from ..engine.constants import Unsupported
from ..engine.plan import Plan
from ..engine.stages import Copy


def is_pillow(value: Any) -> bool:
    """A subclass from elsewhere may have methods of its own, which only torchvision's calls would reach."""
    return isinstance(value, PIL.Image.Image) and type(value).__module__.startswith("PIL.")


def plan_for_pillow(image: PIL.Image.Image) -> Plan:
    if is_compiling() or is_intercepted():
        raise Unsupported("a trace cannot hold a PIL image")
    image.load()
    if image.mode not in ("RGB", "L") or 0 in image.size:
        raise Unsupported(f"the input is a PIL image of mode {image.mode} and size {image.size}")
    plan = Plan(pixels_of(image))
    plan.follows_strides = True
    return plan


def finish_as_pillow(plan: Plan, model: PIL.Image.Image) -> PIL.Image.Image:
    """Runs the plan, and gives the result the mode and the `info` of `model`."""
    plan.add([Copy(plan.spec.channels > 1)])
    size, pixels = (plan.spec.width, plan.spec.height), plan.run().movedim(0, -1).contiguous()
    image = PIL.Image.frombytes(model.mode, size, pixels.numpy())
    image.info = model.info.copy()
    return image
