"""Lets Compose take other libraries' arrays, and images whose channels come last."""

from collections.abc import Callable, Sequence
from typing import Any

from torchvision.transforms import v2
from torchvision.tv_tensors import Image, Video

from ..interchange import Layout, channels_first, is_channels_last, is_read_only, layout_of, restored


class Copied(v2.Transform):
    """Gives images memory of their own, which mostly folds into a launch that runs anyway."""

    _transformed_types = (v2._utils.is_pure_tensor, Image, Video)

    def __init__(self, interleaved: bool) -> None:
        super().__init__()
        self.interleaved = interleaved

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return inpt.clone()


_COPIES = Copied(False), Copied(True)


def first_image(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else value


def takes_arrays(transform: Any) -> bool:
    """Such a pipeline converts arrays itself, by its own idea of their layout."""
    if isinstance(transform, v2.Compose):
        return takes_arrays(transform.transforms[0])
    converts = isinstance(transform, (v2.ToImage, v2.ToPILImage, v2.ToTensor, v2.Lambda))
    return converts or not type(transform).__module__.startswith(("torchvision.transforms.v2", "torch_tvcuda"))


def run_adapted(
    run: Callable[[Sequence[Any], tuple[Any, ...]], Any],
    transforms: Sequence[Any],
    inputs: tuple[Any, ...],
    layout: Layout,
) -> Any:
    """The first input is the image, or a list of them."""
    images, *rest = inputs
    given = images if isinstance(images, list) else [images]
    if not given:
        return run(transforms, inputs)
    layout = layout_of(given[0], layout)
    tensors = [channels_first(image, layout_of(image, layout)) for image in given]
    last = is_channels_last(layout)
    transforms = [*[_COPIES[last]] * any(map(is_read_only, given)), *transforms, *[_COPIES[True]] * last]
    result = run(transforms, (tensors if isinstance(images, list) else tensors[0], *rest))
    if not rest:
        return restored(result, tensors[0], layout, False)
    return restored(result[0], tensors[0], layout, False), *result[1:]
