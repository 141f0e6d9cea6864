"""What every functional does around its operation: arrays, layouts, streams and the fallback."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
from torchvision.tv_tensors import Mask

from .._compat.pytorch import tree_leaves
from .._compat.tracing import is_compiling
from ..engine.constants import Unsupported
from ..engine.stages import Copy, Pad, Resize, Stage, Strides, Warp
from ..operations.records import OPERATIONS, OWN_OPERATIONS, Lowering
from ..sources.arrays import (
    Layout,
    Producer,
    channels_first,
    imported,
    is_channels_last,
    is_foreign,
    is_read_only,
    layout_of,
    restored,
)
from ..sources.tensors import IMAGE_TYPES, WRAPPED_TYPES, unwrapped

Result = TypeVar("Result")


Numbers = float | Sequence[float] | Sequence[Sequence[float]] | Producer


def _interleaving(lowering: Lowering, *arguments: Any, **keywords: Any) -> list[Stage]:
    """Has the last launch write channels last, if it computes a new image."""
    stages = lowering(*arguments, **keywords)
    return [*stages, Copy(True)] if stages and isinstance(stages[-1], (Copy, Pad, Resize, Strides, Warp)) else stages


_INTERLEAVING = {name: replace(each, lower=partial(_interleaving, each.lower)) for name, each in OPERATIONS.items()}


def call(
    name: str,
    inpt: Any,
    *arguments: Any,
    layout: Layout = None,
    stream: torch.cuda.Stream | None = None,
    interleaved: bool = False,
    **ours: Any,
) -> torch.Tensor:
    """Runs the functional `name`. Only the lowering is given `ours`."""
    if layout is not None or (type(inpt) is not torch.Tensor and is_foreign(inpt)):
        last = is_channels_last(layout_of(inpt, layout))
        return adapted(
            inpt, layout, lambda images: call(name, images, *arguments, stream=stream, interleaved=last, **ours)
        )
    if stream is not None:
        return on_stream(stream, inpt, lambda: call(name, inpt, *arguments, interleaved=interleaved, **ours))
    operation = (_INTERLEAVING if interleaved else OPERATIONS)[name]
    if type(inpt) not in WRAPPED_TYPES or type(inpt) in operation.kernels:
        try:
            work = operation.planned(inpt, arguments, ours)
        except Unsupported:
            pass
        else:
            return work(inpt)
    if ours.get("seed") is None:
        return OPERATIONS[name].on_torchvision(inpt, *arguments)
    with torch.random.fork_rng([inpt.device] if inpt.is_cuda else []):
        generator = torch.cuda.default_generators[inpt.device.index] if inpt.is_cuda else torch.default_generator
        generator.manual_seed(ours["seed"])
        return operation.on_torchvision(inpt, *arguments)


def is_adapted(inpt: Any, layout: Layout) -> bool:
    return layout is not None or is_foreign(inpt)


def adapted(inpt: Any, layout: Layout, work: Callable[[torch.Tensor], Result]) -> Result:
    layout = layout_of(inpt, layout)
    images = channels_first(inpt, layout)
    return restored(work(images), images, layout, is_read_only(inpt))


def call_extra(name: str, inpt: Any, *arguments: Any, keeps_type: bool = True) -> Any:
    """Runs an operation that torchvision lacks."""
    kind = type(inpt)
    if kind not in IMAGE_TYPES:
        raise TypeError(f"{name} needs a tensor or an array, got {kind.__name__}")
    # In a graph it stays one operator, which still checks the values of its arguments when it runs.
    run = getattr(torch.ops.tvcuda, name) if is_compiling() else OWN_OPERATIONS[name]
    if kind not in WRAPPED_TYPES:
        return run(inpt, *arguments)
    result = run(unwrapped(inpt), *arguments)
    return result.as_subclass(kind) if keeps_type else result


def on_images(name: str, inpt: Any, layout: Layout, stream: torch.cuda.Stream | None, *arguments: Any) -> torch.Tensor:
    """Runs an operation that torchvision lacks and that makes images, with a layout and a stream."""
    if is_adapted(inpt, layout):
        return adapted(inpt, layout, lambda images: on_images(name, images, None, stream, *arguments))
    if type(inpt) is Mask and inpt.dim() == 2:
        return on_images(name, inpt[None], None, stream, *arguments)[0].as_subclass(Mask)
    if stream is None:
        return call_extra(name, inpt, *arguments)
    return on_stream(stream, inpt, lambda: call_extra(name, inpt, *arguments))


def as_tensor(values: Any, dtype: torch.dtype | None) -> Any:
    if values is None or isinstance(values, torch.Tensor):
        return values
    return imported(values) if is_foreign(values) else torch.tensor(values, dtype=dtype, device="cpu")


def as_regions(roi: Any) -> Any:
    return as_tensor(roi, None)  # so that fractions are refused, not cut


def on_stream(stream: torch.cuda.Stream | None, inpt: Any, work: Callable[[], Result]) -> Result:
    if stream is None:
        return work()
    if not isinstance(stream, torch.cuda.Stream):
        raise TypeError(f"stream must be a torch.cuda.Stream, got {type(stream).__name__}")
    if stream.device != inpt.device:
        raise ValueError(f"stream is on {stream.device}, but the image is on {inpt.device}")
    current = torch.cuda.current_stream(stream.device)
    stream.wait_stream(current)
    with torch.cuda.stream(stream):
        result = work()
    # This also keeps the input's memory from being reused too early.
    current.wait_stream(stream)
    for tensor in tree_leaves(result):
        tensor.record_stream(current)
    return result
