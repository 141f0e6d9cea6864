"""The calls that `check` and the tests compare with torchvision. A new operation is new rows here."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torchvision.transforms import InterpolationMode

from ..stages import DTYPES

ALL = tuple(DTYPES)
FLOATS = tuple(dtype for dtype in DTYPES if dtype.is_floating_point)


class Case(NamedTuple):
    """Each suits any RGB image of at least 12 x 12."""

    name: str
    arguments: dict[str, Any]
    dtypes: tuple[torch.dtype, ...] = ALL

    def __str__(self) -> str:
        return f"{self.name}({', '.join(str(getattr(value, 'value', value)) for value in self.arguments.values())})"


def _case(name: str, dtypes: tuple[torch.dtype, ...] = ALL, /, **arguments: Any) -> Case:
    return Case(name, arguments, dtypes)


HAS_LANCZOS = hasattr(torch.ops.aten, "_upsample_lanczos2d_aa")
FILTERS = [
    {"interpolation": InterpolationMode(mode), "antialias": antialias}
    for mode, antialias in [
        ("nearest", False),
        ("nearest-exact", False),
        ("bilinear", False),
        ("bilinear", True),
        ("bicubic", False),
        ("bicubic", True),
        *[("lanczos", True)] * HAS_LANCZOS,
    ]
]

CASES = [
    *(_case("resize", size=size, **options) for size in ([11, 7], [90, 163]) for options in FILTERS),
    _case("resize", size=[20], max_size=25),
    _case("resize", size=None, max_size=9),
    _case("resized_crop", top=2, left=1, height=9, width=10, size=[21, 6]),
    _case("resized_crop", top=-3, left=5, height=40, width=160, size=[13, 17], interpolation=InterpolationMode.BICUBIC),
    _case("crop", top=-2, left=3, height=9, width=170),
    _case("center_crop", output_size=[7, 180]),
    _case("pad", padding=[3, 1, 0, 20], fill=1),
    _case("pad", padding=[2, -3], fill=[0.25, 1.0, 77.5]),
    *(_case("pad", padding=[5, -2, -1, 9], padding_mode=mode) for mode in ("edge", "reflect", "symmetric")),
    _case("horizontal_flip"),
    _case("vertical_flip"),
    *(
        _case("to_dtype", tuple(set(ALL) - {dtype}), dtype=dtype, scale=scale)
        for dtype in DTYPES
        for scale in (False, True)
    ),
    _case("normalize", FLOATS, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    _case("normalize", FLOATS, mean=[0.3], std=[-1.7]),
]


def noise(shape: tuple[int, ...], dtype: torch.dtype, seed: int = 0) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    if dtype == torch.uint8:
        return torch.randint(256, shape, dtype=dtype, generator=generator)
    return torch.rand(shape, generator=generator).to(dtype)


def _interleaved(images: torch.Tensor) -> torch.Tensor:
    return images.movedim(-3, -1).contiguous().movedim(-1, -3)


def _cropped(images: torch.Tensor, layout: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    return layout(torch.nn.functional.pad(images, (3, 2, 1, 4), value=1))[..., 1:-4, 3:-2]


# Each gives the same values in other memory.
LAYOUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "planar": torch.Tensor.contiguous,
    "interleaved": _interleaved,
    "cropped": lambda images: _cropped(images, torch.Tensor.contiguous),
    "cropped interleaved": lambda images: _cropped(images, _interleaved),
    "transposed": lambda images: images.mT.contiguous().mT,
    "stepped": lambda images: images.repeat_interleave(2, -1)[..., ::2],
}
