"""Says how a pipeline runs on an example."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._compat.pytorch import OPERATOR_TYPES, tree_leaves, tree_map
from .compose import Compose
from .drivers.batch.batch import Batch
from .drivers.batch.pillow import PillowColumn
from .drivers.batch.pixels import PixelColumn
from .drivers.checked import CheckedSample
from .drivers.generators import Randomness
from .drivers.rules import RULES, why_opaque
from .drivers.sample import Sample
from .drivers.walk import run_sample
from .engine.constants import Dialect, Opcode, Unsupported
from .engine.each import Each, smaller
from .engine.launch import Launch
from .engine.plan import Plan
from .engine.reach import box_read_by
from .engine.stages import Erase, Paste, Resize
from .sources.arrays import is_foreign, is_read_only
from .sources.jpeg import Box, JpegFile
from .sources.pillow import FilePlan


@dataclass(frozen=True)
class KernelLaunch:
    """`bytes_read` counts the source pixels that the result covers, without a filter's margin.

    Inside code that runs as it is, it counts the whole source.
    """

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


def explain(pipeline: Callable[..., Any] | Sequence[Callable[..., Any]], example: Any, *targets: Any) -> Explanation:
    """Runs a Compose, any callable or a list of them on a copy of its arguments, and reports what it took.

    A random pipeline is explained for its next draw. Its generator and torch's CPU generator are left as they were.
    """
    listener, inputs = _Listener(), tree_map(_copied, (example, *targets))
    with torch.random.fork_rng(devices=[]), listener:
        if type(pipeline) is Compose and why_opaque(pipeline, RULES[Compose]) is None:
            randomness = None if pipeline.generator is None else Randomness(pipeline.generator.clone_state())
            observers = (functools.partial(kind, listener) for kind in (_ObservedBatch, _ObservedCheckedSample))
            pipeline.run_observed(inputs, pipeline.layout, randomness, *observers)
        else:
            sample = _ObservedSample(listener, inputs, (Unsupported,))
            run_sample(pipeline if isinstance(pipeline, Sequence) else [pipeline], sample)
    return listener.explanation


def _copied(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return copy.deepcopy(leaf if leaf.is_leaf else leaf.detach().requires_grad_())
    return copy.deepcopy(leaf) if is_foreign(leaf) and not is_read_only(leaf) else leaf


class _Listener(TorchFunctionMode):
    """Also hears the operators that other code calls, for which we have no plan to describe."""

    def __init__(self) -> None:
        super().__init__()
        self.explanation, self._listens = Explanation(), True

    @contextlib.contextmanager
    def told(self, launches: list[KernelLaunch]) -> Iterator[None]:
        self.explanation.entries += launches
        self._listens = False
        yield
        self._listens = True

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        namespace, _, name = str(function).partition(".") if isinstance(function, OPERATOR_TYPES) else ("", "", "")
        if self._listens and namespace.startswith("tvcuda") and not name.startswith(("upload", "draw_")):
            sources = tree_leaves(args[1] if "_into" in name else args[0])
            self.explanation.entries.append(_heard(name, sources, tree_leaves(args[0] if result is None else result)))
        return result


def _heard(name: str, sources: list[torch.Tensor], results: list[torch.Tensor]) -> KernelLaunch:
    def summary(tensors: list[torch.Tensor]) -> str:
        sizes = {_size(*each.shape[-2:]) if each.ndim > 2 else "statistics" for each in tensors}
        return f"{sizes.pop() if len(sizes) == 1 else 'each its own size'} {_name(tensors[0].dtype)}"

    family, work = name.partition(".")[0].removesuffix("_into"), f"read {summary(sources)}, write {summary(results)}"
    return KernelLaunch(family, work, *(sum(each.nbytes for each in side) for side in (sources, results)))


class _ObservedSample(Sample):
    def __init__(self, listener: _Listener, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.listener = listener

    def branch(self, image: torch.Tensor) -> Sample:
        return _ObservedSample(self.listener, (image,), self.handed_back)

    def run_plans(self) -> None:
        launches = []
        for plan in self.plans.values():
            if type(plan) is FilePlan and (plan.launches[0].crops or not plan.is_view()):
                launches += _decoding([plan.file], [box_read_by(plan.launches[0])])
            launches += _launches(plan, torch.tensor(math.prod(plan.source.shape[:-3])))
        with self.listener.told(launches):
            super().run_plans()

    def fall_back(self, what: object, reason: str) -> None:
        super().fall_back(what, reason)
        self.listener.explanation.entries.append(_fallback(what, reason))


class _ObservedCheckedSample(_ObservedSample, CheckedSample):
    pass


class _ObservedBatch(Batch):
    def __init__(self, listener: _Listener, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.listener = listener

    def run_plan(self, column: PixelColumn) -> None:
        frames = torch.tensor([math.prod(shape) for shape in column.leading]).expand(self.count)
        launches = _launches(column.plan, frames)
        if isinstance(column, PillowColumn) and launches:
            first = next(launch for launch in column.plan.launches if launch.family != "view")
            launches[:0] = _decoding(column.files, column.for_each_image(*box_read_by(first)))
        with self.listener.told(launches):
            super().run_plan(column)

    def fall_back(self, transform: Any, reason: str) -> None:
        self.listener.explanation.entries.append(_fallback(transform, reason))


def _fallback(what: object, reason: str) -> Fallback:
    return Fallback(what if isinstance(what, str) else getattr(what, "__name__", type(what).__name__), reason)


def _decoding(files: Sequence[JpegFile | None], boxes: Sequence[Box]) -> list[KernelLaunch]:
    crops = [(file, height * width) for file, (_, _, height, width) in zip(files, boxes) if file is not None]
    if not crops:
        return []
    share = sum(pixels for _, pixels in crops) / sum(file.height * file.width for file, _ in crops)
    work = f"{share:.0%} of the pixels of {len(crops)} JPEG file{'s' * (len(crops) > 1)}"
    read, written = sum(len(file.data) for file, _ in crops), sum(file.channels * pixels for file, pixels in crops)
    return [KernelLaunch("decode", work, read, written)]


def _launches(plan: Plan, frames: torch.Tensor) -> list[KernelLaunch]:
    dtypes = [plan.source.dtype, *(launch.dtype for launch in plan.launches)]
    found = []
    for launch, dtype in zip(plan.launches, dtypes):
        if alternatives := launch.alternatives:
            shares = [frames * other.active for other in alternatives]
            shares.append(frames - sum(shares))
            found += [_describe(each, share, dtype) for each, share in zip([*alternatives, launch], shares)]
        elif launch.family != "view":
            found.append(_describe(launch, frames, dtype))
    return found


def _describe(launch: Launch, frames: torch.Tensor, source_dtype: torch.dtype) -> KernelLaunch:
    """`frames` counts the images, or those of each sample."""
    height, width, core = launch.source_y.length, launch.source_x.length, launch.core
    pixel_bytes = launch.channels * launch.dtype.itemsize
    if isinstance(core, (Paste, Erase)):
        size = int((frames * core.box.height * core.box.width).sum()) * pixel_bytes
        return KernelLaunch(launch.family, f"overwrite {_size(*core.box[2:])}", core.values.nbytes, size)
    read = frames.double() * smaller(height, launch.box[2]) * smaller(width, launch.box[3])
    work = [f"{'pad to' if launch.pads else 'read'} {_size(height, width)} {_name(source_dtype)}"]
    if isinstance(core, Resize):
        work.append(f"resize to {_size(core.height, core.width)}")
        read = read * launch.y.length * launch.x.length / core.height / core.width
    if launch.flips:
        work.append("flip")
    for step in launch.steps:
        codes = torch.as_tensor(step.opcode).unique().tolist()
        work.append(" or ".join(_STEP_NAMES[code % Dialect.V1] for code in codes if code != Opcode.ROUND) or "round")
    work.append(f"write {_size(launch.y.length, launch.x.length)} {_name(launch.dtype)}")
    bytes_read = round(float(read.sum())) * launch.source_channels * source_dtype.itemsize
    bytes_written = int((frames * launch.y.length * launch.x.length).sum()) * pixel_bytes
    return KernelLaunch(launch.family, ", ".join(work), bytes_read, bytes_written)


_STEP_NAMES = {code: name.lower().replace("_", " ") for name, code in vars(Opcode).items() if name.isupper()}


def _size(height: Each, width: Each) -> str:
    return "each its own size" if torch.is_tensor(height) or torch.is_tensor(width) else f"{height}x{width}"


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
