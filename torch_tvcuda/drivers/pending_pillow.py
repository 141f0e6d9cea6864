"""Runs other libraries' transforms on a PIL image that has not been computed, by giving their code other globals."""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import PIL.Image
from PIL import ImageEnhance, ImageOps
from torchvision.transforms import functional as v1_functional

from ..engine.constants import Dialect
from ..operations.pillow.colour import ENHANCERS, IMAGE_OPS
from ..operations.pillow.records import PILLOW_OPERATIONS
from .sample import Sample

Function = Callable[..., Any]


class PendingImage:
    """Stands for a sample's one PIL image as it is by now, so it suits only code that never looks at an earlier state.

    A call that we have is recorded, and returns it. Any other use gets the finished image.
    """

    __class__ = PIL.Image.Image  # type: ignore[assignment]  # for isinstance

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def __getattr__(self, name: str) -> Any:
        if name in ("size", "width", "height", "mode", "getbands"):
            return getattr(self.sample.placeholder(0), name)
        if (own := f"Image.{name}") in PILLOW_OPERATIONS:
            return functools.partial(self.record, own, lambda image, *a, **k: getattr(image, name)(*a, **k))
        return getattr(self.sample.value(), name)

    def record(self, name: str, otherwise: Function, /, *arguments: Any, **keywords: Any) -> "PendingImage":
        self.sample.record_on_pillow(0, name, Dialect.V1, otherwise, arguments, keywords)
        return self

    def settle(self, result: Any) -> None:
        """Takes what the other library's code returned."""
        if result is not self:
            self.sample.replace(result)


class _Recording:
    """Stands for a module. `names` gives the operation for each of its functions that we have."""

    def __init__(self, module: ModuleType, names: dict[str, str], recorder: Any) -> None:
        self._module = module
        vars(self).update({name: recorder(module, name, own) for name, own in names.items() if hasattr(module, name)})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _recorded_function(module: ModuleType, name: str, own: str) -> Function:
    original = getattr(module, name)

    def call(image: Any, /, *arguments: Any, **keywords: Any) -> Any:
        function = getattr(module, name)
        if type(image) is not PendingImage:
            return function(image, *arguments, **keywords)
        if getattr(function, "fused_from", function) is not original:  # somebody has replaced it
            return function(image.sample.value(), *arguments, **keywords)
        return image.record(own, original, *arguments, **keywords)

    return call


class _PendingEnhancer:
    def __init__(self, kind: type, own: str, image: PendingImage) -> None:
        self.enhance = functools.partial(image.record, own, lambda finished, factor: kind(finished).enhance(factor))


def _recorded_enhancer(module: ModuleType, name: str, own: str) -> Function:
    def make(image: Any) -> Any:
        kind = getattr(module, name)
        return _PendingEnhancer(kind, own, image) if type(image) is PendingImage else kind(image)

    return make


_V1_NAMES = {name: name for name in PILLOW_OPERATIONS if not name.endswith("to_tensor")}
_V1_NAMES |= {"hflip": "horizontal_flip", "vflip": "vertical_flip"}
_STAND_INS: dict[Any, _Recording] = {
    v1_functional: _Recording(v1_functional, _V1_NAMES, _recorded_function),
    ImageOps: _Recording(ImageOps, {name: name for name in IMAGE_OPS}, _recorded_function),
    ImageEnhance: _Recording(ImageEnhance, ENHANCERS, _recorded_enhancer),
}


class _Globals(dict[str, Any]):
    """A module's globals as they are now, but with our stand-ins, in its own functions too."""

    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__(__builtins__=real["__builtins__"], __name__=real["__name__"])
        self.real = real

    def __missing__(self, name: str) -> Any:
        value = self.real[name]
        if type(value) is FunctionType and value.__globals__ is self.real:
            return recording(value)
        return _STAND_INS.get(value, value) if type(value) is ModuleType else value


@functools.cache
def recording(function: FunctionType) -> Function:
    """The same code, whose calls of torchvision and Pillow on a PendingImage are recorded."""
    names = _Globals(function.__globals__)
    own = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    own.__kwdefaults__ = function.__kwdefaults__
    return own


def run_recording(function: Any, transform: Any, sample: Sample) -> None:
    pending = PendingImage(sample)
    pending.settle(recording(function)(transform, pending))
