"""The table of Pillow's operations, and the check that the installed Pillow computes as our kernels do."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import PIL.Image
from torch import Tensor

from ..._compat.pytorch import DisableTorchFunction
from ...engine.constants import Unsupported
from ...engine.each import Each
from ...engine.spec import ImageSpec
from ...engine.stages import Stage
from ...sources.pillow import finish_as_pillow, plan_for_pillow

Lowering = Callable[..., list[Stage]]
NEVER = 1 << 62  # Pillow copies as fast as we do, so such an operation only joins a plan that has begun


class PillowOperation(NamedTuple):
    lower: Lowering
    least_pixels: int  # below which Pillow is done before we have set up
    weigh: Callable[..., int] | None  # how many pixels a call counts for, from the image's and the arguments


# By the names of v2's functionals, or of the methods of PIL.Image.Image.
PILLOW_OPERATIONS: dict[str, PillowOperation] = {}


def pillow_operation(
    least_pixels: int, name: str | None = None, weigh: Callable[..., int] | None = None
) -> Callable[[Lowering], Lowering]:
    def declare(lower: Lowering) -> Lowering:
        PILLOW_OPERATIONS[name or lower.__name__] = PillowOperation(lower, least_pixels, weigh)
        return lower

    return declare


def is_worth_a_plan(name: str, image: PIL.Image.Image, arguments: Any, keywords: Any) -> bool:
    _, least, weigh = PILLOW_OPERATIONS[name]
    width, height = image.size
    pixels = width * height if image.mode == "RGB" else width * height // 4 * (image.mode == "L")
    return (pixels if weigh is None else weigh(pixels, *arguments, **keywords)) >= least


def needs(holds: Each, reason: str = "Pillow has its own answer for these arguments") -> None:
    if not (holds.all() if isinstance(holds, Tensor) else holds):
        raise Unsupported(reason)


def needs_levels(image: ImageSpec) -> None:
    needs(not image.has_palette, "the input is a PIL image of mode P")


class Probe:
    """Compares a lowering with Pillow on small samples, once. Pillow-SIMD has other arithmetic, as other builds may.

    `stock` is Pillow's own call, and each of `cases` is arguments for both.
    """

    ALL: ClassVar[list["Probe"]] = []

    def __init__(self, what: str, lower: Lowering, stock: Callable[..., Any], *cases: tuple[Any, ...]) -> None:
        self.what, self.lower, self.stock, self.cases = what, lower, stock, cases
        Probe.ALL.append(self)

    @functools.cached_property
    def agrees(self) -> bool:
        with DisableTorchFunction():  # or explain() would list these launches
            return all(self._agrees_on(image, case) for image in _samples() for case in self.cases)

    def _agrees_on(self, image: PIL.Image.Image, case: tuple[Any, ...]) -> bool:
        plan = plan_for_pillow(image)
        plan.add(self.lower(plan.spec, *case))
        results = finish_as_pillow(plan, image), self.stock(Unrouted.of(image), *case)
        ours, wanted = [(each.mode, each.size, each.info, each.tobytes()) for each in results]
        return ours == wanted

    def check(self) -> None:
        if not self.agrees:
            raise Unsupported(f"Pillow {PIL.__version__} has other arithmetic than ours for {self.what}")


class Unrouted(PIL.Image.Image):
    """enable() leaves every subclass that is not Pillow's own to Pillow."""

    @classmethod
    def of(cls, image: PIL.Image.Image) -> PIL.Image.Image:
        own = image.copy()
        own.__class__ = cls
        return own


def _samples() -> list[PIL.Image.Image]:
    # A span of 187 levels is one at which Pillow's releases stretch differently.
    levels = (np.arange(41 * 37 * 3, dtype=np.int64) ** 2 // 7 % 251 % 188 + 31).astype(np.uint8).reshape(41, 37, 3)
    images = [PIL.Image.fromarray(levels), PIL.Image.fromarray(levels[..., 0].copy())]
    for image in images:
        image.info.update(dpi=(72, 72), icc_profile=b"profile", exif=b"tags")
    return images
