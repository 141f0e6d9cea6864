"""Our Compose, which picks the driver for a call."""

from collections.abc import Sequence
from typing import Any

import torch
from torchvision.transforms import v2

from ._compat.pytorch import tree_map_only
from ._compat.tracing import is_exporting, is_for_onnx
from .drivers.batch.batch import Batch
from .drivers.batch.capture import Capturing
from .drivers.batch.walk import is_traceable, walk_batch
from .drivers.checked import CheckedSample, copied
from .drivers.generators import HOLDS_NO_GENERATOR, Randomness
from .drivers.remembered import run_remembered
from .drivers.rules import Transform, may_overwrite, runs_other_code, takes_arrays
from .drivers.sample import Sample
from .drivers.walk import is_random, run_sample, walk
from .engine.constants import Unsupported
from .inputs.adapting import holds_arrays, run_adapted
from .inputs.packed import Packed
from .sources.arrays import Layout
from .transforms.base import rule
from .transforms.containers import Steps


class Compose(v2.Compose):
    """torchvision's v2.Compose, fused into as few launches as give the same pixels. It needs no enable().

    With `per_sample`, it takes a batch, dense or a list, and draws for each image apart. With a `generator`, every
    draw follows from that one's state, and torch's own generators are left alone. An image may be any DLPack
    producer, and `layout`, here or in the call, may say that channels come last. With a `device`, a batch moves
    there in one copy, and is transformed there.
    """

    __module__ = "torch_tvcuda"  # pickles name the class by its public path

    per_sample = False
    layout: Layout = None
    device: torch.device | None = None
    _stream: Randomness | None = None  # the name that stored pickles have for it

    def __init__(
        self,
        transforms: Sequence[Transform] | Transform,
        *,
        per_sample: bool = False,
        generator: torch.Generator | None = None,
        layout: Layout = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        if device is not None and not per_sample:
            raise ValueError("device needs per_sample=True, since it moves a whole batch")
        is_one = callable(transforms) and not isinstance(transforms, Sequence)
        super().__init__([transforms] if is_one else transforms)
        self.per_sample, self.generator, self.layout = per_sample, generator, layout
        self.device = None if device is None else torch.device(device)

    @property
    def generator(self) -> torch.Generator | None:
        return None if self._stream is None else self._stream.generator

    @generator.setter
    def generator(self, generator: torch.Generator | None) -> None:
        self._stream = None if generator is None else Randomness.of(generator)

    def forward(self, *inputs: Any, layout: Layout = None) -> Any:
        return self.run_observed(inputs, layout or self.layout, self._stream)

    def run_observed(
        self, inputs: tuple[Any, ...], layout: Layout, randomness: Randomness | None, *observers: Any
    ) -> Any:
        def run(transforms: Any, tensors: Any) -> Any:
            if self.device is not None:
                return _run_on(self.device, transforms, tensors, randomness, *observers)
            return _run(transforms, tensors, self.per_sample, randomness, None, *observers)

        if layout is None and (not any(map(holds_arrays, inputs)) or takes_arrays(self.transforms)):
            return run(self.transforms, inputs)
        return run_adapted(run, self.transforms, inputs, layout, self.per_sample)


def _run(
    transforms: Sequence[Transform],
    inputs: tuple[Any, ...],
    per_sample: bool,
    randomness: Randomness | None,
    device: torch.device | None = None,
    batch_type: Any = Batch,
    sample_type: Any = CheckedSample,
) -> Any:
    if randomness is not None and not torch.compiler.is_dynamo_compiling() and is_exporting():
        raise ValueError(HOLDS_NO_GENERATOR)
    # Without draws a batch is as one sample, which torchvision can take.
    per_sample = per_sample and not (is_for_onnx() and not is_random(transforms))
    batch = batch_type(inputs, randomness, transforms, device) if per_sample else None
    is_batch = batch is not None and not batch.is_one_sample()
    if torch.compiler.is_dynamo_compiling() and not (
        batch.is_traceable() and is_traceable(transforms) if batch is not None and is_batch else randomness is None
    ):
        return _run_outside_graph(transforms, inputs, per_sample, randomness)
    if batch is not None and is_batch:
        if batch.is_empty():
            return inputs if len(inputs) > 1 else inputs[0]
        batch.begin()
        if batch.draws.captured:
            with Capturing():
                return _walked(transforms, batch)
        return _walked(transforms, batch)
    if per_sample and may_overwrite(transforms):
        inputs = copied(inputs)
    if randomness is not None:
        with randomness.lent(runs_other_code(transforms)):
            return run_sample(transforms, sample_type(inputs, transforms))
    result = run_remembered(transforms, inputs, (Unsupported,)) if sample_type is CheckedSample else None
    return run_sample(transforms, sample_type(inputs, transforms)) if result is None else result


@torch.compiler.disable
def _run_on(
    device: torch.device, transforms: Sequence[Transform], inputs: tuple[Any, ...], randomness: Any, *observers: Any
) -> Any:
    device = torch.empty(0, device=device).device  # with its index
    # Files stay, since only their crops are to move.
    inputs = tree_map_only(
        Packed, lambda packed: packed if packed.holds_files() else packed.to(device, device.type == "cuda"), inputs
    )
    result = _run(transforms, inputs, True, randomness, device, *observers)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), result)  # for one sample, which stayed


def _walked(transforms: Sequence[Transform], batch: Batch) -> Any:
    walk_batch(transforms, batch)
    return batch.value()


_run_outside_graph = torch.compiler.disable(_run)


@rule(v2.Compose, Compose)
class _Compose(Steps):
    def __init__(self, kind: type) -> None:
        super().__init__(kind)
        self.entry = None if kind is Compose else "forward"

    def record(self, transform: Any, sample: Sample) -> None:
        if _has_options(transform) or transform.__dict__.get("per_sample"):
            return sample.call(transform, "it has options of its own")
        walk(transform.transforms, sample)

    def apply_many(self, transform: Any, batch: Batch) -> None:
        if _has_options(transform):
            raise Unsupported("it has a generator, a layout or a device of its own")
        walk_batch(transform.transforms, batch)


def _has_options(transform: Any) -> bool:
    return any(transform.__dict__.get(name) is not None for name in ("_stream", "layout", "device"))
