"""The calls on a Lazy that only say where its values go: views, reshapes, joins, pads and copies."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._compat.pytorch import suggest_memory_format
from .ghosts import Literals, dense_ghost, has_usual_order, viewed
from .nodes import Joined, Node, Padded, Rearranged, View, empty_as
from .pixels import planar
from .tensor import Lazy, handles, needs
from .writes import Writes


def _viewed(node: Node, function: Any, arguments: Any, keeps_order: bool) -> Node:
    ghost, take = viewed(node.ghost, function, Literals.of(arguments))
    return Rearranged(ghost, node.device, [node]) if take is None else View(ghost, node, take, keeps_order)


def _viewing(function: Any, keeps_order: bool) -> Callable[..., Lazy]:
    return lambda lazy, *arguments: Lazy.of(_viewed(lazy.waiting(), function, arguments, keeps_order))


for _name in ("reshape", "view", "flatten", "squeeze", "unsqueeze", "permute", "transpose", "expand", "unfold"):
    _handler = _viewing(getattr(Tensor, _name), _name not in ("permute", "transpose", "expand", "unfold"))
    handles(getattr(Tensor, _name), getattr(torch, _name, None))(_handler)


@handles(Tensor.__getitem__)
def _indexed(lazy: Any, index: Any) -> Lazy:
    # A list would pick values, and not view them.
    parts = index if type(index) is tuple else (index,)
    needs(type(lazy) is Lazy and not any(isinstance(part, Sequence) for part in parts))
    return Lazy.of(_viewed(lazy.waiting(), Tensor.__getitem__, (index,), True))


@handles(Tensor.contiguous)
def _contiguous(lazy: Lazy) -> Lazy:
    if lazy.is_contiguous():
        return lazy
    if lazy.ndim in (3, 4) and lazy.shape[-3] == 3 and lazy.stride(-3) == 1:
        return planar(lazy)
    return Lazy.of(Rearranged(dense_ghost(lazy.shape, lazy.dtype), lazy.device, [lazy.waiting()]))


def _joined(nodes: list[Node], dim: int) -> Lazy:
    first = nodes[0].ghost
    needs(type(dim) is int and -first.ndim <= dim < first.ndim)
    dim, shapes = dim % first.ndim, [node.ghost.shape for node in nodes]
    kinds = {(len(shape), shape[:dim], shape[dim + 1 :]) for shape in set(shapes)}
    needs(len(kinds) == 1 and len({(node.ghost.dtype, node.device) for node in nodes}) == 1)
    needs(all(has_usual_order(node.ghost) for node in nodes))
    is_last = all(suggest_memory_format(node.ghost) != torch.contiguous_format for node in nodes)
    shape = (*first.shape[:dim], sum(shape[dim] for shape in shapes), *first.shape[dim + 1 :])
    ghost = dense_ghost(shape, first.dtype, suggest_memory_format(first) if is_last else torch.contiguous_format)
    return Lazy.of(Joined(ghost, nodes, dim))


def _nodes_of(tensors: Sequence[Any]) -> list[Node]:
    needs(all(type(each) is Lazy for each in tensors))
    return [each.waiting() for each in tensors]


@handles(torch.cat, torch.concat)
def _cat(tensors: Sequence[Any], dim: int = 0) -> Lazy:
    return _joined(_nodes_of(tensors), dim)


@handles(torch.stack)
def _stack(tensors: Sequence[Any], dim: int = 0) -> Lazy:
    needs(dim == 0 or all(each.is_contiguous() for each in tensors))
    return _joined([_viewed(node, Tensor.unsqueeze, (dim,), True) for node in _nodes_of(tensors)], dim)


@handles(torch.nn.functional.pad)
def _padded(lazy: Lazy, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Lazy:
    node, fill = lazy.waiting(), value or 0
    needs(mode == "constant" and type(fill) in (int, float) and (lazy.is_floating_point() or fill in range(256)))
    needs(abs(fill) < 1 << 15 and all(type(each) is int and each >= 0 for each in pad) and len(pad) <= 2 * lazy.ndim)
    margins = [*[(0, 0)] * (lazy.ndim - len(pad) // 2), *reversed(list(zip(pad[::2], pad[1::2], strict=True)))]
    needs(has_usual_order(node.ghost) if any(pad) else lazy.is_contiguous())  # without margins, torch keeps its strides
    shape = [before + side + after for side, (before, after) in zip(lazy.shape, margins)]
    return Lazy.of(
        Padded(dense_ghost(tuple(shape), lazy.dtype, suggest_memory_format(node.ghost)), node, margins, fill)
    )


@handles(Tensor.copy_)
def _copied(out: Any, lazy: Any) -> Tensor:
    needs(type(out) is Tensor and not out.requires_grad and 0 not in out.stride())
    needs((out.shape, out.dtype, out.device) == (lazy.shape, lazy.dtype, lazy.device))
    with Writes() as writes:
        lazy.waiting().write(out, writes)
    return out


@handles(Tensor.new_full)
def _filled(lazy: Lazy, size: Sequence[int], fill: float) -> Tensor:
    return empty_as(dense_ghost(tuple(size), lazy.dtype), lazy.device).fill_(fill)


@handles(torch.zeros_like)
def _zeros_like(lazy: Lazy, dtype: torch.dtype | None = None) -> Tensor:
    needs(lazy.stride(-1) == 1 and has_usual_order(lazy.waiting().ghost))
    return empty_as(dense_ghost(lazy.shape, dtype or lazy.dtype), lazy.device).zero_()
