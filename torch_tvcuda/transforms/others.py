"""Transforms that run as they are."""

from torchvision.transforms import v2

from ..drivers.rules import Rule
from .base import rule


@rule(v2.LinearTransformation, v2.UniformTemporalSubsample)
class _AsItIs(Rule):
    pass


@rule(v2.Lambda)
class _UsersOwn(Rule):
    runs_other_code, needs_image = True, False


@rule(v2.MixUp, v2.CutMix)
class _Mixing(Rule):
    mixes_samples = True


@rule(v2.ClampBoundingBoxes, v2.ConvertBoundingBoxFormat, v2.SanitizeBoundingBoxes, v2.SetClampingMode)
@rule(v2.ClampKeyPoints, v2.SanitizeKeyPoints)
class _ForTargets(Rule):
    is_for_targets = True
