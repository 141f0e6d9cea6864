"""Takes other libraries' arrays without a copy, and images whose channels come last."""

from typing import Any, Literal, Protocol, TypeAlias

import torch
from torch import Tensor

from .._compat.tracing import is_compiling

Layout: TypeAlias = Literal["CHW", "NCHW", "HWC", "NHWC"] | None
_AXIS_ORDERS = ("CHW", "NCHW", "HWC", "NHWC")


class _Shared(Protocol):
    def __dlpack_device__(self) -> Any: ...


class _CvCuda(Protocol):
    def cuda(self) -> Any: ...


Producer: TypeAlias = _Shared | _CvCuda  # a tensor, or any other array that DLPack can share


def is_foreign(value: Any) -> bool:
    return not isinstance(value, Tensor) and (hasattr(value, "__dlpack__") or _is_cvcuda(value))


def _is_cvcuda(value: Any) -> bool:
    """A cvcuda.Tensor has the layout, and only what its cuda() returns speaks DLPack."""
    return hasattr(value, "layout") and hasattr(value, "cuda")


def is_read_only(value: Any) -> bool:
    """Unless an array has flags that say otherwise, as NumPy's and CuPy's do, its owner may count on no change."""
    return is_foreign(value) and not (hasattr(value, "flags") and getattr(value.flags, "writeable", True))


def imported(array: Any) -> Tensor:
    if not is_foreign(array):
        return array
    if not hasattr(array, "__dlpack__"):
        array = array.cuda()
    # A tensor cannot step backwards, so image[..., ::-1] is taken forwards and then flipped.
    steps = [-1 if stride < 0 else 1 for stride in getattr(array, "strides", None) or ()]
    if -1 in steps:
        forwards = imported(array[tuple(slice(None, None, step) for step in steps)])
        return forwards.flip([dim for dim, step in enumerate(steps) if step < 0])
    try:
        return torch.from_dlpack(array)
    except BufferError as error:
        raise TypeError(f"cannot share an array of dtype {getattr(array, 'dtype', 'unknown')}: {error}") from error


def layout_of(value: Any, layout: Layout) -> Any:
    """The layout that was given, or else the one that a cvcuda.Tensor carries."""
    own = getattr(value, "layout", None) if is_foreign(value) else None
    own = None if own is None else str(own) or None
    if layout is not None and own in _AXIS_ORDERS and own != layout:
        raise ValueError(f"layout is {layout!r}, but the input says that it is {own!r}")
    return own if layout is None else layout


def channels_first(value: Any, layout: Layout) -> Tensor:
    """A view of an array or a tensor, with its axes as (..., C, H, W)."""
    images = imported(value)
    if layout is not None and layout not in _AXIS_ORDERS:
        raise ValueError(f"layout must be one of {', '.join(_AXIS_ORDERS)}, got {layout!r}")
    if not isinstance(images, Tensor):
        raise TypeError(f"layout needs a tensor or an array, got {type(images).__name__}")
    if images.dim() < 3 if layout is None else images.dim() != len(layout):
        raise ValueError(f"an input of rank {images.dim()} cannot have layout {layout or '(..., C, H, W)'}")
    return images.movedim(-1, -3) if is_channels_last(layout) else images


def is_channels_last(layout: Layout) -> bool:
    return layout in ("HWC", "NHWC")


def restored(result: Any, source: Tensor, layout: Layout, read_only: bool) -> Any:
    """Gives a result the caller's layout. A view of a read-only source becomes a copy."""
    if isinstance(result, (list, tuple)):
        return type(result)(restored(part, source, layout, read_only) for part in result)
    if is_channels_last(layout):
        result = result.movedim(-3, -1)
    if is_compiling() or result.untyped_storage() is not source.untyped_storage():
        return result.contiguous() if is_channels_last(layout) else result
    return result.clone(memory_format=torch.contiguous_format) if read_only else result
