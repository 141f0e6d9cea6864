"""The draws that would otherwise cost as much as the pixels.

They take the same numbers from torch's generator as torchvision's own, and give the same results.
"""

import math
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch._C import _is_torch_function_mode_enabled
from torch.utils._python_dispatch import _disable_current_modes
from torchvision.transforms import v2

from ..functional import gaussian_blur


class _Dice(threading.local):
    """Draws into one tensor for each thread, since making a tensor takes longer than a draw."""

    def __init__(self) -> None:
        with torch.inference_mode(False), _disable_current_modes():
            self._cell = torch.empty(1, dtype=torch.float32, device="cpu")

    def cell(self) -> torch.Tensor:
        # A default dtype or device changes what torchvision draws, and from which generator.
        if torch.get_default_dtype() is torch.float32 and not _is_torch_function_mode_enabled():
            return self._cell
        return torch.empty(1)


_DICE = _Dice()


def chance(probability: float) -> bool:
    cell = _DICE.cell()
    value = cell.uniform_().item()
    # torchvision compares in the tensor's precision, which matters only this close.
    return value < probability if abs(value - probability) > 1e-6 else bool(cell < probability)


def _resized_crop(transform: v2.RandomResizedCrop, height: int, width: int) -> dict[str, Any]:
    cell, scales, log_ratios = _DICE.cell(), transform.scale, transform._log_ratio.tolist()
    for _ in range(10):
        area = height * width * cell.uniform_(*scales).item()
        ratio = cell.uniform_(*log_ratios).exp_().item()
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = int(cell.random_(height - rows + 1).item()), int(cell.random_(width - columns + 1).item())
            return {"top": top, "left": left, "height": rows, "width": columns}
    # The largest central box whose shape is allowed.
    narrowest, widest = min(transform.ratio), max(transform.ratio)
    rows = round(width / narrowest) if width / height < narrowest else height
    columns = round(height * widest) if width / height > widest else width
    return {"top": (height - rows) // 2, "left": (width - columns) // 2, "height": rows, "width": columns}


def _colour_jitter(transform: v2.ColorJitter, height: int, width: int) -> dict[str, Any]:
    cell = _DICE.cell()
    params: dict[str, Any] = {"fn_idx": torch.randperm(4).tolist()}
    for name in ("brightness", "contrast", "saturation", "hue"):
        limits = getattr(transform, name)
        params[f"{name}_factor"] = None if limits is None else cell.uniform_(*limits).item()
    return params


def make_params(transform: Any, inputs: list[Any]) -> dict[str, Any]:
    """torchvision's own draw."""
    if type(transform) is not v2.ElasticTransform:
        return transform.make_params(inputs)
    # This one blurs its noise, which costs more than the warp unless our kernel does it.
    stand_in = SimpleNamespace(
        sigma=transform.sigma, alpha=transform.alpha, _call_kernel=lambda _, *arguments: gaussian_blur(*arguments)
    )
    return v2.ElasticTransform.make_params(stand_in, inputs)


# They take sides of up to MAX_SIDE, which a float32 cell counts exactly.
QUICK_DRAWS: dict[type, Callable[[Any, int, int], dict[str, Any]]] = {
    v2.RandomResizedCrop: _resized_crop,
    v2.ColorJitter: _colour_jitter,
}
