"""Puts our operations behind Pillow's own calls, where they are faster."""

import functools
import operator
from typing import Any

import PIL.Image
from PIL import ImageEnhance, ImageOps

from .._compat.pillow import SHARES_MEMORY, lies_in_one_block, same_pixels
from .._compat.vision import kernels_of, pillow_kernels
from ..operations.pillow.arguments import NEAREST, are_numbers
from ..operations.pillow.colour import ENHANCERS, IMAGE_OPS
from ..operations.pillow.records import NEVER, PILLOW_OPERATIONS, why_no_plan
from ..operations.records import ARGUMENT_ERRORS
from ..sources.pillow import finish_as_pillow, is_pillow, plan_for_pillow
from .copies import Kernel
from .patch import Patch, replaced, wrapping

_WORTH_A_COPY = ("Image.resize", "Image.filter", "adjust_hue", "adjust_sharpness")  # of an image in several blocks
_MOST_PIXELS = {"autocontrast": 120_000, "equalize": 30_000}  # what we gain on these is Pillow's loops in Python


def patches() -> list[Patch]:
    if not SHARES_MEMORY:  # copying the pixels out would take what we gain
        return []
    found = [
        *[replaced(PIL.Image.Image, name, _routing(f"Image.{name}")) for name in ("transform", "filter")],
        replaced(PIL.Image.Image, "resize", _routed_resize),
        *[replaced(ImageOps, name, _routing(name)) for name in IMAGE_OPS],
        *[replaced(getattr(ImageEnhance, name), "__init__", _deferring(name)) for name in ENHANCERS],
        replaced(ImageEnhance.Color.__base__, "enhance", _routed_enhance),
        hue := replaced(pillow_kernels, "adjust_hue", _routing("adjust_hue")),
    ]
    kernels = kernels_of("adjust_hue")
    return [*found, Patch(operator.setitem, kernels, PIL.Image.Image, kernels[PIL.Image.Image], hue.ours)]


def _result(name: str, image: Any, arguments: Any, keywords: Any) -> PIL.Image.Image | None:
    """None leaves the call to Pillow."""
    try:
        if not is_pillow(image) or why_no_plan(name, image, arguments, keywords):
            return None
        if name not in _WORTH_A_COPY and not lies_in_one_block(image):
            return None
        plan = plan_for_pillow(image)
        stages = PILLOW_OPERATIONS[name].lower(plan.spec, *arguments, **keywords)
    except ARGUMENT_ERRORS:
        return None
    plan.add(stages)
    return finish_as_pillow(plan, image) if stages else None


def _routing(name: str) -> Kernel:
    least, most = PILLOW_OPERATIONS[name].least_pixels, _MOST_PIXELS.get(name, NEVER)

    def route(stock: Kernel) -> Kernel:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if arguments and isinstance(image := arguments[0], PIL.Image.Image):
                width, height = image.size  # a thumbnail's call is so short that every check shows
                if least <= width * height <= most and (result := _result(name, image, arguments[1:], keywords)):
                    return result
            return stock(*arguments, **keywords)

        return wrapping(stock, call)

    return route


def _routed_resize(stock: Kernel) -> Kernel:
    least = PILLOW_OPERATIONS["Image.resize"].least_pixels

    def resize(self: Any, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None) -> Any:
        if resample == NEAREST or (type(size) is tuple and max(*size, *self.size) ** 2 * 2 < least):
            return stock(self, size, resample, box, reducing_gap)
        is_plain = reducing_gap is None or _is_idle(reducing_gap, self.size, size)
        result = _result("Image.resize", self, (size, resample, box), {}) if is_plain else None
        return stock(self, size, resample, box, reducing_gap) if result is None else result

    return wrapping(stock, resize)


def _is_idle(gap: Any, old: tuple[int, int], new: Any) -> bool:
    """If not, Pillow first averages whole blocks, which takes most of its time."""
    if type(new) is not tuple or len(new) != 2 or not are_numbers(gap, *new) or gap < 1:
        return False
    return all(before < 2 * gap * after - 1 for before, after in zip(old, new))


class _Degenerate:
    """Stands for the image that an enhancer blends with, which is made only if somebody uses it."""

    __class__ = PIL.Image.Image  # type: ignore[assignment]  # for isinstance

    def __init__(self, name: str, make: Kernel, enhancer: Any) -> None:
        self.name, self.make, self.enhancer, self.source = name, make, enhancer, enhancer.image.copy()

    def made(self) -> PIL.Image.Image:
        if type(self.enhancer.degenerate) is _Degenerate:
            image = self.enhancer.image
            self.make(self.enhancer, self.source)
            self.enhancer.image, self.source = image, self.enhancer.degenerate
        return self.source

    def __getattr__(self, name: str) -> Any:
        return getattr(self.made(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.made().__reduce_ex__(protocol)

    def is_still_of(self, image: Any) -> bool:
        """The program may have drawn on the image since it made the enhancer."""
        source = self.source
        if not is_pillow(image) or (image.mode, image.size, image.info) != (source.mode, source.size, source.info):
            return False
        return lies_in_one_block(image) and lies_in_one_block(source) and same_pixels(image, source)


def _deferring(kind: str) -> Kernel:
    name, exact_kind = ENHANCERS[kind], getattr(ImageEnhance, kind)

    def route(stock: Kernel) -> Kernel:
        def make(self: Any, image: Any) -> None:
            is_ours = type(self) is exact_kind and is_pillow(image)
            if not (
                is_ours
                and image.mode in ("RGB", "L")
                and not why_no_plan(name, image, (), {})
                and lies_in_one_block(image)
            ):
                return stock(self, image)
            vars(self).update(vars(_tiny_enhancer(exact_kind, stock)), image=image)
            self.degenerate = _Degenerate(name, stock, self)

        return wrapping(stock, make)

    return route


@functools.cache
def _tiny_enhancer(kind: Any, make: Kernel) -> Any:
    """It has the other attributes that Pillow would set."""
    make(enhancer := object.__new__(kind), PIL.Image.new("L", (1, 1)))
    return enhancer


def _routed_enhance(stock: Kernel) -> Kernel:
    def enhance(self: Any, factor: Any) -> Any:
        waiting = getattr(self, "degenerate", None)
        if type(waiting) is not _Degenerate or not waiting.is_still_of(self.image):
            return stock(self, factor)
        return _result(waiting.name, self.image, (factor,), {}) or stock(self, factor)

    return wrapping(stock, enhance)
