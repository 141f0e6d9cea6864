from typing import Any

from torchvision.transforms import v2

from ..stages import Unsupported
from . import driver
from .sample import Sample


class Compose(v2.Compose):
    """torchvision's v2.Compose, fused into as few launches as give the same pixels. It needs no enable()."""

    __module__ = "torch_tvcuda"  # pickles name the class by its public path

    def forward(self, *inputs: Any) -> Any:
        return driver.run(self.transforms, Sample(inputs, (Unsupported,)))


driver.add_sequence(Compose)
