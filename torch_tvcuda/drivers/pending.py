"""An image that other libraries' code can pass to torchvision's functionals, which then only record."""

from typing import Any

import torch

from .._compat.pytorch import tree_map_only
from .sample import Sample


class Routing:
    """torch.compile guards on this but not on a patched method, so reading it makes disable() compile again."""

    is_on = False  # whether enable() has put our kernels behind torchvision's functionals


_NOTHING = torch.empty(0, device="cpu")


class Pending(torch.Tensor):
    """Stands for a sample's one image as it is by now, so it suits only code that never looks at an earlier state.

    A routed kernel records on it and returns it. Any other torch call gets the finished pixels.
    """

    sample: Sample

    @staticmethod
    def of(sample: Sample) -> "Pending":
        pending = _NOTHING.as_subclass(Pending)
        pending.sample = sample
        return pending

    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        return self.sample.shape(0)

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return self.sample.leaves[0].ndim

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        return self.sample.dtype(0)

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self.sample.leaves[0].device

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(Pending, lambda pending: pending.sample.value(), (args, kwargs or {}))
        return function(*args, **kwargs)

    def settle(self, result: Any) -> None:
        """Takes what the other library's code returned."""
        if result is not self:
            self.sample.replace(result)
