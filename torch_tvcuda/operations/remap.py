"""remap: the warp family, with positions from a map."""

import torch
from torch import Tensor

from ..engine.constants import DTYPES
from ..engine.plan import Plan
from ..engine.spec import ImageSpec
from ..engine.stages import Remap, Stage
from ..sources.wide import moved_as_bytes
from .arguments import check_sides, interpolation_name, one_of, plain_tensor
from .geometry import BORDERS
from .own_arguments import Values, border_values, check_dtype, check_images
from .records import own_operation
from .warps import WARP_FILTERS


def lower(
    image: ImageSpec,
    map: Tensor,
    interpolation: str = "bilinear",
    border: str = "constant",
    value: Values = None,
    coordinates: str = "absolute",
    align_corners: bool = False,
) -> list[Stage]:
    if plain_tensor(map, "map").dtype != torch.float32:
        raise TypeError(f"map must be float32, got {map.dtype}")
    count = image.source.shape[0] if image.source.ndim > 3 else 1
    maps = map[None] if map.ndim == 3 else map
    if (
        maps.ndim != 4
        or maps.shape[3] != 2
        or not (maps.shape[0] == 1 or maps.shape[0] == count)
        or 0 in maps.shape[1:]
    ):
        raise ValueError(f"map must have shape (H, W, 2) or ({count}, H, W, 2), got {tuple(map.shape)}")
    if not map.is_cpu and map.device != image.source.device:
        raise ValueError(f"map must be on the CPU or on {image.source.device}, got {map.device}")
    height, width = maps.shape[1:3]
    check_sides(height, width, "map")
    axis = one_of("coordinates", coordinates, {"absolute": _absolute, "normalized": _normalized, "relative": _relative})
    axes = (*axis(image.width, width, align_corners), *axis(image.height, height, align_corners), 0.0, 0.0)
    kind = one_of("interpolation", "nearest" if image.is_mask else interpolation_name(interpolation), WARP_FILTERS)
    fill = tuple(border_values(value, image.channels, image.dtype))
    return [Remap(maps, axes, kind, one_of("border", border, BORDERS), fill)]


# A source position is the map's value and the output's index, each with its factor, and a shift.
def _absolute(source: int, output: int, aligned: bool) -> tuple[float, float, float]:
    return 1.0, 0.0, 0.0


def _normalized(source: int, output: int, aligned: bool) -> tuple[float, float, float]:
    return (source - 1 if aligned else source) / 2, 0.0, (source - 1) / 2


def _relative(source: int, output: int, aligned: bool) -> tuple[float, float, float]:
    return source - 1.0, source / output, 0.0 if aligned else (source / output - 1) / 2


@own_operation
def remap(
    images: Tensor,
    map: Tensor,
    interpolation: str = "bilinear",
    border: str = "constant",
    value: Values = None,
    coordinates: str = "absolute",
    align_corners: bool = False,
) -> Tensor:
    check_images(images)
    dtype = images.dtype

    def stages(image: ImageSpec, value: Values = value) -> list[Stage]:
        return lower(image, map, interpolation, border, value, coordinates, align_corners)

    def run(images: Tensor, value: Values) -> Tensor:
        plan = Plan(images)
        plan.add(stages(plan.spec, value))
        return plan.run()

    if dtype in DTYPES:
        return run(images, value)
    values = border_values(value, images.shape[-3], dtype)
    if dtype == torch.int8:  # as levels, 128 higher
        return run(images.view(torch.uint8) ^ 128, [each + 128 for each in values]).bitwise_xor_(128).view(dtype)
    if dtype.is_floating_point or dtype.is_complex or interpolation_name(interpolation) != "nearest" or len(values) > 1:
        check_dtype(images)
    return moved_as_bytes(images, stages)
