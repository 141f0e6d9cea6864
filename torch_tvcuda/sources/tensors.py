"""Which tensors the kernels take, and how a plan for one begins and ends."""

from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors

from .._compat.pytorch import FakeTensor, FunctionalTensor, is_intercepted
from .._compat.tracing import admit_tv_tensors, is_compiling, is_for_onnx
from ..engine.cards import check_device
from ..engine.constants import Unsupported
from ..engine.plan import Plan
from ..engine.spec import ImageSpec
from .sixteen import SIXTEEN_BITS, SixteenBitPlan

# Any other subclass has behaviour of its own, which only torchvision's calls would trigger.
PLAIN_TYPES = (torch.Tensor, FakeTensor, FunctionalTensor)
WRAPPED_TYPES = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
IMAGE_TYPES = (*PLAIN_TYPES, *WRAPPED_TYPES)


def plan_for(inpt: Any) -> Plan:
    """An empty plan for what a user passed to torchvision, or Unsupported with the reason."""
    kind = type(inpt)
    if kind not in IMAGE_TYPES:
        raise Unsupported(f"the input is a {kind.__name__}")
    images = unwrapped(inpt) if kind in WRAPPED_TYPES else inpt
    check_covered(images)
    if images.numel() == 0:
        raise Unsupported("the input is empty")
    return plan_with_strides(images, kind is tv_tensors.Mask)


def plan_with_strides(images: Tensor, is_mask: bool = False) -> Plan:
    is_sixteen = images.dtype in SIXTEEN_BITS and not (is_mask or is_compiling())
    plan = (SixteenBitPlan if is_sixteen else Plan)(images, is_mask)
    if not is_compiling():
        plan.follows_strides = True
        if not images.is_contiguous():
            _note_order(plan.spec, plan.source.stride())
    return plan


def _note_order(spec: ImageSpec, strides: tuple[int, ...]) -> None:
    is_decoded_image = len(strides) == 3 and strides[0] < strides[2] < strides[1]
    if not is_decoded_image and 0 not in strides:
        spec.take_order(tuple(sorted(range(len(strides)), key=strides.__getitem__, reverse=True)))


def unwrapped(tv_tensor: torch.Tensor) -> torch.Tensor:
    if not is_compiling():
        return tv_tensor.as_subclass(torch.Tensor)
    admit_tv_tensors()
    return tv_tensor[...]  # the compiler refuses as_subclass here, but any operation gives a plain tensor


def check_covered(images: torch.Tensor) -> None:
    if is_intercepted():
        raise Unsupported("torch.jit.trace, torch.func or forward-mode autograd is recording")
    if is_for_onnx():
        raise Unsupported("ONNX has none of our operators")
    if not images.is_cpu:
        check_device(images.device)
    if images.layout != torch.strided or images.is_nested:
        raise Unsupported("the input is sparse or nested")
    if images.requires_grad and torch.is_grad_enabled():
        raise Unsupported("the input needs a gradient")


def finish(plan: Plan, inpt: torch.Tensor) -> torch.Tensor:
    """Runs the plan, and gives the result the type of `inpt`."""
    result = plan.run()
    return result.as_subclass(type(inpt)) if type(inpt) in WRAPPED_TYPES else result


def like(tensor: Tensor, model: Tensor) -> Tensor:
    """Gives a tensor the type of `model` and its attributes, such as a box format."""
    if type(model) in PLAIN_TYPES:
        return tensor
    result = tensor.as_subclass(type(model))
    vars(result).update(vars(model))
    return result


def plain(tensors: list[Tensor]) -> list[Tensor]:
    return tensors if type(tensors[0]) in PLAIN_TYPES else [unwrapped(tensor) for tensor in tensors]
