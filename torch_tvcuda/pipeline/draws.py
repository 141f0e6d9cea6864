"""The draws that would otherwise cost as much as the pixels.

They take the same numbers from torch's generator as torchvision's own, and give the same results.
"""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torchvision.transforms import v2

from ..functional import gaussian_blur


class Dice:
    """Draws into one tensor, since making a tensor takes longer than a draw."""

    _cell: torch.Tensor | None = None

    @property
    def cell(self) -> torch.Tensor:
        if self._cell is None:
            self._cell = torch.empty(1)
        return self._cell

    def chance(self, probability: float) -> bool:
        value = self.cell.uniform_().item()
        # torchvision compares in the tensor's precision, which matters only this close.
        return value < probability if abs(value - probability) > 1e-6 else bool(self.cell < probability)

    def uniform(self, low: float, high: float) -> float:
        return self.cell.uniform_(low, high).item()

    def log_uniform(self, log_low: float, log_high: float) -> float:
        return self.cell.uniform_(log_low, log_high).exp_().item()

    def below(self, bound: int) -> int:
        if bound > 1 << 24:  # more than a float32 can count
            return int(torch.randint(bound, ()))
        return int(self.cell.random_(bound).item())


def _resized_crop(transform: v2.RandomResizedCrop, dice: Dice, height: int, width: int) -> dict[str, Any]:
    log_ratios = transform._log_ratio.tolist()
    for _ in range(10):
        area = height * width * dice.uniform(*transform.scale)
        ratio = dice.log_uniform(*log_ratios)
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = dice.below(height - rows + 1), dice.below(width - columns + 1)
            return {"top": top, "left": left, "height": rows, "width": columns}
    # The largest central box whose shape is allowed.
    narrowest, widest = min(transform.ratio), max(transform.ratio)
    rows = round(width / narrowest) if width / height < narrowest else height
    columns = round(height * widest) if width / height > widest else width
    return {"top": (height - rows) // 2, "left": (width - columns) // 2, "height": rows, "width": columns}


def _colour_jitter(transform: v2.ColorJitter, dice: Dice, height: int, width: int) -> dict[str, Any]:
    params: dict[str, Any] = {"fn_idx": torch.randperm(4).tolist()}
    for name in ("brightness", "contrast", "saturation", "hue"):
        limits = getattr(transform, name)
        params[f"{name}_factor"] = None if limits is None else dice.uniform(*limits)
    return params


def _elastic(transform: v2.ElasticTransform, dice: Dice, height: int, width: int) -> dict[str, Any]:
    # torchvision's own draw, on our blur.
    stand_in = SimpleNamespace(
        sigma=transform.sigma, alpha=transform.alpha, _call_kernel=lambda _, *arguments: gaussian_blur(*arguments)
    )
    return v2.ElasticTransform.make_params(stand_in, [torch.empty(1, height, width, device="meta")])


QUICK_DRAWS: dict[type, Callable[[Any, Dice, int, int], dict[str, Any]]] = {
    v2.RandomResizedCrop: _resized_crop,
    v2.ColorJitter: _colour_jitter,
    v2.ElasticTransform: _elastic,
}
