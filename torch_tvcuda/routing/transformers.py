"""Fuses the image and video processors of Hugging Face's transformers, which is never imported here.

Only methods whose source we know are replaced or relied on. Any other processor, and any release that changes one
of them, runs as it is, on routed functionals.
"""

import functools
import inspect
from types import ModuleType
from typing import Any

import PIL.Image
import torch
from torchvision.transforms.v2.functional import pil_to_tensor

from .._compat.processors import PREPROCESS, knows, rescaled_mean_and_std
from .._compat.tracing import is_compiling
from ..drivers.pending import Pending
from ..drivers.sample import Sample
from ..drivers.stacking import stacked
from ..engine import families
from ..engine.constants import Opcode
from ..engine.spec import ImageSpec
from ..engine.stages import Stage, Step
from ..operations import values
from ..operations.records import ARGUMENT_ERRORS, Operation
from .copies import Kernel
from .patch import Patch, replaced

# Each module, its processor, and the key of that one's result.
PROCESSORS = {
    "transformers.image_processing_backends": ("TorchvisionBackend", "pixel_values"),
    "transformers.models.convnext.image_processing_convnext": ("ConvNextImageProcessor", "pixel_values"),
    "transformers.video_processing_utils": ("BaseVideoProcessor", "pixel_values_videos"),
}


def patches(module: ModuleType) -> list[Patch]:
    name, key = PROCESSORS[module.__name__]
    processor = getattr(module, name, None)
    wrappers: dict[str, Any] = {
        PREPROCESS: functools.partial(_fused, module, key),
        "rescale_and_normalize": _rescaling,
        "process_image": _planar,
    }
    return [
        replaced(processor, method, wrap)
        for method, wrap in wrappers.items()
        if method in getattr(processor, "__dict__", ()) and knows(processor, method)
    ]


def _fused(module: ModuleType, key: str, stock: Kernel) -> Kernel:
    signature = inspect.signature(stock)
    _, images_name, *_ = signature.parameters
    takes_crop_pct = "crop_pct" in signature.parameters

    @functools.wraps(stock)
    def preprocess(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or not knows(self, "resize", "center_crop", "rescale_and_normalize"):
            return stock(self, *args, **kwargs)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        images = given[images_name]
        if not isinstance(images, list) or {type(image) for image in images} != {torch.Tensor}:
            return stock(self, *args, **kwargs)

        samples = [Sample((image[None],), ARGUMENT_ERRORS) for image in images]
        scaling = [given[name] for name in ("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std")]
        for sample in samples:
            image = Pending.of(sample)
            if given["do_resize"]:
                image.settle(
                    self.resize(image, given["size"], given["resample"], *[given.get("crop_pct")] * takes_crop_pct)
                )
            if given["do_center_crop"]:
                image.settle(self.center_crop(image, given["crop_size"]))
            image.settle(self.rescale_and_normalize(image, *scaling))

        results: Any = stacked(samples)
        if given.get("do_pad") and not takes_crop_pct:
            results = self.pad(list(results), pad_size=given["pad_size"], disable_grouping=given["disable_grouping"])
        return module.BatchFeature(
            {key: results if given["return_tensors"] == "pt" else list(results)}, given["return_tensors"]
        )

    return preprocess


def _rescaling(stock: Kernel) -> Kernel:
    """Nearly every processor calls rescale_and_normalize, which would make three passes."""

    @functools.wraps(stock)
    def rescale_and_normalize(
        self: Any, images: Any, do_rescale: Any, rescale_factor: Any, do_normalize: Any, image_mean: Any, image_std: Any
    ) -> Any:
        def as_it_is(images: Any) -> Any:
            return stock(self, images, do_rescale, rescale_factor, do_normalize, image_mean, image_std)

        def lower(image: ImageSpec) -> list[Stage]:
            if do_normalize:
                mean, std = rescaled_mean_and_std(self, image_mean, image_std, do_rescale, rescale_factor)
                floats = image.sized(1, 1)
                floats.dtype = torch.float32
                return [*values.to_dtype(image, torch.float32), *values.normalize(floats, mean, std)]
            dtype = image.dtype if image.dtype.is_floating_point else torch.get_default_dtype()
            return [Step(Opcode.MULTIPLY, dtype, (rescale_factor,))] if do_rescale else []

        is_plain = do_normalize or (isinstance(rescale_factor, float) and torch.get_default_dtype() == torch.float32)
        if (
            is_compiling()
            or type(images) not in (torch.Tensor, Pending)
            or not (is_plain and knows(self, "rescale", "normalize"))
        ):
            return as_it_is(images.sample.value() if type(images) is Pending else images)
        sample = images.sample if type(images) is Pending else Sample((images,), ARGUMENT_ERRORS)
        sample.record(0, Operation("rescale_and_normalize", lower), as_it_is, (), {})
        return images if type(images) is Pending else sample.value()

    return rescale_and_normalize


def _planar(stock: Kernel) -> Kernel:
    """process_image makes each image contiguous, which for decoded RGB takes torch longer than all our work."""

    @functools.wraps(stock)
    def process_image(self: Any, image: Any, *args: Any, **kwargs: Any) -> Any:
        if args or is_compiling():
            return stock(self, image, *args, **kwargs)
        if isinstance(image, PIL.Image.Image) and image.mode == "RGB":
            planar = families.pixel(pil_to_tensor(image), None, 3, torch.uint8, False)
            return stock(self, planar, **{**kwargs, "input_data_format": "channels_first", "do_convert_rgb": False})
        if (
            type(image) is torch.Tensor
            and image.is_cpu
            and image.dtype == torch.uint8
            and image.shape[:-2] == (3,)
            and image.stride(0) == 1
        ):
            image = families.pixel(image, None, 3, torch.uint8, False)
        return stock(self, image, **kwargs)

    return process_image
