"""Our own v2 transforms, and one rule for each class of transform that we know.

A rule says how its class draws for one sample and for a batch, and which operations it then applies. To add a
transform, add a rule to the file of its group. This uses `drivers`, `functional` and `operations`.
"""

from . import colour, containers, conversions, crops, effects, others, policies, presets, resizes, timm, warps  # noqa: F401
from .ours import CopyMakeBorder, Remap, Standardize, Threshold

__all__ = ["CopyMakeBorder", "Remap", "Standardize", "Threshold"]
