"""Resizes, crops, pads and flips."""

from torch import Tensor
from torch.cuda import Stream
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

from ..operations.arguments import Fill, Interpolation, Size, interpolation_mode
from ..operations.borders import PAD_MODES, sides_of
from ..operations.geometry import five_boxes
from ..sources.arrays import Layout, Producer
from .calls import adapted, call, is_adapted, on_images, on_stream


def resize(
    inpt: Producer,
    size: Size | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Resizes to (height, width), or the shorter side to one number while the longer stays within `max_size`."""
    return call(
        "resize", inpt, size, interpolation_mode(interpolation), max_size, antialias, layout=layout, stream=stream
    )


def resized_crop(
    inpt: Producer,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Crops, then resizes. The filter sees no pixel outside the box."""
    mode = interpolation_mode(interpolation)
    return call("resized_crop", inpt, top, left, height, width, size, mode, antialias, layout=layout, stream=stream)


def crop(
    inpt: Producer, top: int, left: int, height: int, width: int, *, layout: Layout = None, stream: Stream | None = None
) -> Tensor:
    """A view if the box lies inside the image; otherwise a copy, with zeros outside."""
    return call("crop", inpt, top, left, height, width, layout=layout, stream=stream)


def center_crop(inpt: Producer, output_size: Size, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Like `crop`, about the centre."""
    return call("center_crop", inpt, output_size, layout=layout, stream=stream)


def pad(
    inpt: Producer,
    padding: Size,
    fill: Fill = None,
    padding_mode: str = "constant",
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Pads all sides, (left and right, top and bottom), or (left, top, right, bottom). A negative side crops."""
    if padding_mode in PAD_MODES:
        return on_images("copy_make_border", inpt, layout, stream, *sides_of(padding), PAD_MODES[padding_mode])
    return call("pad", inpt, padding, fill, padding_mode, layout=layout, stream=stream)


def horizontal_flip(inpt: Producer, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Swaps left and right."""
    return call("horizontal_flip", inpt, layout=layout, stream=stream)


def vertical_flip(inpt: Producer, *, layout: Layout = None, stream: Stream | None = None) -> Tensor:
    """Swaps top and bottom."""
    return call("vertical_flip", inpt, layout=layout, stream=stream)


def five_crop(inpt: Producer, size: Size, *, layout: Layout = None, stream: Stream | None = None) -> tuple[Tensor, ...]:
    """Views of the top left, top right, bottom left, bottom right and centre."""
    if is_adapted(inpt, layout):
        return adapted(inpt, layout, lambda images: five_crop(images, size, stream=stream))
    if isinstance(inpt, Tensor) and inpt.ndim >= 2:
        five_boxes(inpt.shape[-2], inpt.shape[-1], size)  # for its errors; the views cost nothing to speed up
    return on_stream(stream, inpt, lambda: stock.five_crop(inpt, size))


def ten_crop(
    inpt: Producer, size: Size, vertical_flip: bool = False, *, layout: Layout = None, stream: Stream | None = None
) -> tuple[Tensor, ...]:
    """`five_crop` of the image, then of the image flipped."""
    if is_adapted(inpt, layout):
        return adapted(inpt, layout, lambda images: ten_crop(images, size, vertical_flip, stream=stream))
    crops = five_crop(inpt, size, stream=stream)
    return crops + five_crop(call("vertical_flip" if vertical_flip else "horizontal_flip", inpt, stream=stream), size)
