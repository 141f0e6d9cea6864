"""torch's private names."""

import multiprocessing
from operator import attrgetter
from typing import Any

import torch
from torch._C import DisableTorchFunction, DisableTorchFunctionSubclass, _are_functorch_transforms_active, _is_tracing
from torch._C import _dispatch_call_boxed as call_boxed
from torch._C import _is_alias_of as are_aliases  # type: ignore[attr-defined]
from torch._C import _is_torch_function_mode_enabled as has_function_mode
from torch._C import _len_torch_dispatch_stack as has_dispatch_mode
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.autograd import forward_ad
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks
from torch.utils._python_dispatch import _disable_current_modes as without_dispatch_modes
from torch.utils._pytree import (
    TreeSpec,
    keystr,
    tree_flatten,
    tree_flatten_with_path,
    tree_leaves,
    tree_map,
    tree_map_only,
    tree_unflatten,
)

OPERATOR_TYPES = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
# The names of the functions that draw, and take a generator.
DRAWS = frozenset(
    {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "multinomial"}
    | {"bernoulli", "normal", "poisson", "binomial", "_sample_dirichlet", "_standard_gamma"}
    | {"uniform_", "normal_", "random_", "bernoulli_", "exponential_", "geometric_", "cauchy_", "log_normal_"}
)


def without_storage(kind: Any, like: torch.Tensor, device: torch.device) -> Any:
    return torch.Tensor._make_wrapper_subclass(kind, like.shape, like.stride(), dtype=like.dtype, device=device)


def suggest_memory_format(tensor: torch.Tensor) -> torch.memory_format:
    """The format in which torch makes what it joins or pads."""
    is_planar = tensor.ndim not in (4, 5) or tensor.stride(1) > tensor.stride(-1)
    return torch.contiguous_format if is_planar else torch._prims_common.suggest_memory_format(tensor)


def our_operators() -> list[str]:
    return [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("tvcuda::")]


def has_cuda_kernel(operator: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(operator, "CUDA")


# Of an operator. Calling its handle with call_boxed skips the search for __torch_function__.
handle_of, schema_of = attrgetter("_handle"), attrgetter("_schema")


def lend_handle(operator: Any, wrapper: Any) -> None:
    wrapper._handle = operator._handle


def has_interceptor_or_mode() -> bool:
    """The same as `is_intercepted() or has_function_mode()` in half the time, but Dynamo cannot trace it."""
    return _is_tracing() or _are_functorch_transforms_active() or forward_ad._current_level >= 0 or has_function_mode()


def is_intercepted() -> bool:
    """Whether torch.jit.trace, torch.func or forward-mode autograd is watching each call."""
    return torch.jit.is_tracing() or _are_functorch_transforms_active() or forward_ad._current_level >= 0


NO_HOOKS: dict[str, Any] = {"_forward_hooks": {}, "_forward_pre_hooks": {}}  # as a module's attributes


def has_hooks(attributes: dict[str, Any]) -> Any:
    """Whether calling a module with these attributes runs more than its `forward`."""
    own = attributes.get("_forward_hooks") or attributes.get("_forward_pre_hooks")
    return own or _global_forward_hooks or _global_forward_pre_hooks


def empty_shared(like: torch.Tensor, count: int) -> torch.Tensor:
    """In memory that another process can take without a copy."""
    return like.new_empty(0).set_(torch.UntypedStorage._new_shared(count * like.itemsize))


def inherited_settings() -> dict[str, Any]:
    """multiprocessing pickles a copy of these with every process that this one starts."""
    return multiprocessing.current_process()._config  # type: ignore[attr-defined]


def is_starting_a_spawned_worker() -> bool:
    return getattr(multiprocessing.current_process(), "_inheriting", False)
