"""What can be told of a pipeline's steps from their classes."""

from collections.abc import Iterable
from typing import Any

from torchvision import transforms as v1
from torchvision.transforms import v2

from .. import transforms as ours

_CONTAINERS = (v2.Compose, v2.RandomApply, v2.RandomChoice, v2.RandomOrder)
_V1_CONTAINERS = (v1.Compose, v1.RandomApply, v1.RandomChoice, v1.RandomOrder)
# These read an array as (H, W, C).
CONVERTERS = (v2.ToImage, v2.ToPILImage, v2.ToTensor, v1.ToPILImage, v1.ToTensor)
_V2 = [kind for kind in vars(v2).values() if isinstance(kind, type) and issubclass(kind, v2.Transform)]
# These pass an array, or anything else that they do not know, through in silence.
NEED_IMAGES = (
    *(kind for kind in _V2 if kind not in (v2.Transform, v2.Identity, v2.Lambda, *_CONTAINERS, *CONVERTERS)),
    *(getattr(ours, name) for name in ours.__all__),
)
MOVE_PIXELS = (
    *(kind for kind in _V2 if kind.__module__.endswith(("._geometry", "._auto_augment"))),
    *(ours.CopyMakeBorder, ours.Remap),
)


def flattened(transforms: Iterable[Any]) -> list[Any]:
    """Containers, each before its own steps."""
    steps = []
    for transform in transforms:
        steps += [transform, *flattened(transform.transforms if is_container(transform) else ())]
    return steps


def is_container(transform: Any) -> bool:
    return isinstance(transform, (*_CONTAINERS, *_V1_CONTAINERS))


def converts(transforms: Iterable[Any]) -> bool:
    return any(isinstance(step, CONVERTERS) for step in flattened(transforms))


def takes_arrays(transforms: Iterable[Any]) -> bool:
    """Whether a step converts them, or the first is the user's own."""
    steps = [step for step in flattened(transforms) if not is_container(step)]
    return converts(steps) or (len(steps) > 0 and not isinstance(steps[0], (*NEED_IMAGES, v2.Identity)))


def runs_other_code(transforms: Iterable[Any]) -> bool:
    """Than v2's and ours. It may change its input, and draw from any generator."""
    return any(
        isinstance(step, v2.Lambda)
        or not type(step).__module__.startswith((v2.__name__, "torch_tvcuda"))
        or step._forward_hooks
        or step._forward_pre_hooks
        for step in flattened(transforms)
    )


def may_overwrite(transforms: Iterable[Any]) -> bool:
    return runs_other_code(transforms) or any(getattr(step, "inplace", False) for step in flattened(transforms))
