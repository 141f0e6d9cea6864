"""What torchvision gives for a case, and how far from that our result may be."""

import platform
from typing import NamedTuple

import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

from .cases import Case

_RESIZES = ("resize", "resized_crop")
_WARPS = ("affine", "rotate", "perspective", "elastic")
_NEAREST = (InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT)
_HALVES = {torch.float16: 2e-3, torch.bfloat16: 2.4e-2}


class Promise(NamedTuple):
    """The most that a result may differ from torchvision's."""

    levels: int = 0  # for uint8
    float32: float = 0
    per_pixel: float = 0  # more for float32, for each pixel of the longer side
    halves: bool = False  # whether half precision may differ, since we round once where torchvision rounds often

    def __str__(self) -> str:
        if not self.levels:
            return "exact in uint8 and float32" if self.halves else "exact"
        terms = [f"{self.float32:g}"] * bool(self.float32) + [f"{self.per_pixel:g} L"] * bool(self.per_pixel)
        return f"{self.levels} level; {' + '.join(terms)}".replace("e-0", "e-")


_BLEND = Promise(halves=True)
PROMISES = {
    **dict.fromkeys(_RESIZES, Promise(1, 2e-6, 2e-7, True)),
    **dict.fromkeys(_WARPS, Promise(1, 0, 5e-7, True)),
    **dict.fromkeys(("adjust_brightness", "adjust_saturation", "adjust_sharpness"), _BLEND),
    **dict.fromkeys(("autocontrast", "gaussian_noise", "rgb_to_grayscale"), _BLEND),
    "adjust_contrast": Promise(1, 5e-7, 0, True),
    "adjust_gamma": Promise(1, 2e-7, 0, True),
    "gaussian_blur": Promise(1, 5e-6, 0, True),
}


def expected(case: Case, images: torch.Tensor, as_on_gpu: bool) -> torch.Tensor:
    """torchvision's result, with enable() off. A CPU tensor can stand in for a GPU's with `as_on_gpu`."""
    try:
        return _expected(case, images, as_on_gpu)
    except RuntimeError as error:
        # torch's CUDA resize refuses large reductions. The CPU then does the same sums, in float32.
        if "too much shared memory" not in str(error).lower():
            raise
    return _expected(case, images.cpu(), as_on_gpu)


def _expected(case: Case, images: torch.Tensor, as_on_gpu: bool) -> torch.Tensor:
    name, mode, dtype = case.name, case.arguments.get("interpolation"), images.dtype
    # torchvision has the first two nowhere else. A GPU's matrix product moves a warp's ties, and its
    # convolution may run in TF32.
    if mode == InterpolationMode.LANCZOS or name in ("jpeg", "gaussian_blur", "adjust_sharpness", *_WARPS):
        images = images.cpu()
    if name == "jpeg":  # torchvision 0.26 needs to view the batch flat
        images = images.contiguous()
    if name == "adjust_sharpness" and images.shape[-3] == 1:  # for grey, the order of torch's sum follows the strides
        return expected(case, torch.cat([images] * 3, -3), as_on_gpu)[..., :1, :, :]
    if name == "autocontrast" and dtype == torch.uint8:  # torchvision falls a level short
        low, high = images.amin((-2, -1), True).long(), images.amax((-2, -1), True).long()
        return torch.where(low == high, images, (images - low) * 255 // (high - low).clamp(min=1)).to(dtype)
    if name in _RESIZES and as_on_gpu and mode == InterpolationMode.NEAREST_EXACT and not images.is_cuda:
        return _nearest_exact_as_on_gpu(case, images)

    # Where torchvision wraps an integer or builds a grid in half precision, float32 gives the right value.
    if name == "to_dtype" and dtype in _HALVES and case.arguments == {"dtype": torch.uint8, "scale": True}:
        return case.run(stock, images.float())
    # And torch 2.11 can hang in a half-precision convolution on the CPU.
    widens = dtype in _HALVES and name in ("equalize", "gaussian_blur", "adjust_sharpness", *_WARPS)
    # A large factor magnifies torchvision's own rounding in half precision.
    widens |= (
        dtype in _HALVES and max(case.arguments.get(f"{kind}_factor", 0) for kind in ("saturation", "contrast")) > 2
    )
    widens |= name == "elastic" and mode == InterpolationMode.BICUBIC
    if widens or (name in _RESIZES and as_on_gpu and not images.is_cuda):
        result = case.run(stock, images.float())
        return (result.clamp(0, 255).round() if dtype == torch.uint8 else result).to(dtype)
    return case.run(stock, images)


def _nearest_exact_as_on_gpu(case: Case, images: torch.Tensor) -> torch.Tensor:
    # The CPU takes the GPU's formula for interleaved images of four channels.
    planes = images.flatten(0, -3)[..., None].repeat(1, 1, 1, 4).movedim(-1, 1)
    return case.run(stock, planes)[:, 0].unflatten(0, images.shape[:-2])


def tolerance(case: Case, images: torch.Tensor, as_on_gpu: bool) -> float:
    """The largest difference that we promise, in levels or in units of a float's range."""
    name, promise = case.name, PROMISES.get(case.name, Promise())
    default_mode = InterpolationMode.NEAREST if name in ("affine", "rotate") else None
    if case.arguments.get("interpolation", default_mode) in _NEAREST:
        return 0
    if name in _RESIZES and not as_on_gpu and platform.machine() == "x86_64":
        return 0
    if images.dtype in _HALVES:
        return _HALVES[images.dtype] * promise.halves
    if images.dtype == torch.float32:
        return promise.float32 + promise.per_pixel * max(images.shape[-2:])
    return promise.levels


def difference(actual: torch.Tensor, wanted: torch.Tensor) -> float:
    return (actual.double() - wanted.to(actual.device, torch.float64)).abs().max().item()


def mismatch(
    case: Case, images: torch.Tensor, actual: torch.Tensor, wanted: torch.Tensor, as_on_gpu: bool
) -> str | None:
    if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
        return f"got {actual.dtype} {tuple(actual.shape)}, expected {wanted.dtype} {tuple(wanted.shape)}"
    found, allowed = difference(actual, wanted), tolerance(case, images, as_on_gpu)
    return None if found <= allowed else f"differs by {found:.3g}, more than {allowed:.3g}"
