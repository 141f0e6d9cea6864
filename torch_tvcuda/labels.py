"""Moves integers that the kernels lack as their bytes. torchvision takes them through float32, which changes labels."""

from typing import Any

import torch
from torchvision.tv_tensors import Mask

from .lowering import Lowering
from .plan import plan_for, unwrapped
from .stages import WRAPPED_TYPES, Copy, Filter, Pad, Resize, Stage, Unsupported, Warp
from .words import as_bytes, bytes_of, from_bytes

# These copy pixels, at least with a nearest filter. The last is v1's.
MOVES = frozenset({"affine", "elastic", "pad", "perspective", "resize", "resized_crop", "rotate", "elastic_transform"})
_LABELS = (torch.bool, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32, torch.uint64)


def moved_as_bytes(lowering: Lowering, inpt: Any, arguments: Any, keywords: Any) -> torch.Tensor:
    """Raises Unsupported, or the lowering's errors, unless the call only copies."""
    is_mask, dtype = type(inpt) is Mask, inpt.dtype
    if dtype not in _LABELS or (dtype.itemsize < 4 and not is_mask) or inpt.dim() < 3 - is_mask:
        raise Unsupported("torchvision is exact for these")
    planes = unwrapped(inpt) if type(inpt) in WRAPPED_TYPES else inpt
    plan = plan_for(as_bytes(planes))
    spec = plan.spec.sized(plan.spec.height, plan.spec.width)
    spec.source, spec.channels, spec.dtype, spec.is_mask = planes, 1, torch.float32, is_mask
    stages = [_on_bytes(stage, dtype) for stage in lowering(spec, *arguments, **keywords)]
    if not any(isinstance(stage, (Pad, Resize, Warp)) for stage in stages):
        raise Unsupported("torchvision only flips or views it")
    plan.add([*stages, Copy(True)])
    return from_bytes(plan.run(), dtype).as_subclass(type(inpt))


def _on_bytes(stage: Stage, dtype: torch.dtype) -> Stage:
    if isinstance(stage, (Resize, Warp)) and stage.filter >= Filter.BILINEAR:
        raise Unsupported("it interpolates")
    if isinstance(stage, (Pad, Warp)) and stage.fill:
        if abs(stage.fill[0]) >= 2**53:
            raise Unsupported("a lowering's fill is a float")
        return stage._replace(fill=tuple(bytes_of(stage.fill[0], dtype)))
    return stage
