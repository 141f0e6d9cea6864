"""The tensors that a program has asked for, each of which can write itself into any place."""

import weakref
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from ...engine.memory import empty_result
from ...engine.plan import Plan
from ...engine.stages import Crop, Stage
from .ghosts import Literals, ghost_of, viewed
from .writes import Writes, copy_patches


class Node:
    """`ghost` has the shape, strides and dtype, on the meta device. This base holds a tensor that exists already."""

    viewed_node: "Node | None" = None
    is_exposed = False  # whether other code holds its memory, and so may change it

    def __init__(self, ghost: Tensor, device: torch.device, parents: Sequence["Node"] = ()) -> None:
        self.ghost, self.device, self.parents = ghost, device, parents
        self.known: Tensor | None = None
        self.user_references: list[weakref.ref[Node]] = []
        for parent in parents:
            parent.user_references.append(weakref.ref(self))

    @staticmethod
    def of(tensor: Tensor) -> "Node":
        node = Node(ghost_of(tensor), tensor.device)
        node.known = tensor
        return node

    def users(self) -> Iterator["Node"]:
        return (user for reference in self.user_references if (user := reference()) is not None)

    def is_read(self) -> bool:
        return any(user.viewed_node is None or user.is_read() for user in self.users())

    def owner(self) -> "Node":
        """The node whose memory this one has."""
        return self.viewed_node or self

    def expose(self) -> Tensor:
        """The tensor, for code that may change it. All that is to be made from it is made first."""
        if not (owner := self.owner()).is_exposed:
            owner.value()
            owner.finish_users()
            owner.is_exposed = True
        self.ghost = self.value()  # whose shape that code may change too
        return self.ghost

    def finish_users(self) -> None:
        for user in list(self.users()):
            user.value()
            if user.viewed_node:
                user.finish_users()

    def value(self) -> Tensor:
        if self.known is None:
            self.known = self.compute()
            self.parents = self.parents if self.viewed_node else ()
        return self.known

    def compute(self) -> Tensor:
        out = empty_as(self.ghost, self.device)
        with Writes() as writes:
            self.write_anew(out, writes)
        return out

    def is_needed_once(self) -> bool:
        return self.known is None and (len(self.user_references) < 2 or len(list(self.users())) < 2)

    def write(self, out: Tensor, writes: Writes) -> None:
        if self.is_needed_once():
            self.write_anew(out, writes)
        else:
            out.copy_(self.value())

    def write_anew(self, out: Tensor, writes: Writes) -> None:
        raise NotImplementedError

    def recipe(self) -> tuple[Tensor, list[Stage]]:
        """Images, and the stages that make this node's of them. Only their leading dimensions may differ from its."""
        return self.value(), []

    def as_source(self) -> tuple[Tensor, list[Stage]]:
        return self.recipe() if self.is_needed_once() else (self.value(), [])


def compute_together(nodes: Sequence[Node]) -> None:
    """Lets the nodes that nothing else is made from share their launches."""
    owners = [
        each for each in dict.fromkeys(node.owner() for node in nodes) if each.known is None and not each.is_read()
    ]
    places = [empty_as(owner.ghost, owner.device) for owner in owners]
    with Writes() as writes:
        for owner, place in zip(owners, places):
            owner.write_anew(place, writes)
    for owner, place in zip(owners, places):
        owner.known, owner.parents = place, ()


def empty_as(ghost: Tensor, device: torch.device) -> Tensor:
    return empty_result(ghost.shape, ghost.dtype, device, ghost.stride())


def _reshaped(out: Tensor, shape: torch.Size) -> Tensor | None:
    """The same memory in another shape, if it can have that."""
    if out.is_contiguous() or viewed(ghost_of(out), Tensor.reshape, Literals(shape))[1]:
        return out.view(shape)
    return None


class Planned(Node):
    """The result of our stages."""

    def __init__(self, ghost: Tensor, parent: Node, stages: list[Stage]) -> None:
        super().__init__(ghost, parent.device, [parent])
        self.stages = stages

    def recipe(self) -> tuple[Tensor, list[Stage]]:
        images, stages = self.parents[0].as_source()
        return images, stages + self.stages

    def write_anew(self, out: Tensor, writes: Writes) -> None:
        images, stages = self.recipe()
        plan = Plan(images)
        plan.add(stages)
        writes.add(plan, out)


class View(Node):
    """`take` makes it of its parent. If it `keeps_order`, it is a reshape or a part."""

    def __init__(self, ghost: Tensor, parent: Node, take: Callable[[Tensor], Tensor], keeps_order: bool) -> None:
        super().__init__(ghost, parent.device, [parent])
        self.take, self.keeps_order, self.viewed_node = take, keeps_order, parent.owner()
        self.is_whole = keeps_order and ghost.numel() == parent.ghost.numel()

    def compute(self) -> Tensor:
        return self.take(self.parents[0].value())

    def recipe(self) -> tuple[Tensor, list[Stage]]:
        parent = self.parents[0]
        own, whole = self.ghost, parent.ghost
        if self.is_whole and own.shape[-3:] == whole.shape[-3:]:
            return parent.as_source()
        if self.keeps_order and own.shape[:-2] == whole.shape[:-2] and own.stride() == whole.stride():
            *_, row, column = whole.stride()
            if row >= column * whole.shape[-1] > 0 and parent.is_needed_once():
                top, rest = divmod(int(own.storage_offset() - whole.storage_offset()), row)
                images, stages = parent.recipe()
                return images, [*stages, Crop(top, rest // column, *own.shape[-2:])]
        return self.value(), []

    def write_anew(self, out: Tensor, writes: Writes) -> None:
        parent = self.parents[0]
        if self.is_whole and (place := _reshaped(out, parent.ghost.shape)) is not None:
            return parent.write(place, writes)
        out.copy_(self.value())


class Rearranged(Node):
    """A reshape that has to copy, as patches do."""

    def write_anew(self, out: Tensor, writes: Writes) -> None:
        source = self.parents[0].value()
        if (place := _reshaped(out, source.shape)) is None:
            out.copy_(source.reshape(out.shape))
        else:
            copy_patches(source, place)


class Joined(Node):
    """Its parents end to end along a dimension."""

    def __init__(self, ghost: Tensor, parents: Sequence[Node], dim: int) -> None:
        super().__init__(ghost, parents[0].device, parents)
        self.dim = dim

    def recipe(self) -> tuple[Tensor, list[Stage]]:
        return self.parents[0].as_source() if len(self.parents) == 1 else super().recipe()

    def write_anew(self, out: Tensor, writes: Writes) -> None:
        places = out.split_with_sizes([parent.ghost.shape[self.dim] for parent in self.parents], self.dim)
        for parent, place in zip(self.parents, places):
            parent.write(place, writes)


class Padded(Node):
    """`margins` has the number of values before and after its parent, for each dimension."""

    def __init__(self, ghost: Tensor, parent: Node, margins: list[tuple[int, int]], fill: float) -> None:
        super().__init__(ghost, parent.device, [parent])
        self.margins, self.fill = margins, fill

    def write_anew(self, out: Tensor, writes: Writes) -> None:
        for dim, (before, after) in enumerate(self.margins):
            if before or after:
                first, out, last = out.split_with_sizes([before, out.shape[dim] - before - after, after], dim)
                first.fill_(self.fill)
                last.fill_(self.fill)
        self.parents[0].write(out, writes)
