"""Fused CUDA and SIMD kernels behind torchvision's transforms. Call enable() once."""

from . import functional, meta, negated, ops, transforms, uploads  # noqa: F401
from .batch.collate import Packed, collate
from .batch.layout import uncollate
from .pipeline.compose import Compose
from .pipeline.explain import explain
from .routing import disable, enable, is_enabled
from .stream import _generator_in_state, _stream_in_state, _stream_of  # noqa: F401

__all__ = [
    "Compose",
    "Packed",
    "collate",
    "disable",
    "enable",
    "explain",
    "functional",
    "is_enabled",
    "transforms",
    "uncollate",
]
