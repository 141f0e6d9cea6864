"""A sample in our own Compose, which finds its image by the rule of inputs/reading.py and not by torchvision's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, TVTensor

from .._compat.pytorch import keystr, tree_flatten_with_path, tree_map_only
from .._compat.vision import is_pure_tensor
from ..engine.constants import Unsupported
from ..inputs.packed import Packed
from ..inputs.reading import Reading, called, read
from ..sources.arrays import channels_first, is_foreign, is_read_only
from .rules import converts, nearest_rule
from .sample import Sample


class CheckedSample(Sample):
    """It is read when a transform first needs an image, since the user's own steps before that may take anything."""

    _was_retyped = False

    def __init__(self, inputs: tuple[Any, ...], pipeline: Sequence[Any]) -> None:
        super().__init__(inputs, (Unsupported,))
        self.pipeline = pipeline

    def replace(self, value: Any) -> None:
        super().replace(value)
        self._reading: Reading | None = None
        self._lent: tuple[int, int] | None = None  # the index and rank of an array that a later step will convert

    def value(self) -> Any:
        if self._lent is not None:
            self.run_plans()
            (index, rank), self._lent = self._lent, None
            pixels = self.leaves[index].movedim(0, -1)
            self.leaves[index] = (pixels.squeeze(-1) if rank == 2 else pixels).numpy()
        return super().value()

    def meet(self, transform: Any) -> None:
        if self._was_retyped:
            self._reading = None
        rule = nearest_rule(transform)
        self._was_retyped = rule.retypes
        if rule.converts_arrays:
            # They may return a view, which a later step may write to.
            if self._lent is not None or any(isinstance(leaf, np.ndarray) for leaf in self.flatten()):
                self.replace(tree_map_only(np.ndarray, _writable, self.value()))
        elif rule.needs_image:
            reading = self._read()
            if any(type(leaf) is Packed for leaf in self.leaves):
                raise TypeError("a Packed needs per_sample=True")
            if reading.image is None and not any(isinstance(leaf, TVTensor) for leaf in self.leaves):
                kinds = ", ".join(sorted({type(leaf).__name__ for leaf in self.leaves})) or "nothing"
                raise TypeError(f"{type(transform).__name__} found no image, tensor or array in a sample of {kinds}")
            if problem := (rule.moves_pixels and reading.lookalike) or reading.doubt:
                raise ValueError(problem)
            if reading.image is not None and is_foreign(self.leaves[reading.image]):
                self._import(reading.image)

    def _read(self) -> Reading:
        if self._reading is None:
            leaves = self.flatten()
            is_last = any(isinstance(leaf, np.ndarray) for leaf in leaves) and converts(self.pipeline)
            self._reading = read(leaves, self._name_of, None, is_last)
        return self._reading

    def _name_of(self, index: int) -> str:
        path, _ = tree_flatten_with_path(self._value)[0][index]
        return f"argument {keystr(path[:1])[1:-1]}{keystr(path[1:])}" if self.unpacks else f"the sample{keystr(path)}"

    def _import(self, index: int) -> None:
        array, layout = self.leaves[index], None
        if isinstance(array, np.ndarray) and converts(self.pipeline):
            self._lent, array, layout = (index, array.ndim), np.atleast_3d(array), "HWC"
        image = channels_first(array, layout)  # type: ignore[arg-type]
        self.leaves[index] = image.clone() if is_read_only(array) else image

    def shown(self) -> list[Any]:
        image = self._read().image
        return [None if index != image and is_pure_tensor(leaf) else leaf for index, leaf in enumerate(self.leaves)]

    def call(self, transform: Callable[..., Any], reason: str) -> None:
        if self._lent is None or not nearest_rule(transform).needs_image:
            return super().call(transform, reason)
        lent, count, self._lent = self._lent, len(self.leaves), None
        super().call(transform, reason)
        if len(self.flatten()) == count:
            self._lent, self.is_lone_image = lent, False

    def _called(self, transform: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
        return transform(*inputs) if self.is_lone_image else called(transform, inputs)

    def after_expanding(self) -> None:
        # torchvision rounds a canvas in other steps than its image, and may end a pixel off.
        image = self._read().image
        for leaf in self.leaves if image is not None else ():
            if isinstance(leaf, (BoundingBoxes, KeyPoints)):
                leaf.canvas_size = tuple(v2.functional.get_size(self.placeholder(image)))  # type: ignore[arg-type]


def _writable(array: np.ndarray) -> np.ndarray:
    return array.copy() if is_read_only(array) else array


def copied(value: Any) -> Any:
    return tree_map_only(
        (torch.Tensor, np.ndarray), lambda each: each.clone() if torch.is_tensor(each) else each.copy(), value
    )
