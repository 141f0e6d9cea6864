"""The table of Pillow's operations, and the check that the installed Pillow computes as our kernels do."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import PIL.Image
from torch import Tensor

from ..._compat.pillow import IS_SIMD
from ..._compat.pytorch import DisableTorchFunction
from ...engine.constants import Unsupported
from ...engine.each import Each
from ...engine.spec import ImageSpec
from ...engine.stages import Stage
from ...sources.files import file_to_crop
from ...sources.pillow import finish_as_pillow, plan_for_pillow

Lowering = Callable[..., list[Stage]]
NEVER = 1 << 62  # Pillow copies as fast as we do, so such an operation only joins a plan that has begun


class PillowOperation(NamedTuple):
    lower: Lowering
    least_pixels: int  # below which Pillow is done before we have set up
    weigh: Callable[..., int] | None  # how many pixels a call counts for, from the image's and the arguments


# Pillow-SIMD's results for these differ, some too rarely for a sample to show.
REWRITTEN_BY_SIMD = {"resize", "resized_crop", "Image.resize", "Image.filter", "rgb_to_grayscale"}
REWRITTEN_BY_SIMD |= {"adjust_contrast", "adjust_saturation", "adjust_sharpness"}

_QUICK_ON_GREY = ("adjust_hue", "adjust_saturation", "autocontrast", "equalize")

# By the names of v2's functionals, or of the methods of PIL.Image.Image.
PILLOW_OPERATIONS: dict[str, PillowOperation] = {}


def pillow_operation(
    least_pixels: int, name: str | None = None, weigh: Callable[..., int] | None = None
) -> Callable[[Lowering], Lowering]:
    def declare(lower: Lowering) -> Lowering:
        PILLOW_OPERATIONS[name or lower.__name__] = PillowOperation(lower, least_pixels, weigh)
        return lower

    return declare


def why_no_plan(name: str, image: PIL.Image.Image, arguments: Any, keywords: Any) -> str | None:
    """Why an operation should not begin a plan."""
    _, least, weigh = PILLOW_OPERATIONS[name]
    if IS_SIMD and name in REWRITTEN_BY_SIMD:
        return other_arithmetic(name)
    (width, height), mode = image.size, image.mode
    pixels = width * height if mode == "RGB" else width * height // 6 * (mode == "L" and name not in _QUICK_ON_GREY)
    is_worth_it = (pixels if weigh is None else weigh(pixels, *arguments, **keywords)) >= least
    return None if is_worth_it or file_to_crop(image) else "Pillow is as fast on this PIL image"


def other_arithmetic(name: str) -> str:
    return f"Pillow {PIL.__version__} has other arithmetic than ours for {name}"


def needs(holds: Each, reason: str = "Pillow has its own answer for these arguments") -> None:
    if not (holds.all() if isinstance(holds, Tensor) else holds):
        raise Unsupported(reason)


def needs_levels(image: ImageSpec) -> None:
    needs(not image.has_palette, "the input is a PIL image of mode P")


class Probe:
    """Compares a lowering with Pillow on small samples, once. Another release or build may have other arithmetic.

    `stock` is Pillow's own call, and each of `cases` is arguments for both.
    """

    ALL: ClassVar[list["Probe"]] = []

    def __init__(self, what: str, lower: Lowering, stock: Callable[..., Any], *cases: tuple[Any, ...]) -> None:
        self.what, self.lower, self.stock, self.cases = what, lower, stock, cases
        Probe.ALL.append(self)

    @functools.cached_property
    def agrees(self) -> bool:
        if IS_SIMD and self.what in REWRITTEN_BY_SIMD:
            return False
        with DisableTorchFunction():  # or explain() would list these launches
            return all(self.agrees_on(image, case) for image in _samples() for case in self.cases)

    def agrees_on(self, image: PIL.Image.Image, case: tuple[Any, ...]) -> bool:
        plan = plan_for_pillow(image)
        plan.add(self.lower(plan.spec, *case))
        results = finish_as_pillow(plan, image), self.stock(Unrouted.of(image), *case)
        ours, wanted = [(each.mode, each.size, each.info, each.tobytes()) for each in results]
        return ours == wanted

    def check(self) -> None:
        if not self.agrees:
            raise Unsupported(other_arithmetic(self.what))


class Unrouted(PIL.Image.Image):
    """enable() leaves every subclass that is not Pillow's own to Pillow."""

    @classmethod
    def of(cls, image: PIL.Image.Image) -> PIL.Image.Image:
        own = image.copy()
        own.__class__ = cls
        return own


def _samples() -> list[PIL.Image.Image]:
    random = np.random.default_rng(0)
    # A span of 187 levels is one at which Pillow's releases stretch differently.
    shapes = (123, 111, 3), (41, 37)
    images = [PIL.Image.fromarray(random.integers(31, 219, shape, dtype=np.uint8)) for shape in shapes]
    for image in images:
        image.info.update(dpi=(72, 72), icc_profile=b"profile", exif=b"tags")
    return images
