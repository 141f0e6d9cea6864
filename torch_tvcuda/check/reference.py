"""What torchvision gives for a case, and how far from that our result may be."""

import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

from .cases import Case

_RESIZES = ("resize", "resized_crop")
_HALF_TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2.4e-2}


def expected(case: Case, images: torch.Tensor, as_on_gpu: bool) -> torch.Tensor:
    """torchvision's result, with enable() off. A CPU tensor can stand in for a GPU's with `as_on_gpu`."""
    function, mode = getattr(stock, case.name), case.arguments.get("interpolation")
    if case.name == "to_dtype" and case.arguments == {"dtype": torch.uint8, "scale": True}:
        images = images.float()  # in half precision torchvision wraps 1.0 to 0
    if mode == InterpolationMode.LANCZOS:
        images = images.cpu()  # torchvision has it nowhere else
    if case.name not in _RESIZES or not as_on_gpu or images.is_cuda:
        return function(images, **case.arguments)
    if mode == InterpolationMode.NEAREST_EXACT:
        return _nearest_exact_as_on_gpu(case, images)
    result = function(images.float(), **case.arguments)
    return (result.clamp(0, 255).round() if images.dtype == torch.uint8 else result).to(images.dtype)


def _nearest_exact_as_on_gpu(case: Case, images: torch.Tensor) -> torch.Tensor:
    # The CPU takes the GPU's formula for interleaved images of four channels.
    planes = images.flatten(0, -3)[..., None].repeat(1, 1, 1, 4).movedim(-1, 1)
    result = getattr(stock, case.name)(planes, **case.arguments)[:, 0]
    return result.unflatten(0, images.shape[:-2])


def tolerance(case: Case, images: torch.Tensor, as_on_gpu: bool) -> float:
    """The largest difference that we promise, in levels or in units of a float's range."""
    mode = case.arguments.get("interpolation")
    if case.name not in _RESIZES or mode in (InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT):
        return 0
    if images.dtype == torch.uint8:
        # In float32 the order of a sum decides a tie; torch's fixed point has none.
        fixed_point = not as_on_gpu and torch.backends.cpu.get_cpu_capability() != "DEFAULT"
        return 0 if fixed_point else 1
    return _HALF_TOLERANCES.get(images.dtype, 2e-6 + 2e-7 * max(images.shape[-2:]))


def difference(actual: torch.Tensor, wanted: torch.Tensor) -> float:
    return (actual.cpu().double() - wanted.cpu().double()).abs().max().item()


def mismatch(
    case: Case, images: torch.Tensor, actual: torch.Tensor, wanted: torch.Tensor, as_on_gpu: bool
) -> str | None:
    if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
        return f"got {actual.dtype} {tuple(actual.shape)}, expected {wanted.dtype} {tuple(wanted.shape)}"
    found, allowed = difference(actual, wanted), tolerance(case, images, as_on_gpu)
    return None if found <= allowed else f"differs by {found:.3g}, more than {allowed:.3g}"
