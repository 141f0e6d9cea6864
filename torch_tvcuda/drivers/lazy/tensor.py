"""The tensor that other code sees in the place of a node."""

import operator
from collections import UserDict
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from torch import Tensor

from ..._compat.pytorch import without_storage
from ...engine.constants import DTYPES, Unsupported
from ...operations.records import ARGUMENT_ERRORS
from ...sources.tensors import check_covered
from .nodes import Node, compute_together


def _of_ghost(name: str) -> Any:
    return property(lambda self: getattr(self.node.ghost, name))


class Lazy(Tensor):
    """A handler takes a torch function's arguments. It raises Unsupported to have the real function called."""

    HANDLERS: ClassVar[dict[Any, Callable[..., Any]]] = {}
    node: Node

    @staticmethod
    def of(node: Node) -> "Lazy":
        lazy = without_storage(Lazy, node.ghost, node.device)
        lazy.node = node
        return lazy

    # Reading these through __torch_function__ would take several times as long.
    shape, ndim, dtype, size, stride, dim, numel, is_contiguous, is_floating_point = map(
        _of_ghost, ("shape", "ndim", "dtype", "size", "stride", "dim", "numel", "is_contiguous", "is_floating_point")
    )
    device = property(lambda self: self.node.device)
    is_cpu = property(lambda self: self.node.device.type == "cpu")
    is_cuda = property(lambda self: self.node.device.type == "cuda")

    def __len__(self) -> int:
        return len(self.node.ghost)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def waiting(self) -> Node:
        if self.node.owner().is_exposed:
            raise Unsupported("other code may change it")
        return self.node

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (handler := cls.HANDLERS.get(function)) is not None:
            try:
                return handler(*args, **kwargs or {})
            except ARGUMENT_ERRORS:
                pass  # torch either covers the call or raises its own error
        return call_on_real(function, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """For the few calls that pass __torch_function__ by, such as torch.tensor."""
        return call_on_real(function, args, kwargs or {})


def handles(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        Lazy.HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def needs(holds: bool) -> None:
    if not holds:
        raise Unsupported("torch is to make this call")


def call_on_real(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    return function(*computed(arguments), **computed(keywords))


class Inputs:
    """The tensors that one call has been given. Nothing reads them any more after `finish`."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []

    def lazy(self, value: Any) -> Any:
        """A tensor that the kernels take becomes a Lazy, and anything else stays."""
        if type(value) is not Tensor or value.dtype not in DTYPES or value.requires_grad or value.numel() == 0:
            return value
        try:
            check_covered(value)
        except Unsupported:
            return value
        self._nodes.append(node := Node.of(value))
        return Lazy.of(node)

    def finish(self) -> None:
        """Computes what the other code has kept for itself."""
        for node in self._nodes:
            node.expose()


def computed(value: Any) -> Any:
    """Replaces each Lazy in lists, tuples and dicts. torch's tree_map would leave a cycle that keeps the results."""
    if (kind := type(value)) is Lazy:
        return value.node.expose()
    if kind is slice:
        return slice(*computed((value.start, value.stop, value.step)))
    if isinstance(value, (list, tuple)):
        compute_together([each.node for each in value if type(each) is Lazy])
        items = list(map(computed, value))
        if all(map(operator.is_, items, value)):
            return value
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if kind is dict:
        return {key: computed(each) for key, each in value.items()}
    if isinstance(value, UserDict):  # as transformers' results are
        value.data = computed(value.data)
    return value
