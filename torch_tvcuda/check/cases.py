"""The calls that `check` and the tests compare with torchvision. A new operation is new rows here."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torchvision.transforms import InterpolationMode

from ..engine.constants import DTYPES

ALL = tuple(DTYPES)
BYTES = (torch.uint8,)
FLOATS = tuple(dtype for dtype in DTYPES if dtype.is_floating_point)


class Case(NamedTuple):
    """Each suits any image of at least 12 x 12. An argument that depends on the image is a function of it."""

    name: str
    arguments: dict[str, Any]
    dtypes: tuple[torch.dtype, ...] = ALL
    channels: int = 3

    def arguments_for(self, images: torch.Tensor) -> dict[str, Any]:
        return {name: value(images) if callable(value) else value for name, value in self.arguments.items()}

    def run(self, module: Any, images: torch.Tensor) -> torch.Tensor:
        """Calls the function of this name in `module`, with torch's generators seeded."""
        torch.manual_seed(0)
        result = getattr(module, self.name)(images, **self.arguments_for(images))
        return torch.stack(result) if isinstance(result, tuple) else result

    def __str__(self) -> str:
        shown = (value for value in self.arguments.values() if not callable(value) and not torch.is_tensor(value))
        return f"{self.name}({', '.join(str(getattr(value, 'value', value)) for value in shown)})"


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

_CORNERS, _MOVED_CORNERS = [[0, 0], [99, 0], [99, 49], [0, 49]], [[3, 2], [90, -4], [110, 45], [-6, 55]]


def _displacement(images: torch.Tensor) -> torch.Tensor:
    return (noise((1, *images.shape[-2:], 2), torch.float32) - 0.5) * 0.4


CASES = [
    *(_case("resize", size=size, **options) for size in ([11, 7], [90, 163]) for options in FILTERS),
    _case("resize", size=[20], max_size=25),
    _case("resize", size=None, max_size=9),
    _case("resized_crop", top=2, left=1, height=9, width=10, size=[21, 6]),
    _case("resized_crop", top=-3, left=5, height=40, width=160, size=[13, 17], interpolation=InterpolationMode.BICUBIC),
    _case("crop", top=-2, left=3, height=9, width=170),
    _case("center_crop", output_size=[601, 9]),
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
    *(_case("adjust_brightness", brightness_factor=factor) for factor in (0.37, 1.6)),
    *(_case("adjust_contrast", contrast_factor=factor) for factor in (0.37, 1.6)),
    *(_case("adjust_saturation", saturation_factor=factor) for factor in (0.37, 1.6)),
    *(_case("adjust_sharpness", sharpness_factor=factor) for factor in (0.37, 2.6)),
    *(_case("adjust_hue", hue_factor=factor) for factor in (0.13, -0.5, 0.0)),
    *(_case("adjust_gamma", gamma=gamma, gain=gain) for gamma, gain in ((0.45, 1.0), (2.2, 1.3), (0.0, 1.0))),
    _case("autocontrast"),
    _case("equalize"),
    _case("invert"),
    *(_case("posterize", bits=bits) for bits in (3, 0, 7)),
    _case("solarize", threshold=0.3),
    _case("solarize", BYTES, threshold=128),
    *(_case("rgb_to_grayscale", num_output_channels=channels) for channels in (1, 3)),
    Case("grayscale_to_rgb", {}, channels=1),
    _case("permute_channels", permutation=[2, -3, 2]),
    _case("gaussian_blur", kernel_size=[9, 5]),
    _case("gaussian_blur", kernel_size=[23, 23], sigma=[0.3, 2.0]),
    _case("gaussian_blur", kernel_size=[1, 3], sigma=[5.0]),
    _case("gaussian_noise", mean=0.02, sigma=0.3),
    _case("gaussian_noise", sigma=0.5, clip=False),
    *(_case("jpeg", BYTES, quality=quality) for quality in (75, 1, 100)),
    _case("erase", i=2, j=-9, h=50, w=6, v=torch.tensor([0.25, 1.0, 200.5]).view(3, 1, 1)),
    _case("erase", i=1, j=3, h=4, w=5, v=torch.arange(60).view(3, 4, 5)),
    _case("ten_crop", size=[5, 7]),
    *(
        case
        for mode in (InterpolationMode.BILINEAR, InterpolationMode.NEAREST)
        for fill in (None, [0.5, 0.0, 1.0])
        for case in (
            _case(
                "affine", angle=17.0, translate=[2, -1.5], scale=0.8, shear=[9.0, -4.0], interpolation=mode, fill=fill
            ),
            _case("rotate", angle=-31.0, interpolation=mode, expand=True, center=[4, 5], fill=fill),
            _case("perspective", startpoints=_CORNERS, endpoints=_MOVED_CORNERS, interpolation=mode, fill=fill),
            _case("elastic", displacement=_displacement, interpolation=mode, fill=fill),
        )
    ),
    _case("affine", angle=0.0, translate=[0.5, 0.5], scale=1.0, shear=[0.0, 0.0]),
    _case("elastic", displacement=_displacement, interpolation=InterpolationMode.BICUBIC, fill=1),
    *(_case("rotate", angle=angle, expand=True) for angle in (0, 90, 180, -90)),
]


def noise(shape: tuple[int, ...], dtype: torch.dtype, seed: int = 0) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    if dtype == torch.uint8:
        return torch.randint(256, shape, dtype=dtype, generator=generator)
    return torch.rand(shape, generator=generator).to(dtype)


def _interleaved(images: torch.Tensor) -> torch.Tensor:
    return images.movedim(-3, -1).contiguous().movedim(-1, -3)


def _cropped(images: torch.Tensor, arrange: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    return arrange(torch.nn.functional.pad(images, (3, 2, 1, 4), value=1))[..., 1:-4, 3:-2]


# Each gives the same values in other memory.
ARRANGEMENTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "planar": torch.Tensor.contiguous,
    "interleaved": _interleaved,
    "cropped": lambda images: _cropped(images, torch.Tensor.contiguous),
    "cropped interleaved": lambda images: _cropped(images, _interleaved),
    "transposed": lambda images: images.mT.contiguous().mT,
    "stepped": lambda images: images.repeat_interleave(2, -1)[..., ::2],
}
