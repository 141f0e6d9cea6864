"""Warps. Outside the image is `fill`, or zero; with a fill, a bilinear edge is blended as torchvision blends it."""

from collections.abc import Sequence

from torch import Tensor
from torch.cuda import Stream
from torchvision.transforms import InterpolationMode

from ..operations.arguments import Fill, Interpolation, interpolation_mode
from ..operations.warps import Points
from ..sources.arrays import Layout, Producer, imported
from .calls import call


def affine(
    inpt: Producer,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Shears, scales and turns clockwise about `center`, then translates. Angles are in degrees, pairs (x, y)."""
    mode = interpolation_mode(interpolation)
    return call("affine", inpt, angle, translate, scale, shear, mode, fill, center, layout=layout, stream=stream)


def rotate(
    inpt: Producer,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Turns anticlockwise by `angle` degrees. With `expand` the result grows to hold the corners."""
    return call(
        "rotate", inpt, angle, interpolation_mode(interpolation), expand, center, fill, layout=layout, stream=stream
    )


def perspective(
    inpt: Producer,
    startpoints: Points | None,
    endpoints: Points | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
    coefficients: Sequence[float] | None = None,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Moves four (x, y) points to four others. Eight `coefficients`, from output to input, override the points."""
    points = (startpoints, endpoints) if coefficients is None else (None, None)
    mode = interpolation_mode(interpolation)
    return call("perspective", inpt, *points, mode, fill, coefficients, layout=layout, stream=stream)


def elastic(
    inpt: Producer,
    displacement: Producer,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
    *,
    layout: Layout = None,
    stream: Stream | None = None,
) -> Tensor:
    """Reads each pixel from `displacement` away: (1, H, W, 2) pairs of (x, y), in which the image spans 2."""
    return call(
        "elastic", inpt, imported(displacement), interpolation_mode(interpolation), fill, layout=layout, stream=stream
    )
