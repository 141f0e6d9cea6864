"""Fused CUDA and SIMD kernels behind torchvision's transforms. Call enable() once."""

import sys

from . import functional, meta, ops, transforms  # noqa: F401
from .compose import Compose
from .drivers.generators import _generator_in_state, _stream_in_state, _stream_of  # noqa: F401
from .explain import explain
from .inputs import packed
from .inputs.collate import collate, uncollate
from .inputs.packed import Packed
from .routing import disable, displaced, enable, is_enabled
from .sources.files import open_image

__all__ = [
    "Compose",
    "Packed",
    "collate",
    "disable",
    "enable",
    "explain",
    "functional",
    "is_enabled",
    "open_image",
    "transforms",
    "uncollate",
]

# Stored pickles name these modules, and the three private functions above.
sys.modules[displaced.STORED_NAME] = displaced
sys.modules["torch_tvcuda.batch"] = sys.modules["torch_tvcuda.batch.collate"] = packed
