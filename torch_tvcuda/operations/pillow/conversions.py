"""From a PIL image to a tensor, after which a plan goes on in torchvision's dialects."""

import torch

from ...engine.constants import Opcode
from ...engine.spec import ImageSpec
from ...engine.stages import Copy, Stage, Step
from .records import needs, pillow_operation


@pillow_operation(1 << 13)
def pil_to_tensor(image: ImageSpec) -> list[Stage]:
    return [Copy(image.channels > 1)]


@pillow_operation(0)
def to_tensor(image: ImageSpec) -> list[Stage]:
    needs(torch.get_default_dtype() is torch.float32, "the default dtype is not float32")
    return [Copy(False), Step(Opcode.DIVIDE, torch.float32, (255.0,))]
