"""v2 transforms for the operations that torchvision lacks. They work in any pipeline, and fuse in ours."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, Mask

from .. import functional
from .._compat.vision import PixelTransform, has_any
from ..drivers.batch.batch import Batch
from ..drivers.batch.colour import add_steps
from ..drivers.batch.geometry import reframe, require_sides
from ..drivers.rules import Params
from ..drivers.sample import Sample
from ..engine.constants import Unsupported
from ..engine.each import varies
from ..operations import borders, remap, standardize, threshold
from ..operations.arguments import Interpolation, numbers
from ..operations.records import Lowering, Operation
from ..sources.arrays import imported
from .base import PerImage, rule

Values = float | Sequence[float]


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
        value = self.mask_value if kind is Mask else self.value
        return self.top, self.bottom, self.left, self.right, self.border, value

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
        if has_any(flat_inputs, BoundingBoxes, KeyPoints):
            raise TypeError("Remap cannot move boxes or keypoints: a map says only where each pixel comes from")

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return functional.remap(inpt, *self.arguments(type(inpt)))


class Standardize(PixelTransform):
    """Gives each image, or with `per_channel` each of its channels, a mean of `shift` and a deviation of `scale`."""

    def __init__(self, per_channel: bool = True, scale: float = 1.0, shift: float = 0.0) -> None:
        super().__init__()
        self.per_channel, self.scale, self.shift = per_channel, scale, shift

    def arguments(self, kind: type) -> tuple[Any, ...]:
        return not self.per_channel, None, None, self.scale, self.shift

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        dims = (-2, -1) if self.per_channel else (-3, -2, -1)
        return functional.standardize(inpt, dims, scale=self.scale, shift=self.shift)


class Threshold(PixelTransform):
    """functional.threshold, with one bound for all channels or one for each."""

    def __init__(self, min: Values, max: Values) -> None:
        super().__init__()
        self.min, self.max = numbers(min, "min"), numbers(max, "max")

    def arguments(self, kind: type) -> tuple[Any, ...]:
        return self.min, self.max

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return functional.threshold(inpt, self.min, self.max)


_LOWERINGS: dict[type, Lowering] = {
    CopyMakeBorder: borders.lower,
    Remap: remap.lower,
    Standardize: standardize.lower,
    Threshold: threshold.lower,
}
for _kind in _LOWERINGS:
    _kind.__module__ = "torch_tvcuda.transforms"  # pickles name it by its public path


@rule(Remap, Standardize)
class _Ours(PerImage):
    def __init__(self, kind: type) -> None:
        super().__init__(kind)
        self.operation = Operation(kind.__name__, _LOWERINGS[kind], reads_pixels=kind is Standardize)
        self.moves_pixels = kind in (CopyMakeBorder, Remap)

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        arguments = transform.arguments(type(sample.leaves[index]))
        # The transform itself knows more dtypes than a plan does.
        sample.record(index, self.operation, lambda image, *_: transform.transform(image, {}), arguments, {})

    def apply_many(self, transform: Any, batch: Batch) -> None:
        if batch.active is not None or varies(batch.height, batch.width):
            raise Unsupported("it needs all images, at one size")
        if not all(column.stacks for column in batch.images):
            raise Unsupported("it needs clips of one length")
        batch.call_on_whole(transform, "it takes the batch in launches of its own")


@rule(CopyMakeBorder)
class _Bordering(_Ours):
    def apply_many(self, transform: Any, batch: Batch) -> None:
        kinds_and_fills = [
            borders.border_and_values(column.spec(batch.height, batch.width), *transform.arguments(column.kind)[4:])
            for column in batch.pixel_columns
        ]
        height, width = batch.height + transform.top + transform.bottom, batch.width + transform.left + transform.right
        require_sides(batch, height, width)
        reframe(batch, (-transform.top, -transform.left, height, width), kinds_and_fills)


@rule(Threshold)
class _Thresholding(_Ours):
    def apply_many(self, transform: Any, batch: Batch) -> None:
        add_steps(batch, threshold.lower, transform.min, transform.max)
