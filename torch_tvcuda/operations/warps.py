"""Warps. The matrices are torchvision's own, which also move its boxes and keypoints."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._compat.pytorch import without_dispatch_modes
from .._compat.vision import expanded_size, inverse_affine_matrix, perspective_coefficients, v1_expanded_size
from ..engine.constants import Filter, Projection, Unsupported
from ..engine.each import Each
from ..engine.spec import ImageSpec
from ..engine.stages import Copy, Flip, Stage, Transpose, Warp
from .arguments import (
    Fill,
    Interpolation,
    broadcasts,
    check_sides,
    fill_values,
    interpolation_name,
    number,
    numbers,
    plain_tensor,
    v1_needs,
)
from .records import Function, InV1, operation
from .resizes import BILINEAR, saturating
from .values import HALVES

Points = Sequence[Sequence[float]]
WARP_FILTERS = {"nearest": Filter.NEAREST, "bilinear": Filter.BILINEAR, "bicubic": Filter.BICUBIC}


def _in_float32(function: Function, image: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    # The grid would be built in half precision.
    if image.dtype not in HALVES:
        return function(image, *arguments, **keywords)
    return function(image.float(), *arguments, **keywords).to(image.dtype)


def _v1_rotate(
    image: ImageSpec, matrix: list[float], interpolation: str = "nearest", expand: bool = False, fill: Fill = None
) -> list[Stage]:
    v1_needs(image, isinstance(matrix, list) and len(matrix) == 6)
    stage = warp(image, Projection.AFFINE, matrix, interpolation, fill)
    return [_expanded(stage, v1_expanded_size) if expand else stage]


def _v1_affine(image: ImageSpec, matrix: list[float], interpolation: str = "nearest", fill: Fill = None) -> list[Stage]:
    return _v1_rotate(image, matrix, interpolation, False, fill)


@operation(InV1(_in_float32, _v1_affine), _in_float32, moves_labels=True)
def affine(
    image: ImageSpec,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = "nearest",
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> list[Stage]:
    if not isinstance(angle, (int, float)):
        raise TypeError(f"angle must be an int or a float, got {angle!r}")
    if number(scale, "scale") <= 0:
        raise ValueError(f"scale must be positive, got {scale}")
    if isinstance(shear, (list, tuple)):
        shears = _pair([*shear, *shear] if len(shear) == 1 else shear, "shear")
    else:
        shears = [number(shear, "shear"), 0.0]
    matrix = inverse_affine_matrix(_pivot(image, center), angle, _pair(translate, "translate"), float(scale), shears)
    return [warp(image, Projection.AFFINE, matrix, interpolation, fill)]


@operation(InV1(_in_float32, _v1_rotate), _in_float32, moves_labels=True)
def rotate(
    image: ImageSpec,
    angle: float,
    interpolation: Interpolation = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> list[Stage]:
    angle = number(angle, "angle") % 360
    if center is None:
        if angle == 0:
            return [Copy(None)]
        if angle == 180:
            return [Flip(True), Flip(False)]
        if angle in (90, 270) and (expand or image.height == image.width):
            return [Flip(angle == 270), Transpose()]
    matrix = inverse_affine_matrix(_pivot(image, center), -angle, [0.0, 0.0], 1.0, [0.0, 0.0])
    turn = warp(image, Projection.AFFINE, matrix, interpolation, fill)
    return [_expanded(turn, expanded_size) if expand else turn]


def _expanded(turn: Warp, size_for: Callable[..., tuple[int, int]]) -> Warp:
    """`size_for` is torchvision's, which computes with tensors that no mode or autocast may touch."""
    real = contextlib.nullcontext() if torch.compiler.is_dynamo_compiling() else without_dispatch_modes()
    with torch.autocast("cpu", enabled=False), real:
        width, height = size_for(list(turn.matrix[:6]), int(turn.width), int(turn.height))
    check_sides(height, width, "expand")
    return turn._replace(height=height, width=width)


def _v1_perspective(
    image: ImageSpec, perspective_coeffs: list[float], interpolation: str = "bilinear", fill: Fill = None
) -> list[Stage]:
    return perspective(image, None, None, interpolation, fill, perspective_coeffs)


