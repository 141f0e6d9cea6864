"""Lets the operators that return nothing take a lazily negated view, such as `z.conj().imag`.

torch's own fallback for those reads a result that is not there, and corrupts the heap.
"""

from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from . import _library  # noqa: F401


def _on_resolved(operator: Any, *arguments: Any) -> None:
    resolved = tree_map_only(torch.Tensor, lambda tensor: tensor.resolve_conj().resolve_neg(), arguments)
    operator(*resolved)
    for view, written in zip(tree_leaves(arguments[0]), tree_leaves(resolved[0])):
        if view.is_neg() or view.is_conj():
            view.copy_(written)


_implementations = torch.library.Library("tvcuda", "IMPL")
for _name in torch._C._dispatch_get_all_op_names():
    if _name.startswith("tvcuda::") and _name.endswith(("_", "_into")):
        for _key in ("Negative", "Conjugate"):
            _implementations.impl(_name, partial(_on_resolved, getattr(torch.ops.tvcuda, _name[8:])), _key)
