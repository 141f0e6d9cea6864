"""Fuses torchvision's pipelines: both its Composes, and the presets of its weights."""

from functools import partial
from typing import Any

# TorchScript reads a preset's own source, but looks its names up here: torch, Tensor and F.
import torch  # noqa: F401
from torch import Tensor  # noqa: F401
from torchvision.transforms import functional as F  # noqa: F401

from ..drivers.pending import Routing
from ..drivers.rules import RULES, Rule
from .copies import Kernel
from .patch import Patch, replaced, wrapping


def patches() -> list[Patch]:
    return [replaced(kind, rule.entry, partial(_fused, rule)) for kind, rule in RULES.items() if rule.entry]


def _fused(rule: Rule, stock: Kernel) -> Kernel:
    def entry(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = rule.run_whole(self, args) if Routing.is_on and args and not kwargs else NotImplemented
        return stock(self, *args, **kwargs) if result is NotImplemented else result

    return wrapping(stock, entry)