@operation(InV1(_in_float32, _v1_perspective), _in_float32, moves_labels=True)
def perspective(
    image: ImageSpec,
    startpoints: Points | None,
    endpoints: Points | None,
    interpolation: Interpolation = "bilinear",
    fill: Fill = None,
    coefficients: Sequence[float] | None = None,
) -> list[Stage]:
    if startpoints is None or endpoints is None:
        if coefficients is None:
            raise ValueError("perspective needs startpoints and endpoints, or coefficients")
    elif coefficients is not None:
        raise ValueError("perspective takes startpoints and endpoints, or coefficients, but not both")
    elif any(len(points) != 4 or any(len(point) != 2 for point in points) for points in (startpoints, endpoints)):
        raise ValueError(f"startpoints and endpoints must each be four (x, y) pairs, got {startpoints} and {endpoints}")
    else:
        coefficients = perspective_coefficients(startpoints, endpoints)
    matrix = numbers(coefficients, "coefficients")
    if len(matrix) != 8:
        raise ValueError(f"coefficients must have 8 values, got {len(matrix)}")
    return [warp(image, Projection.PERSPECTIVE, matrix, interpolation, fill)]


def _corrected_elastic(
    function: Function, image: Tensor, displacement: Any, interpolation: Any = BILINEAR, fill: Any = None
) -> Tensor:
    return saturating(lambda own: _in_float32(function, own, displacement, interpolation, fill), image, interpolation)


@operation(InV1(_in_float32, name="elastic_transform"), _corrected_elastic, moves_labels=True)
def elastic(
    image: ImageSpec, displacement: torch.Tensor, interpolation: Interpolation = "bilinear", fill: Fill = None
) -> list[Stage]:
    if not isinstance(displacement, torch.Tensor):
        raise TypeError(f"displacement must be a tensor, got {type(displacement).__name__}")
    v1_needs(image, displacement.dtype == torch.float32)
    shape = (1, image.height, image.width, 2)
    if displacement.shape != shape:
        raise ValueError(f"displacement must have shape {shape}, got {tuple(displacement.shape)}")
    # The operator uploads from the host without waiting.
    device = displacement.device if displacement.is_cpu else image.source.device
    displacement = plain_tensor(displacement, "displacement").to(device, torch.float32)
    return [warp(image, Projection.DISPLACEMENT, (), interpolation, fill, displacement)]


def _pair(values: Any, name: str) -> list[float]:
    if not isinstance(values, (list, tuple)):
        raise TypeError(f"{name} must be a sequence, got {values!r}")
    if len(values) != 2:
        raise ValueError(f"{name} must have 2 values, got {len(values)}")
    return [number(value, name) for value in values]


def _pivot(image: ImageSpec, center: Sequence[float] | None) -> list[float]:
    """The point that a warp turns about, counted from the image's centre."""
    if center is None:
        return [0.0, 0.0]
    x, y = _pair(center, "center")
    return [x - image.width / 2, y - image.height / 2]


def warp(
    image: ImageSpec,
    projection: int,
    matrix: Sequence[Each],
    interpolation: Interpolation,
    fill: Fill,
    displacement: torch.Tensor | None = None,
) -> Warp:
    v1_needs(image, image.source.ndim <= 4)
    mode = "nearest" if image.is_mask else interpolation_name(interpolation)
    modes = ("nearest", "bilinear") if displacement is None else tuple(WARP_FILTERS)
    if mode not in modes:
        raise ValueError(f"interpolation must be one of {', '.join(modes)}, got {mode!r}")
    if fill is not None and not isinstance(fill, (int, float, list, tuple)):
        raise ValueError(f"fill must be a number or a sequence of numbers, got {fill!r}")
    fills = fill_values(image, fill)
    if fill is not None and not broadcasts(len(fills), image.channels):
        error = ValueError if displacement is None else RuntimeError
        raise error(f"fill must have 1 or {image.channels} values, got {len(fills)}")
    # torchvision's cast wraps, so that -1 fills a mask with 255. Our kernels saturate, as bicubic needs.
    if image.dtype == torch.uint8 and mode != "bicubic" and not all([0 <= each <= 255 for each in fills]):  # noqa: C419
        if mode != "nearest" or not all([abs(each) < 2**24 for each in fills]):  # noqa: C419
            raise Unsupported(f"fill must be from 0 to 255 for a {mode} warp of uint8, got {fill!r}")
        fills = tuple([float(round(each) % 256) for each in fills])
    row = (*matrix, *[0.0] * (8 - len(matrix)))
    blends_fill = len(fills) > 0 and mode != "nearest"  # which the dialects do in different orders
    kind = WARP_FILTERS[mode] + image.dialect * blends_fill
    return Warp(image.height, image.width, projection, kind, row, displacement, fills)
