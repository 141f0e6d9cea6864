"""v2 transforms for the operations that torchvision lacks. They work in any pipeline, and fuse in ours."""

from collections.abc import Sequence
from typing import Any

import PIL.Image
from torch import Tensor
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, Video

from . import functional
from .interchange import imported
from .lowering.arguments import Interpolation, numbers

__all__ = ["CopyMakeBorder", "Remap", "Standardize", "Threshold"]

Values = float | Sequence[float]
_PIXELS = (v2._utils.is_pure_tensor, Image, Video, PIL.Image.Image)


class CopyMakeBorder(v2.Transform):
    """functional.copy_make_border. Masks take `mask_value`. Boxes and keypoints move, and are not repeated."""

    def __init__(
        self,
        top: int,
        bottom: int,
        left: int,
        right: int,
        border: str = "constant",
        value: Values = 0,
        mask_value: int = 0,
    ) -> None:
        super().__init__()
        self.top, self.bottom, self.left, self.right = top, bottom, left, right
        self.border, self.value, self.mask_value = border, value, mask_value

    def arguments(self, kind: type) -> tuple[Any, ...]:
        return (
            self.top,
            self.bottom,
            self.left,
            self.right,
            self.border,
            self.mask_value if kind is Mask else self.value,
        )

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if isinstance(inpt, (BoundingBoxes, KeyPoints)):
            return v2.functional.pad(inpt, [self.left, self.top, self.right, self.bottom])
        return functional.copy_make_border(inpt, *self.arguments(type(inpt)))


class Remap(v2.Transform):
    """functional.remap, with one map. Masks take the nearest label, and `mask_value` outside."""

    def __init__(
        self,
        map: Tensor,
        interpolation: Interpolation = "bilinear",
        border: str = "constant",
        value: Values = 0,
        coordinates: str = "absolute",
        align_corners: bool = False,
        mask_value: int = 0,
    ) -> None:
        super().__init__()
        self.register_buffer("map", imported(map), persistent=False)
        self.interpolation, self.border, self.value, self.mask_value = interpolation, border, value, mask_value
        self.coordinates, self.align_corners = coordinates, align_corners

    def arguments(self, kind: type) -> tuple[Any, ...]:
        value = self.mask_value if kind is Mask else self.value
        return self.map, self.interpolation, self.border, value, self.coordinates, self.align_corners

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        if v2._utils.has_any(flat_inputs, BoundingBoxes, KeyPoints):
            raise TypeError("Remap cannot move boxes or keypoints: a map says only where each pixel comes from")

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return functional.remap(inpt, *self.arguments(type(inpt)))


class Standardize(v2.Transform):
    """Gives each image, or with `per_channel` each of its channels, a mean of `shift` and a deviation of `scale`."""

    _transformed_types = _PIXELS

    def __init__(self, per_channel: bool = True, scale: float = 1.0, shift: float = 0.0) -> None:
        super().__init__()
        self.per_channel, self.scale, self.shift = per_channel, scale, shift

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        dims = (-2, -1) if self.per_channel else (-3, -2, -1)
        return functional.standardize(inpt, dims, scale=self.scale, shift=self.shift)


class Threshold(v2.Transform):
    """functional.threshold, with one bound for all channels or one for each."""

    _transformed_types = _PIXELS

    def __init__(self, min: Values, max: Values) -> None:
        super().__init__()
        self.min, self.max = numbers(min, "min"), numbers(max, "max")

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return functional.threshold(inpt, self.min, self.max)
