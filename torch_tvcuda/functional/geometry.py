"""Resizes, crops, pads and flips."""

from torch import Tensor
from torch.cuda import Stream
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as stock

from ..lowering.arguments import Fill, Interpolation, interpolation_mode
from ..lowering.geometry import Size, five_boxes
from ._call import call, on_stream


def resize(
    inpt: Tensor,
    size: Size | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
    *,
    stream: Stream | None = None,
) -> Tensor:
    """Resizes to (height, width), or the shorter side to one number while the longer stays within `max_size`."""
    return call("resize", inpt, size, interpolation_mode(interpolation), max_size, antialias, stream=stream)


def resized_crop(
    inpt: Tensor,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
    *,
    stream: Stream | None = None,
) -> Tensor:
    """Crops, then resizes. The filter sees no pixel outside the box."""
    return call(
        "resized_crop",
        inpt,
        top,
        left,
        height,
        width,
        size,
        interpolation_mode(interpolation),
        antialias,
        stream=stream,
    )


def crop(inpt: Tensor, top: int, left: int, height: int, width: int, *, stream: Stream | None = None) -> Tensor:
    """A view if the box lies inside the image; otherwise a copy, with zeros outside."""
    return call("crop", inpt, top, left, height, width, stream=stream)


def center_crop(inpt: Tensor, output_size: Size, *, stream: Stream | None = None) -> Tensor:
    """Like `crop`, about the centre."""
    return call("center_crop", inpt, output_size, stream=stream)


def pad(
    inpt: Tensor, padding: Size, fill: Fill = None, padding_mode: str = "constant", *, stream: Stream | None = None
) -> Tensor:
    """Pads all sides, (left and right, top and bottom), or (left, top, right, bottom). A negative side crops."""
    return call("pad", inpt, padding, fill, padding_mode, stream=stream)


def horizontal_flip(inpt: Tensor, *, stream: Stream | None = None) -> Tensor:
    """Swaps left and right."""
    return call("horizontal_flip", inpt, stream=stream)


def vertical_flip(inpt: Tensor, *, stream: Stream | None = None) -> Tensor:
    """Swaps top and bottom."""
    return call("vertical_flip", inpt, stream=stream)


def five_crop(inpt: Tensor, size: Size, *, stream: Stream | None = None) -> tuple[Tensor, ...]:
    """Views of the top left, top right, bottom left, bottom right and centre."""
    if isinstance(inpt, Tensor) and inpt.ndim >= 2:
        five_boxes(inpt.shape[-2], inpt.shape[-1], size)  # for its errors; the views cost nothing to speed up
    return on_stream(stream, inpt, lambda: stock.five_crop(inpt, size))


def ten_crop(
    inpt: Tensor, size: Size, vertical_flip: bool = False, *, stream: Stream | None = None
) -> tuple[Tensor, ...]:
    """`five_crop` of the image, then of the image flipped."""
    crops = five_crop(inpt, size, stream=stream)
    return crops + five_crop(call("vertical_flip" if vertical_flip else "horizontal_flip", inpt, stream=stream), size)
