"""Lets the operators that return nothing take a lazily negated view, such as `z.conj().imag`.

torch's own fallback for those reads a result that is not there, and corrupts the heap.
"""

from functools import partial
from typing import Any

import torch

from .pytorch import our_operators, tree_leaves, tree_map_only


def _on_resolved(operator: Any, *arguments: Any) -> None:
    resolved = tree_map_only(torch.Tensor, lambda tensor: tensor.resolve_conj().resolve_neg(), arguments)
    operator(*resolved)
    for view, written in zip(tree_leaves(arguments[0]), tree_leaves(resolved[0])):
        if view.is_neg() or view.is_conj():
            view.copy_(written)


def mend_negated_views(library: torch.library.Library) -> None:
    for name in our_operators():
        for key in ("Negative", "Conjugate") if name.endswith(("_", "_into")) else ():
            operator = getattr(torch.ops.tvcuda, name.removeprefix("tvcuda::"))
            library.impl(name, partial(_on_resolved, operator), key)
