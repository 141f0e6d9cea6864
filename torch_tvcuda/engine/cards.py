"""Which GPUs this build has kernels for. Each is asked once, when its first tensor arrives."""

import ctypes
import functools

import torch

from . import library
from .constants import Unsupported

OLDEST = (7, 5)  # as in setup.py


@torch.compiler.assume_constant_result
def why_no_kernels(device: torch.device) -> str:
    """The cause and the way out, for a CUDA device; or nothing, if it has kernels."""
    return _why_no_kernels(device.index or 0)


def could_have_kernels(index: int) -> bool:
    """Whether another build would help."""
    return not torch.version.hip and torch.cuda.get_device_capability(index) >= OLDEST


@functools.cache
def _why_no_kernels(index: int) -> str:
    if torch.version.hip:
        return "there are no kernels for ROCm"
    if not library.HAS_CUDA:
        return "this build has no kernels for cuda; install again with nvcc on the PATH"
    if (error := _kernel_error(index)) is None:
        return ""
    major, minor = torch.cuda.get_device_capability(index)
    card = f"cuda:{index}, {torch.cuda.get_device_name(index)}"
    if not could_have_kernels(index):
        return f"the kernels need compute capability {OLDEST[0]}.{OLDEST[1]}, and {card}, has {major}.{minor}"
    remedy = f"install again with TORCH_CUDA_ARCH_LIST={major}.{minor}"
    return f"this build has no kernels for {card} ({error.decode()}); {remedy}"


def _kernel_error(index: int) -> bytes | None:
    ask = ctypes.CDLL(library.PATH).tvcuda_kernel_error
    ask.restype = ctypes.c_char_p
    return ask(index)


def check_device(device: torch.device) -> None:
    """Raises Unsupported for a device, other than the CPU, that has no kernels."""
    if reason := why_no_kernels(device) if device.type == "cuda" else f"this build has no kernels for {device.type}":
        raise Unsupported(reason)
