"""Fuses the image and video processors of Hugging Face's transformers, which is never imported here.

A processor runs its own code, on lazy tensors. So nothing here depends on what a model or a release does with them.
"""

import contextvars
from types import ModuleType
from typing import Any

import numpy as np
import torch

from .._compat.tracing import can_wait
from ..drivers.lazy.ghosts import ghost
from ..drivers.lazy.nodes import Planned
from ..drivers.lazy.tensor import Inputs, Lazy, computed
from ..engine.constants import Unsupported
from ..engine.stages import Copy
from ..sources.jpeg import decoded
from ..sources.pillow import is_pillow, pixels_or_file
from .copies import Kernel
from .patch import Patch, replaced, wrapping

# The base classes of transformers 4 and 5, by module.
PROCESSORS = {
    "transformers.image_processing_utils": ["BaseImageProcessor"],
    "transformers.image_processing_utils_fast": ["BaseImageProcessorFast"],
    "transformers.image_processing_backends": ["TorchvisionBackend"],
    "transformers.video_processing_utils": ["VideoProcessorMixin", "BaseVideoProcessor"],
}
_inputs: contextvars.ContextVar[Inputs | None] = contextvars.ContextVar("inputs", default=None)


def patches(module: ModuleType) -> list[Patch]:
    wrappers = {
        "preprocess": _on_lazy_tensors,
        "process_image": _taking_image,
        "_process_image": _taking_image,
        "_prepare_input_videos": _taking_videos,
    }
    kinds = [vars(module)[name] for name in PROCESSORS[module.__name__] if name in vars(module)]
    return [
        replaced(kind, name, wrap)
        for kind in kinds
        for name, wrap in wrappers.items()
        if name in vars(kind) and kind.__module__ == module.__name__
    ]


def _runs_only_transformers(processor: Any) -> bool:
    """Anybody else's code is to get real tensors."""
    others = [kind for kind in type(processor).__mro__[:-1] if not kind.__module__.startswith("transformers.")]
    return not any(callable(value) for owner in (processor, *others) for value in vars(owner).values())


def _on_lazy_tensors(stock: Kernel) -> Kernel:
    def preprocess(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if not can_wait():
            return stock(self, *arguments, **keywords)
        token = _inputs.set(inputs := Inputs() if _runs_only_transformers(self) else None)
        try:
            result = stock(self, *arguments, **keywords)
        finally:
            _inputs.reset(token)
        if inputs is None:
            return result
        result = computed(result)
        inputs.finish()
        return result

    return wrapping(stock, preprocess)


def _taking_image(stock: Kernel) -> Kernel:
    def process_image(self: Any, image: Any, *arguments: Any, **keywords: Any) -> Any:
        if can_wait() and (inputs := _inputs.get()) is not None and not arguments:
            if is_pillow(image) and keywords.get("input_data_format") is None:
                if (lazy := _of_pillow(inputs, image)) is not None:
                    image, keywords = lazy, keywords | {"input_data_format": "channels_first", "do_convert_rgb": False}
            else:
                image = _lazy(inputs, image)
        return stock(self, image, *arguments, **keywords)

    return wrapping(stock, process_image)


def _lazy(inputs: Inputs, value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype == np.uint8 and value.flags.c_contiguous and value.flags.writeable:
        return inputs.lazy(torch.from_numpy(value))
    return inputs.lazy(value)


def _of_pillow(inputs: Inputs, image: Any) -> Lazy | None:
    """What pil_to_tensor would give."""
    try:
        if image.mode != "RGB":
            return None
        pixels, file = pixels_or_file(image)
    except Unsupported:
        return None
    _, height, width = pixels.shape
    if file is not None:
        [pixels] = decoded([file], [(0, 0, height, width)])
    interleaved = ghost(pixels.shape, (1, 3 * width, 3), torch.uint8)
    return Lazy.of(Planned(interleaved, inputs.lazy(pixels).node, [Copy(True)]))


def _taking_videos(stock: Kernel) -> Kernel:
    def prepare(self: Any, videos: Any, *arguments: Any, **keywords: Any) -> Any:
        if can_wait() and (inputs := _inputs.get()) is not None and type(videos) is list:
            videos = [_lazy(inputs, video) for video in videos]
        return stock(self, videos, *arguments, **keywords)

    return wrapping(stock, prepare)
