"""The rule for the auto-augment policies. A slot is three launches, of which one makes each image."""

from typing import Any

import torch
from torch import Tensor
from torchvision.transforms import v2

from ..lowering import colour
from ..stages import Projection, Unsupported
from .batch import Batch
from .colour import add_one_of, adjusted, drawn
from .effects import sharpen
from .geometry import affine_matrix, warp
from .rules import rule
from .samplers import POLICY_OPERATIONS


@rule(v2.AutoAugment, v2.RandAugment, v2.TrivialAugmentWide)
def _policy(policy: Any, batch: Batch) -> None:
    if len(batch.pictures) > 1 or batch.points:
        raise Unsupported("a policy takes one image and no targets")
    for operation, magnitude in batch.draw(policy)["slots"]:
        chosen = {name: operation == index for index, name in enumerate(POLICY_OPERATIONS)}
        _move(policy, batch, chosen, magnitude)
        plan = batch.images[0].plan
        warping = len(plan.launches) - 1
        factor = 1 + magnitude
        sharpen(batch, factor, batch.among_active(chosen["Sharpness"]))
        top = 255 if batch.images[0].plan.spec.dtype == torch.uint8 else 1
        lowers = {
            "Equalize": colour.equalize,
            "AutoContrast": colour.autocontrast,
            "Invert": colour.invert,
            "Brightness": adjusted("brightness", factor),
            "Color": adjusted("saturation", factor),
            "Contrast": adjusted("contrast", factor),
            "Posterize": drawn("posterize", 1, magnitude.exp2()),
            "Solarize": drawn("solarize", 0, magnitude * top),
        }
        add_one_of(batch, [(chosen[name], lower) for name, lower in lowers.items()])
        plan.share_out(warping)


def _move(policy: Any, batch: Batch, chosen: dict[str, Tensor], magnitude: Tensor) -> None:
    shears = chosen["ShearX"] | chosen["ShearY"]
    moves = shears | chosen["TranslateX"] | chosen["TranslateY"] | chosen["Rotate"]
    slant, step = magnitude.atan().rad2deg(), magnitude.trunc()
    corner = shears.double() / -2  # about which a shear turns
    matrix = affine_matrix(
        batch,
        -magnitude * chosen["Rotate"],
        (step * chosen["TranslateX"], step * chosen["TranslateY"]),
        1,
        (slant * chosen["ShearX"], slant * chosen["ShearY"]),
        (corner * batch.width, corner * batch.height),
    )
    warp(batch, policy, Projection.AFFINE, matrix, batch.among_active(moves))
