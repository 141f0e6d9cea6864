from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves
from torchvision.transforms.v2 import functional as stock
from torchvision.transforms.v2.functional._utils import _KERNEL_REGISTRY

from ..corrections import corrected
from ..lowering import LOWERINGS
from ..plan import finish, plan_for
from ..stages import WRAPPED_TYPES, Unsupported

Result = TypeVar("Result")


def call(
    name: str, inpt: torch.Tensor, *arguments: Any, stream: torch.cuda.Stream | None = None, **ours: Any
) -> torch.Tensor:
    """Runs the functional `name`. Only the lowering is given `ours`."""
    if stream is not None:
        return on_stream(stream, inpt, lambda: call(name, inpt, *arguments, **ours))
    function = getattr(stock, name)
    if type(inpt) not in WRAPPED_TYPES or type(inpt) in _KERNEL_REGISTRY[function]:
        try:
            plan = plan_for(inpt)
            plan.add(LOWERINGS[name](plan.spec, *arguments, **ours))
        except Unsupported:
            pass
        else:
            return finish(plan, inpt)
    if ours.get("seed") is None:
        return corrected(name, function, inpt, *arguments)
    with torch.random.fork_rng([inpt.device] if inpt.is_cuda else []):
        (torch.cuda.default_generators[inpt.device.index] if inpt.is_cuda else torch.default_generator).manual_seed(
            ours["seed"]
        )
        return function(inpt, *arguments)


def on_stream(stream: torch.cuda.Stream | None, inpt: torch.Tensor, work: Callable[[], Result]) -> Result:
    if stream is None:
        return work()
    if not isinstance(stream, torch.cuda.Stream):
        raise TypeError(f"stream must be a torch.cuda.Stream, got {type(stream).__name__}")
    if stream.device != inpt.device:
        raise ValueError(f"stream is on {stream.device}, but the image is on {inpt.device}")
    current = torch.cuda.current_stream(stream.device)
    stream.wait_stream(current)
    with torch.cuda.stream(stream):
        result = work()
    # This also keeps the input's memory from being reused too early.
    current.wait_stream(stream)
    for tensor in tree_leaves(result):
        tensor.record_stream(current)
    return result
