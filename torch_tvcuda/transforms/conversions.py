"""Transforms that change the type, the dtype or the scale of an image."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.tv_tensors import Image, Mask

from ..drivers.batch.batch import Batch
from ..drivers.batch.colour import add_steps
from ..drivers.rules import Params, Rule
from ..drivers.sample import Sample
from ..engine.constants import Dialect, Unsupported
from ..engine.stages import Copy
from ..inputs.adapting import Copied
from ..operations import values
from ..operations.records import OPERATIONS, V1_OPERATIONS, Operation
from ..sources.tensors import PLAIN_TYPES
from .base import PerImage, V1Rule, rule


@rule(v2.Normalize, v1=v1.Normalize)
class _Normalizing(PerImage):
    is_fixed = True

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        sample.apply(index, OPERATIONS["normalize"], transform.mean, transform.std, transform.inplace)

    @staticmethod
    def apply_v1(transform: Any, sample: Sample) -> None:
        sample.apply(0, V1_OPERATIONS["normalize"], transform.mean, transform.std, transform.inplace)

    def apply_many(self, transform: Any, batch: Batch) -> None:
        add_steps(batch, values.normalize, transform.mean, transform.std)


@rule(v2.ConvertImageDtype, v1=v1.ConvertImageDtype)
class _Scaling(PerImage):
    is_fixed = True

    @staticmethod
    def apply_v1(transform: Any, sample: Sample) -> None:
        sample.apply(0, V1_OPERATIONS["convert_image_dtype"], transform.dtype)

    def apply_many(self, transform: Any, batch: Batch) -> None:
        if len(batch.images) < len(batch.pixel_columns) or batch.point_columns:
            raise Unsupported("it casts the targets too")
        if batch.dialect == Dialect.V1:
            return add_steps(batch, V1_OPERATIONS["convert_image_dtype"].lower, transform.dtype)
        add_steps(batch, values.to_dtype, transform.dtype, True)


@rule(v2.ToDtype)
class _Casting(PerImage):
    is_fixed = True

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        leaf, dtype = sample.leaves[index], transform.dtype
        if isinstance(dtype, dict):
            dtype = dtype.get(type(leaf), dtype.get("others"))
        elif type(leaf) is Mask:
            return
        if dtype is None:
            transform.transform(leaf, params)  # only warns or raises
        else:
            sample.apply(index, OPERATIONS["to_dtype"], dtype, transform.scale)

    def apply_many(self, transform: Any, batch: Batch) -> None:
        dtypes = transform.dtype
        if not isinstance(dtypes, dict):
            return add_steps(batch, values.to_dtype, dtypes, transform.scale)
        columns = [*batch.pixel_columns, *batch.point_columns]
        wanted = [
            dtypes.get(Tensor if column.kind in PLAIN_TYPES else column.kind, dtypes.get("others", ...))
            for column in columns
        ]
        if batch.active is not None or any(
            dtype is ... or dtype in (torch.float64, torch.complex64, torch.complex128) for dtype in wanted
        ):
            raise Unsupported("its dtypes are for some images only, are missing, or are too wide")
        images = [(column, dtype) for column, dtype in zip(batch.pixel_columns, wanted) if not column.is_mask and dtype]
        lowered = [values.to_dtype(column.plan.spec, dtype, transform.scale) for column, dtype in images]
        for (column, _), stages in zip(images, lowered):
            column.plan.add(stages)
        for column, dtype in zip(batch.pixel_columns, wanted):
            if column.is_mask and dtype is not None and dtype != column.dtype:
                batch.run_plan(column)
                column.cast_mask(dtype)
        for points, dtype in zip(batch.point_columns, wanted[len(batch.pixel_columns) :]):
            points.rows = points.rows.to(dtype or points.rows.dtype)


class _Retyping(PerImage):
    is_fixed = retypes = True
    from_pillow: type[Tensor] = Tensor

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        if not isinstance(sample.leaves[index], Tensor):
            return sample.convert_pillow(
                index, "pil_to_tensor", self.from_pillow, partial(transform.transform, params={})
            )
        # A plan takes its result's type from the leaf, so it can wait. But a mask's plan is not an image's.
        if type(sample.leaves[index]) is Mask:
            sample.run_plans()
        sample.leaves[index] = transform.transform(sample.leaves[index], params)
        sample.is_lone_image = False

    def apply_many(self, transform: Any, batch: Batch) -> None:
        if self.converts_pillow:
            _convert(batch, "pil_to_tensor", self.from_pillow)


def _convert(batch: Batch, name: str, kind: type[Tensor]) -> None:
    columns: list[Any] = [column for column in batch.images if column.plan.spec.is_pillow]
    if columns and (batch.active is not None or (kind is Tensor and len(batch.images) > 1)):
        raise Unsupported("it would give some images another type, or several images none")
    for column in columns:
        column.convert(batch.lower(column.plan.spec, name), kind)


@rule(v2.PILToTensor)
class _FromPillow(_Retyping):
    takes_pillow = converts_pillow = True


@rule(v2.Identity)
class _Nothing(_Retyping):
    does_nothing, needs_image = True, False


@rule(v2.ToImage)
class _Wrapping(_FromPillow):
    converts_arrays, needs_image, from_pillow, wraps = True, False, Image, True

    def apply_many(self, transform: Any, batch: Batch) -> None:
        super().apply_many(transform, batch)
        for column in batch.images:
            column.kind = Image if column.kind in PLAIN_TYPES else column.kind


@rule(v2.ToPureTensor)
class _Unwrapping(_Retyping):
    def apply_many(self, transform: Any, batch: Batch) -> None:
        if batch.active is not None:
            raise Unsupported("it would give some images another type")
        if len(batch.pixel_columns) == 1 and not batch.point_columns and batch.pixel_columns[0] is batch.columns[0]:
            batch.pixel_columns[0].kind = Tensor
        else:  # after which only the first tensor is an image
            batch.reload(transform(batch.value()))


@rule(v2.ToPILImage, v1.ToPILImage)
class _ToPillow(Rule):
    converts_arrays, retypes, needs_image = True, True, False


@rule(v2.ToTensor, v1.ToTensor, v1.PILToTensor)
class _ToPlainTensor(V1Rule):
    is_fixed = retypes = converts_pillow = True
    is_traceable = False

    def __init__(self, kind: type) -> None:
        super().__init__(kind)
        self.converts_arrays = kind is not v1.PILToTensor
        self.conversion = "to_tensor" if self.converts_arrays else "pil_to_tensor"

    def record(self, transform: Any, sample: Sample) -> None:
        if not sample.is_lone_pillow():
            return sample.call(transform, "we cannot record it")
        sample.convert_pillow(0, self.conversion, Tensor, transform)

    def apply_many(self, transform: Any, batch: Batch) -> None:
        if not all(column.plan.spec.is_pillow for column in batch.images):
            raise Unsupported("the input is not a PIL image")
        _convert(batch, self.conversion, Tensor)


@rule(Copied)
class _Copying(PerImage):
    needs_image = False
    operation = Operation("Copied", lambda image, interleaved: [Copy(interleaved)])

    def apply_one(self, transform: Any, sample: Sample, index: int, params: Params) -> None:
        sample.record(index, self.operation, lambda image, _: image.clone(), [transform.interleaved], {})

    def apply_many(self, transform: Any, batch: Batch) -> None:
        for column in batch.images:
            column.interleaved = transform.interleaved and column.plan.spec.channels > 1
            column.plan.add([Copy(False)])
