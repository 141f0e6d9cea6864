"""Says how a pipeline runs on an example."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ..launch import Launch
from ..stages import Operation, Paste, Resize, Unsupported
from . import driver
from .sample import Sample


@dataclass(frozen=True)
class KernelLaunch:
    """`bytes_read` counts the source pixels that the result covers, without a filter's margin."""

    family: str
    work: str
    bytes_read: int
    bytes_written: int

    def __str__(self) -> str:
        return f"{self.family}: {self.work}; reads {self.bytes_read:,} bytes, writes {self.bytes_written:,}"


@dataclass(frozen=True)
class Fallback:
    name: str
    reason: str

    def __str__(self) -> str:
        return f"not fused: {self.name} runs as it is, because {self.reason}"


@dataclass
class Explanation:
    """Launches and fallbacks in the order that they run. Print it."""

    entries: list[KernelLaunch | Fallback] = field(default_factory=list)

    @property
    def launches(self) -> list[KernelLaunch]:
        return [entry for entry in self.entries if isinstance(entry, KernelLaunch)]

    @property
    def fallbacks(self) -> list[Fallback]:
        return [entry for entry in self.entries if isinstance(entry, Fallback)]

    def __repr__(self) -> str:
        launches, fallbacks = len(self.launches), len(self.fallbacks)
        title = f"{launches} launch{'es' * (launches != 1)}, {fallbacks} fallback{'s' * (fallbacks != 1)}"
        return "\n".join([title, *(f"  {number}. {entry}" for number, entry in enumerate(self.entries, 1))])


def explain(pipeline: Callable[..., Any] | Sequence[Callable[..., Any]], example: Any) -> Explanation:
    """Runs a Compose, a transform or a list of them on a copy of `example`, and reports what it took.

    A random pipeline is explained for its next draw. torch's CPU generator is left as it was.
    """
    sample = _Observed(
        tree_map_only(torch.Tensor, lambda tensor: copy.deepcopy(_detached(tensor)), example), Explanation()
    )
    with torch.random.fork_rng(devices=[]):
        driver.run(pipeline if isinstance(pipeline, Sequence) else [pipeline], sample)
    return sample.explanation


def _detached(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_leaf else tensor.detach().requires_grad_()


class _Observed(Sample):
    def __init__(self, example: Any, explanation: Explanation) -> None:
        super().__init__((example,), (Unsupported,))
        self.explanation = explanation

    def branch(self, image: torch.Tensor) -> Sample:
        return _Observed(image, self.explanation)

    def run_plans(self) -> None:
        for plan in self.plans.values():
            dtype, images = plan.source.dtype, math.prod(plan.source.shape[:-3])
            for launch in plan.launches:
                if launch.family != "view":
                    self.explanation.entries.append(_describe(launch, images, dtype))
                dtype = launch.dtype
        super().run_plans()

    def fall_back(self, what: object, reason: str) -> None:
        super().fall_back(what, reason)
        name = what if isinstance(what, str) else getattr(what, "__name__", type(what).__name__)
        self.explanation.entries.append(Fallback(name, reason))


def _describe(launch: Launch, images: int, source_dtype: torch.dtype) -> KernelLaunch:
    height, width, core = launch.source_y.length, launch.source_x.length, launch.core
    if isinstance(core, Paste):
        size = images * launch.channels * core.box.height * core.box.width * launch.dtype.itemsize
        return KernelLaunch(launch.family, f"overwrite {core.box.height}x{core.box.width}", core.values.nbytes, size)
    read = float(min(height, launch.box[2]) * min(width, launch.box[3]))
    written = launch.y.length * launch.x.length
    work = [f"{'pad to' if launch.pads else 'read'} {height}x{width} {_name(source_dtype)}"]
    if isinstance(core, Resize):
        work.append(f"resize to {core.height}x{core.width}")
        read *= written / (core.height * core.width)
    if launch.flips:
        work.append("flip")
    work += [_STEP_NAMES[step.operation] for step in launch.steps]
    work.append(f"write {launch.y.length}x{launch.x.length} {_name(launch.dtype)}")
    bytes_read = round(read) * images * launch.source_channels * source_dtype.itemsize
    return KernelLaunch(
        launch.family, ", ".join(work), bytes_read, written * images * launch.channels * launch.dtype.itemsize
    )


_STEP_NAMES = {code: name.lower().replace("_", " ") for name, code in vars(Operation).items() if name.isupper()}


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
