"""What is timed, and on which dtypes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda.check.pipelines import LEVEL, MEAN, PIPELINES, STD

Function = Callable[[torch.Tensor], Any]


class Workload(NamedTuple):
    name: str
    stock: Function  # torchvision's code, which enable() turns into ours
    direct: dict[str, Function]  # our own interfaces to the same work
    level: float  # one uint8 level in the result
    dtype: torch.dtype = torch.uint8
    is_random: bool = False
    peer_levels: float = 1  # how far from torchvision a peer may be and still count
    call: tuple[str, tuple[Any, ...]] | None = None  # of a functional, for peers that have torchvision's names

    @property
    def dtypes(self) -> list[torch.dtype]:
        if self.name in ("jpeg", "to_dtype", "cast and normalize", "solarize", "resize float32"):
            return [self.dtype]
        if self.name.startswith(("RandAugment", "rotate", "affine", "perspective")):
            return [torch.float32, torch.uint8]  # torch's own half-precision warp can crash on the CPU
        if self.name.startswith(("SimCLR", "blur", "sharpness")):
            return [torch.float32, torch.uint8]  # and its half-precision convolution takes minutes
        return [torch.float16, torch.float32] + [torch.uint8] * (self.name != "normalize")


def _operation(label: str, name: str, *arguments: Any, level: float = 1, **options: Any) -> Workload:
    plain = [getattr(argument, "value", argument) for argument in arguments]
    operator, ours = getattr(torch.ops.tvcuda, name), getattr(torch_tvcuda.functional, name)
    direct: dict[str, Function] = {
        "functional": lambda images: ours(images, *arguments),
        "operator": lambda images: operator(images, *plain),
    }
    theirs = getattr(stock, name)
    return Workload(label, lambda images: theirs(images, *arguments), direct, level, call=(name, arguments), **options)


def _perspective(coefficients: list[float]) -> tuple[Function, dict[str, Function]]:
    return lambda images: stock.perspective(images, None, None, coefficients=coefficients), {
        "functional": lambda images: torch_tvcuda.functional.perspective(images, None, None, coefficients=coefficients),
        "operator": lambda images: torch.ops.tvcuda.perspective(images, coefficients),
    }


_CAST = v2.Compose(PIPELINES["eval"].transforms[-2:])

WORKLOADS = [
    *(
        Workload(
            name, pipeline, {"Compose": torch_tvcuda.Compose(pipeline.transforms)}, LEVEL, is_random="eval" not in name
        )
        for name, pipeline in PIPELINES.items()
    ),
    _operation("resize", "resize", [224, 224]),
    _operation("resize bicubic", "resize", [224, 224], InterpolationMode.BICUBIC),
    _operation("resize nearest", "resize", [224, 224], InterpolationMode.NEAREST, peer_levels=0),
    _operation("resize float32", "resize", [224, 224], level=1 / 255, dtype=torch.float32),
    _operation("pad", "pad", [4]),
    _operation("pad reflect", "pad", [4], None, "reflect"),
    _operation("horizontal_flip", "horizontal_flip"),
    _operation("vertical_flip", "vertical_flip"),
    _operation("to_dtype", "to_dtype", torch.float32, True, level=1 / 255),
    _operation("normalize", "normalize", MEAN, STD, level=LEVEL, dtype=torch.float32),
    Workload("cast and normalize", _CAST, {"Compose": torch_tvcuda.Compose(_CAST.transforms)}, LEVEL),
    _operation("hue", "adjust_hue", 0.1, peer_levels=6),
    _operation("saturation", "adjust_saturation", 1.4, peer_levels=2),
    _operation("brightness", "adjust_brightness", 1.2),
    _operation("contrast", "adjust_contrast", 0.7),
    _operation("gamma", "adjust_gamma", 0.8),
    _operation("sharpness", "adjust_sharpness", 2.0),
    _operation("grayscale", "rgb_to_grayscale"),
    _operation("invert", "invert"),
    _operation("posterize", "posterize", 3),
    _operation("permute_channels", "permute_channels", [2, 0, 1]),
    _operation("erase", "erase", 4, 5, 20, 21, torch.ones(3, 1, 1)),
    _operation("resized_crop", "resized_crop", 2, 3, 28, 25, [224, 224]),
    _operation("crop outside", "crop", -8, -8, 300, 300),
    _operation("solarize", "solarize", 128.0),
    _operation("autocontrast", "autocontrast"),
    _operation("equalize", "equalize"),
    _operation("blur 9", "gaussian_blur", [9, 9]),
    _operation("blur 23", "gaussian_blur", [23, 23]),
    _operation("noise", "gaussian_noise"),
    _operation("rotate", "rotate", 17.0, InterpolationMode.BILINEAR),
    _operation("rotate nearest", "rotate", 17.0),
    _operation("affine", "affine", 9.0, [3.0, 1.0], 1.1, [4.0, 0.0], InterpolationMode.BILINEAR, [0.0]),
    Workload("perspective", *_perspective([1.1, 0.1, -3.0, 0.05, 0.9, 2.0, 1e-4, 2e-4]), 1),
    _operation("jpeg", "jpeg", 75),
]
