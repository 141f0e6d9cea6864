"""Lowerings of torchvision's v1 tensor kernels: v2's, where they agree. Whatever v1 refuses is Unsupported here."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torchvision.transforms._functional_tensor import _compute_affine_output_size

from ..stages import (
    Border,
    Copy,
    Filter,
    ImageSpec,
    Operation,
    Pad,
    Projection,
    Sharpen,
    Stage,
    Step,
    Strides,
    Unsupported,
    Warp,
)
from . import Lowering, colour, effects, geometry, values, warps
from .arguments import Fill, check_grey_or_rgb, numbers

_DIFFERENT = (Operation.GREY, Operation.SATURATION, Operation.CONTRAST, Operation.HUE)


def _require(holds: bool) -> None:
    if not holds:
        raise Unsupported("v1 has its own answer for these arguments")


def _require_one_batch_dimension(image: ImageSpec) -> None:
    _require(image.source.ndim <= 4)


def resize(
    image: ImageSpec, size: Sequence[int], interpolation: str = "bilinear", antialias: bool | None = True
) -> list[Stage]:
    _require_one_batch_dimension(image)
    _require(len(size) == 2 and interpolation in ("nearest", "nearest-exact", "bilinear", "bicubic"))
    return geometry.resized(image, image.height, image.width, image.gapless, size, interpolation, None, antialias, True)


def crop(image: ImageSpec, top: int, left: int, height: int, width: int) -> list[Stage]:
    return [geometry.cropped(image, top, left, height, width, image.channels_last)]


def convert_image_dtype(image: ImageSpec, dtype: torch.dtype = torch.float32) -> list[Stage]:
    stages = values.to_dtype(image, dtype, True)
    # On CUDA torch divides by a constant through its reciprocal, as v2 does everywhere.
    return (
        [Step(Operation.DIVIDE, dtype, (255.0,))]
        if stages and image.dtype == torch.uint8 and image.source.is_cpu
        else stages
    )


def normalize(image: ImageSpec, mean: Any, std: Any, inplace: bool = False) -> list[Stage]:
    _require(len(numbers(mean, "mean")) <= image.channels)
    return values.normalize(image, mean, std, inplace)


def pad(image: ImageSpec, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> list[Stage]:
    _require(isinstance(padding, (int, list, tuple)) and (fill is None or isinstance(fill, (int, float))))
    _require(padding_mode == "constant" or image.source.ndim <= 4)
    return [
        stage._replace(interleaved=image.channels_last)
        if isinstance(stage, Pad) and stage.border != Border.SYMMETRIC
        else stage
        for stage in geometry.pad(image, padding, fill, padding_mode)
    ]


def adjust_gamma(image: ImageSpec, gamma: float, gain: float = 1) -> list[Stage]:
    check_grey_or_rgb(image)
    clamps = [] if image.dtype == torch.uint8 else [Step(Operation.CLAMP, image.dtype, (0.0, 1.0))]
    return [*colour.adjust_gamma(image, gamma, gain), *clamps]


def adjust_sharpness(image: ImageSpec, sharpness_factor: float) -> list[Stage]:
    _require_one_batch_dimension(image)
    stages = effects.adjust_sharpness(image, sharpness_factor)
    return [Sharpen(1 - sharpness_factor, float(sharpness_factor)), Strides()] if stages else []


def posterize(image: ImageSpec, bits: int) -> list[Stage]:
    _require(image.dtype == torch.uint8)
    check_grey_or_rgb(image)
    return colour.posterize(image, bits) or [Copy(None)]


def equalize(image: ImageSpec) -> list[Stage]:
    _require(image.dtype == torch.uint8 and image.source.ndim <= 4)
    check_grey_or_rgb(image)
    return colour.equalize(image)


def gaussian_blur(image: ImageSpec, kernel_size: Sequence[int], sigma: Sequence[float]) -> list[Stage]:
    _require_one_batch_dimension(image)
    return [effects.gaussian_blur(image, kernel_size, sigma)[0], Copy(image.channels_last)]


def affine(image: ImageSpec, matrix: list[float], interpolation: str = "nearest", fill: Fill = None) -> list[Stage]:
    return rotate(image, matrix, interpolation, False, fill)


def rotate(
    image: ImageSpec, matrix: list[float], interpolation: str = "nearest", expand: bool = False, fill: Fill = None
) -> list[Stage]:
    _require(image.source.ndim <= 4 and isinstance(matrix, list) and len(matrix) == 6)
    stage = warps.warp(image, Projection.AFFINE, matrix, interpolation, fill)
    return _filling([warps.expanded(stage, _compute_affine_output_size) if expand else stage])


def perspective(
    image: ImageSpec, perspective_coeffs: list[float], interpolation: str = "bilinear", fill: Fill = None
) -> list[Stage]:
    _require_one_batch_dimension(image)
    return _filling(warps.perspective(image, None, None, interpolation, fill, perspective_coeffs))


def elastic_transform(
    image: ImageSpec, displacement: torch.Tensor, interpolation: str = "bilinear", fill: Fill = None
) -> list[Stage]:
    _require(image.source.ndim <= 4 and displacement.dtype == torch.float32)
    return _filling(warps.elastic(image, displacement, interpolation, fill))


def _filling(stages: list[Stage]) -> list[Stage]:
    [warp] = stages
    assert isinstance(warp, Warp)
    return [
        warp._replace(filter=warp.filter + Operation.AS_V1) if warp.fill and warp.filter != Filter.NEAREST else warp
    ]


def adjust_hue(image: ImageSpec, hue_factor: float) -> list[Stage]:
    stages = colour.adjust_hue(image, hue_factor)
    return stages and [stages[0], Copy(True), Strides(short_batch=True)]


def autocontrast(image: ImageSpec) -> list[Stage]:
    return [
        stage._replace(operation=stage.operation + Operation.AS_V1) if isinstance(stage, Step) else stage
        for stage in colour.autocontrast(image)
    ]


def invert(image: ImageSpec) -> list[Stage]:
    return colour.invert(image)[:1]


def rgb_to_grayscale(image: ImageSpec, num_output_channels: int = 1) -> list[Stage]:
    _require(num_output_channels in (1, 3))
    return colour.rgb_to_grayscale(image, min(num_output_channels, image.channels))


def _colour(lowering: Callable[..., list[Stage]]) -> Lowering:
    keeps_strides = lowering in (adjust_hue, rgb_to_grayscale, invert, colour.solarize)

    def lower(image: ImageSpec, *arguments: Any, **keywords: Any) -> list[Stage]:
        check_grey_or_rgb(image)
        stages = [
            stage._replace(operation=stage.operation + Operation.AS_V1)
            if isinstance(stage, Step) and stage.operation in _DIFFERENT
            else stage
            for stage in lowering(image, *arguments, **keywords)
        ]
        return stages if keeps_strides or not image.short_batch else [*stages, Strides()]

    return lower


V1_LOWERINGS: dict[str, Lowering] = {
    **{
        lowering.__name__: _colour(lowering)
        for lowering in (
            colour.adjust_brightness,
            colour.adjust_contrast,
            adjust_hue,
            colour.adjust_saturation,
            autocontrast,
            invert,
            rgb_to_grayscale,
            colour.solarize,
        )
    },
    **{
        lowering.__name__: lowering
        for lowering in (
            adjust_gamma,
            adjust_sharpness,
            affine,
            convert_image_dtype,
            effects.erase,
            elastic_transform,
            equalize,
            gaussian_blur,
            crop,
            normalize,
            pad,
            perspective,
            posterize,
            resize,
            rotate,
        )
    },
    "hflip": geometry.horizontal_flip,
    "vflip": geometry.vertical_flip,
}
