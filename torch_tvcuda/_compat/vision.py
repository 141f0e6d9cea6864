"""torchvision's private names."""

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import PIL.Image
import torch
from torchvision.transforms import _functional_pil as pillow_kernels
from torchvision.transforms import _functional_tensor as v1_kernels
from torchvision.transforms import _presets as presets
from torchvision.transforms import v2
from torchvision.transforms._functional_tensor import _compute_affine_output_size as v1_expanded_size
from torchvision.transforms._functional_tensor import _max_value as max_value
from torchvision.transforms.functional import _get_perspective_coeffs as perspective_coefficients
from torchvision.transforms.v2._transform import _RandomApplyTransform as RandomlyApplied
from torchvision.transforms.v2._utils import _get_fill, has_any, is_pure_tensor
from torchvision.transforms.v2.functional._geometry import _compute_affine_output_size as expanded_size
from torchvision.transforms.v2.functional._geometry import _do_native_uint8_resize_on_cpu as resizes_in_fixed_point
from torchvision.transforms.v2.functional._geometry import _get_inverse_affine_matrix as inverse_affine_matrix
from torchvision.transforms.v2.functional._utils import _KERNEL_REGISTRY
from torchvision.tv_tensors import Image, Video

from .pytorch import has_function_mode

TAKES_FILTER_NAMES = hasattr(v2.functional._geometry, "_INTERPOLATION_STRING_TO_MODE")


def kernels_of(name: str) -> dict[type, Any]:
    """The table, by the input's type, in which a v2 functional looks its kernel up."""
    return _KERNEL_REGISTRY[getattr(v2.functional, name)]


class PixelTransform(v2.Transform):
    """Transforms images and videos, and passes their targets through."""

    _transformed_types = (is_pure_tensor, Image, Video, PIL.Image.Image)


def takes_plain_tensors(kind: Any) -> bool:
    return not {torch.Tensor, is_pure_tensor}.isdisjoint(kind._transformed_types)


def indices_to_transform(transform: Any, leaves: list[Any]) -> list[int]:
    return [index for index, needed in enumerate(transform._needs_transform_list(leaves)) if needed]


def fill_for(transform: Any, kind: type) -> Any:
    return _get_fill(transform._fill, kind)


def policy_image(policy: Any, leaves: list[Any]) -> int:
    """The index of the one leaf that an auto-augment policy would transform."""
    return policy._flatten_and_extract_image_or_video((leaves,))[0][2]


log_ratios = attrgetter("_log_ratio")  # of a random resized crop


def policy_operations(policy: Any) -> dict[str, Any]:
    """For each operation's name: a function that gives its magnitudes, and whether they have a sign."""
    return policy._AUGMENTATION_SPACE


def sub_policies(policy: Any) -> list[Any]:
    return policy._policies


class Intercepted:
    """Stands for a v2 transform in its own methods. What they would do to pixels goes to `call` instead.

    That gets a functional, an input and its arguments; or from a policy, an input, an operation's name and a magnitude.
    """

    def __init__(self, transform: Any, call: Callable[..., Any]) -> None:
        self._transform, self._call_kernel, self._apply_image_or_video_transform = transform, call, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transform, name)


class WithKeptMagnitudes:
    """Stands for a v1 policy in its `forward`, which would spend longer on its table of magnitudes than on pixels."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)

    def _augmentation_space(self, *arguments: Any) -> Any:
        method = self._policy._augmentation_space
        if getattr(method, "__module__", None) != type(self._policy).__module__ or has_function_mode():
            return method(*arguments)
        return _magnitudes(method, torch.get_default_dtype(), *arguments)


@functools.lru_cache(maxsize=64)
def _magnitudes(method: Callable[..., Any], default_dtype: torch.dtype, *arguments: Any) -> Any:
    return method(*arguments)


def call_unintercepted(transform: Any, *arguments: Any, **keywords: Any) -> Any:
    return transform._call_kernel(*arguments, **keywords)
