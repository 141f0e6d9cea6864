"""Whether this call is being recorded. torch's own flags hold for the whole process, while any thread compiles."""

from typing import Any

import torch
from torch._guards import TracingContext
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torchvision.tv_tensors import Image, Mask, Video

from .pytorch import has_dispatch_mode, is_intercepted


def is_compiling() -> bool:
    """Whether torch.compile or torch.export is tracing this thread."""
    return is_dynamo_compiling() or (torch.compiler._is_compiling_flag and TracingContext.try_get() is not None)


def can_wait() -> bool:
    """Whether no compiler, trace or dispatch mode is watching, any of which would miss work that we put off."""
    return not (is_compiling() or is_intercepted() or has_dispatch_mode())


def is_exporting() -> bool:
    # torch 2.11's is_exporting() says yes to torch.compile too.
    return torch.compiler._is_exporting_flag and is_compiling()


def is_for_onnx() -> bool:
    """Whether the ONNX exporter is tracing, which knows none of our operators."""
    return is_compiling() and _is_in_onnx_export()


@torch.compiler.assume_constant_result
def _is_in_onnx_export() -> bool:
    return torch.onnx.is_in_onnx_export()  # which Dynamo would always take for False


@torch.compiler.assume_constant_result
def admit_tv_tensors() -> None:
    """A compiled graph's first call runs under a check that refuses every subclass, even those that are plain to it."""
    from torch._functorch._aot_autograd import runtime_wrappers

    runtime_wrappers.HANDLED_TYPES = tuple({*runtime_wrappers.HANDLED_TYPES, Image, Mask, Video})  # type: ignore[assignment]


def surely(condition: Any) -> bool:
    """A condition for a shortcut. An exported program cannot recompile, so there it must hold for every size."""
    is_symbolic = torch.compiler._is_exporting_flag and is_compiling() and not isinstance(condition, torch.Tensor)
    return statically_known_true(condition) if is_symbolic else condition


def is_traced(images: torch.Tensor) -> bool:
    return is_compiling() or type(images) is not torch.Tensor
