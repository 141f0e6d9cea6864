from collections.abc import Sequence
from typing import Any

import torch
from torchvision.transforms import v2

from ..batch import driver as batch_driver
from ..batch.batch import Batch
from ..batch.capture import Capturing
from ..batch.rules import rule
from ..interchange import Layout
from ..stages import Unsupported
from ..stream import HOLDS_NO_GENERATOR, Stream
from ..tracing import is_exporting, is_for_onnx
from . import driver, fixed, steps
from .checked import CheckedSample, copied
from .foreign import holds_arrays, run_adapted


class Compose(v2.Compose):
    """torchvision's v2.Compose, fused into as few launches as give the same pixels. It needs no enable().

    With `per_sample`, it takes a batch, dense or a list, and draws for each image apart. With a `generator`, every
    draw follows from that one's state, and torch's own generators are left alone. An image may be any DLPack
    producer, and `layout`, here or in the call, may say that channels come last.
    """

    __module__ = "torch_tvcuda"  # pickles name the class by its public path

    per_sample = False
    layout: Layout = None
    _stream: Stream | None = None

    def __init__(
        self,
        transforms: Sequence[driver.Transform] | driver.Transform,
        *,
        per_sample: bool = False,
        generator: torch.Generator | None = None,
        layout: Layout = None,
    ) -> None:
        is_one = callable(transforms) and not isinstance(transforms, Sequence)
        super().__init__([transforms] if is_one else transforms)
        self.per_sample, self.generator, self.layout = per_sample, generator, layout

    @property
    def generator(self) -> torch.Generator | None:
        return None if self._stream is None else self._stream.generator

    @generator.setter
    def generator(self, generator: torch.Generator | None) -> None:
        self._stream = None if generator is None else Stream.of(generator)

    def forward(self, *inputs: Any, layout: Layout = None) -> Any:
        return self.run_observed(inputs, layout or self.layout, self._stream)

    def run_observed(self, inputs: tuple[Any, ...], layout: Layout, stream: Stream | None, *observers: Any) -> Any:
        if layout is None and (not any(map(holds_arrays, inputs)) or steps.takes_arrays(self.transforms)):
            return run(self.transforms, inputs, self.per_sample, stream, *observers)

        def run_on_tensors(transforms: Sequence[driver.Transform], tensors: tuple[Any, ...]) -> Any:
            return run(transforms, tensors, self.per_sample, stream, *observers)

        return run_adapted(run_on_tensors, self.transforms, inputs, layout, self.per_sample)


def run(
    transforms: Sequence[driver.Transform],
    inputs: tuple[Any, ...],
    per_sample: bool,
    stream: Stream | None,
    batch_type: Any = Batch,
    sample_type: Any = CheckedSample,
) -> Any:
    if stream is not None and not torch.compiler.is_dynamo_compiling() and is_exporting():
        raise ValueError(HOLDS_NO_GENERATOR)
    # Without draws a batch is as one sample, which torchvision can take.
    per_sample = per_sample and not (is_for_onnx() and not driver.is_random(transforms))
    batch = batch_type(inputs, stream, transforms) if per_sample else None
    is_batch = batch is not None and not batch.is_one_sample()
    if torch.compiler.is_dynamo_compiling() and not (
        batch.is_traceable() and batch_driver.is_traceable(transforms)
        if batch is not None and is_batch
        else stream is None
    ):
        return _run_outside_graph(transforms, inputs, per_sample, stream)
    if batch is not None and is_batch:
        if batch.is_empty():
            return inputs if len(inputs) > 1 else inputs[0]
        batch.begin()
        if batch.dice.captured:
            with Capturing():
                return _walked(transforms, batch)
        return _walked(transforms, batch)
    if per_sample and steps.may_overwrite(transforms):
        inputs = copied(inputs)
    if stream is not None:
        with stream.lent(steps.runs_other_code(transforms)):
            return driver.run(transforms, sample_type(inputs, transforms))
    result = fixed.run_if_fixed(transforms, inputs, (Unsupported,)) if sample_type is CheckedSample else None
    return driver.run(transforms, sample_type(inputs, transforms)) if result is None else result


def _walked(transforms: Sequence[driver.Transform], batch: Batch) -> Any:
    batch_driver.walk(transforms, batch)
    return batch.value()


_run_outside_graph = torch.compiler.disable(run)


@rule(Compose)
def _nested(transform: Compose, batch: Batch) -> None:
    if transform._stream is not None or transform.layout is not None:
        raise Unsupported("it has a generator or a layout of its own")
    batch_driver.sequence(transform, batch)


driver.add_sequence(Compose)
