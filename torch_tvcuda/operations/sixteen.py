"""What an operation adds to its stages for uint16 and int16 images, so that it rounds as torchvision does."""

import torch

from ..engine.constants import NEAREST_FILTERS, Dialect, Filter, Opcode, Unsupported
from ..engine.spec import ImageSpec
from ..engine.stages import Blur, Pad, Resize, Stage, Step, Warp, WholeNumbers

_OPERATIONS = {"crop", "center_crop", "pad", "horizontal_flip", "vertical_flip", "resize", "resized_crop", "to_dtype"}
_OPERATIONS |= {"affine", "rotate", "perspective", "gaussian_blur"}
_BILINEAR = (Filter.BILINEAR, Filter.ANTIALIASED_BILINEAR, Filter.BILINEAR_AT_ONCE)
_WITHOUT_FRACTION = 1.5 * 2**23  # a float32 this large holds only whole numbers, so adding it rounds


def _steps(*pairs: tuple[int, tuple[float, ...]]) -> list[Stage]:
    return [Step(opcode, torch.float32, operands) for opcode, operands in pairs]


_ROUNDED = _steps((Opcode.SUBTRACT, (-_WITHOUT_FRACTION,)), (Opcode.SUBTRACT, (_WITHOUT_FRACTION,)))
_TRUNCATED = _steps((Opcode.MULTIPLY, (2.0**-16,)), (Opcode.POSTERIZE, (2.0**16,)), (Opcode.MULTIPLY, (2.0**16,)))


def check_covered(name: str, image: ImageSpec) -> None:
    if name not in _OPERATIONS or image.dialect != Dialect.V2:
        raise Unsupported(f"images must be uint8, float16, bfloat16 or float32, got {image.dtype}")


def with_rounding(stages: list[Stage], dtype: torch.dtype) -> list[Stage]:
    limits, rounding = torch.iinfo(dtype), []
    for stage in stages:
        fill = stage.fill if isinstance(stage, (Pad, Warp)) else ()
        if not all(limits.min <= value <= limits.max and float(value).is_integer() for value in fill):
            raise Unsupported(f"fill must be a value of {dtype}, got {fill}")
        if isinstance(stage, Resize) and stage.filter in _BILINEAR:
            rounding = _TRUNCATED if dtype == torch.uint16 else _ROUNDED
        elif isinstance(stage, (Resize, Warp, Blur)) and getattr(stage, "filter", None) not in NEAREST_FILTERS:
            rounding = _steps((Opcode.CLAMP, (float(limits.min), float(limits.max)))) + _ROUNDED
    return [*stages, *rounding, WholeNumbers(dtype)] if rounding else stages
