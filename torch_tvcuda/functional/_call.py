from typing import Any

import torch
from torchvision.transforms.v2 import functional as torchvision_functional

from ..lowering import LOWERINGS
from ..plan import finish, plan_for
from ..stages import Unsupported


def call(name: str, inpt: torch.Tensor, *arguments: Any) -> torch.Tensor:
    try:
        plan = plan_for(inpt)
        plan.add(LOWERINGS[name](plan.spec, *arguments))
    except Unsupported:
        pass
    else:
        return finish(plan, inpt)
    return getattr(torchvision_functional, name)(inpt, *arguments)
