"""The works that cuda_counts.py counts and cuda_times.py times, their goals, and their inputs."""

import argparse
import functools
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, Case
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.sources.pillow import Extras, Picture

Images = torch.Tensor | list[torch.Tensor]
PHOTOGRAPH, CROP = (375, 500), (224, 224)
DISTINCT_PIXELS = 4_000_000  # that are drawn afresh; further images are shifted copies


class Work(NamedTuple):
    name: str
    goal: float | None  # for the model over the floor
    sides: tuple[int, int]
    what: Case | list[Any]  # a functional's call, or transforms
    batch: int = 256
    dtype: torch.dtype = torch.uint8
    per_sample: bool = False
    is_list: bool = False
    as_pillow: bool = False  # the images stand for PIL images that have reached the device

    @property
    def function(self) -> Callable[[Any], Any]:
        what = self.what
        if isinstance(what, Case):
            return functools.partial(getattr(torch_tvcuda.functional, what.name), **what.arguments)
        pipeline = torch_tvcuda.Compose(what, per_sample=self.per_sample)
        return (lambda images: pipeline(self.given(images))) if self.as_pillow else pipeline

    def given(self, images: Images) -> Any:
        return [Picture(image, Extras({}, None)) for image in images] if self.as_pillow else images


def _pipeline(
    name: str, pipeline: str, goal: float | None, sides: tuple[int, int] = PHOTOGRAPH, **options: Any
) -> Work:
    transforms = list(PIPELINES[pipeline].transforms)
    if output := options.pop("output", None):
        transforms.append(v2.ToDtype(output))
    return Work(name, goal, sides, transforms, per_sample="eval" not in pipeline, **options)


def _as_pillow(pipeline: str) -> Work:
    *moves, _, normalize = PIPELINES[pipeline].transforms
    transforms = [*moves, v1.ToTensor(), v1.Normalize(normalize.mean, normalize.std)]
    return Work(f"{pipeline} as Pillow", 1.6, PHOTOGRAPH, transforms, per_sample=True, is_list=True, as_pillow=True)


def _call(name: str, goal: float, function: str, sides: tuple[int, int] = CROP, **arguments: Any) -> Work:
    return Work(name, goal, sides, Case(function, arguments))


BUDGETED = [
    _pipeline("eval", "eval", 1.35),
    _pipeline("eval bicubic", "eval bicubic", 1.35),
    _pipeline("train", "train", 1.35),
    _pipeline("eval 1080p", "eval", 1.6, (1080, 1920), batch=32),
    _pipeline("SimCLR, per sample", "SimCLR", 3.3),
    _pipeline("RandAugment, per sample", "RandAugment", 4),
    _call("resize", 1.6, "resize", PHOTOGRAPH, size=list(CROP)),
    Work("cast and normalize", 1.15, CROP, PIPELINES["eval"].transforms[-2:]),
    _call("horizontal_flip", 1.25, "horizontal_flip"),
    _call("brightness", 1.25, "adjust_brightness", brightness_factor=1.2),
    _call("saturation", 1.25, "adjust_saturation", saturation_factor=1.4),
    _call("hue", 1.35, "adjust_hue", hue_factor=0.1),
    _call("contrast", 1.5, "adjust_contrast", contrast_factor=0.7),
    _call("equalize", 1.75, "equalize"),
    Work("ColorJitter", 3.5, CROP, [v2.ColorJitter(0.4, 0.4, 0.4, 0.1)]),
    _call("blur 5", 2.5, "gaussian_blur", kernel_size=[5, 5]),
    _call("blur 23", 2.3, "gaussian_blur", kernel_size=[23, 23]),
    _call("rotate, bilinear", 2.7, "rotate", PHOTOGRAPH, angle=17.0, interpolation=InterpolationMode.BILINEAR),
]
MORE = [
    _pipeline("eval 256x341", "eval", 1.6, (256, 341)),
    _pipeline("eval 4K", "eval", 1.6, (2160, 3840), batch=8),
    _pipeline("eval 4K, batch 32", "eval", 1.6, (2160, 3840), batch=32),
    *(_pipeline(f"eval from {name}", "eval", 1.6, dtype=getattr(torch, name)) for name in ("float32", "float16")),
    *(
        _pipeline(f"{pipeline} to {name}", pipeline, None, output=getattr(torch, name))
        for pipeline in ("eval", "train")
        for name in ("float16", "bfloat16")
    ),
    *map(_as_pillow, ("eval", "eval bicubic", "train")),
    _pipeline("train, list", "train", 1.35, is_list=True),
    *(_pipeline(f"{pipeline}, one image", pipeline, None, batch=1) for pipeline in ("eval", "train")),
]


def _photographs(count: int, height: int, width: int, generator: torch.Generator, device: str) -> torch.Tensor:
    """Smooth shapes with grain."""
    distinct = min(count, max(DISTINCT_PIXELS // (height * width), 1))
    coarse = torch.rand(distinct, 3, 12, 16, generator=generator)
    images = torch.nn.functional.interpolate(coarse, (height, width), mode="bicubic").mul_(200).add_(20)
    images = images.add_(torch.randn(images.shape, generator=generator), alpha=10).clamp_(0, 255).byte().to(device)
    return torch.cat([images.roll((i, 3 * i), (-2, -1)) for i in range(0, count, distinct)])[:count]


def images_for(work: Work, layout: str, seed: int, exact_sides: bool, device: str = "cpu") -> Images:
    """The sides and pixels depend on the seed and the work alone."""
    draw = random.Random(f"{seed} {work.name}")
    generator = torch.Generator().manual_seed(draw.getrandbits(63))

    def near(side: int) -> int:
        return draw.randint(side - side // 10, side + side // 10)

    if work.is_list:
        sizes = [(near(work.sides[0]), near(work.sides[1])) for _ in range(work.batch)]
        largest = _photographs(work.batch, max(h for h, _ in sizes), max(w for _, w in sizes), generator, device)
        return [ARRANGEMENTS[layout](image[:, :h, :w]) for image, (h, w) in zip(largest, sizes)]
    height, width = work.sides if exact_sides else map(near, work.sides)
    images = ARRANGEMENTS[layout](_photographs(work.batch, height, width, generator, device))
    return images if work.dtype == torch.uint8 else images.to(work.dtype).div_(255)


def needed_bytes(work: Work, images: Images, result: torch.Tensor) -> float:
    """The source pixels that the result covers, and the result. A pipeline is explained for its next draw."""
    if not isinstance(work.what, Case):
        pipeline = torch_tvcuda.Compose(work.what, per_sample=work.per_sample)
        return torch_tvcuda.explain(pipeline, work.given(images)).launches[0].bytes_read + result.nbytes
    assert isinstance(images, torch.Tensor)
    covered = 1.0
    if work.what.name == "rotate":  # the corners leave the frame
        covered = stock.rotate(torch.ones(1, *images.shape[-2:]), -work.what.arguments["angle"]).mean().item()
    return covered * images.nbytes + result.nbytes


def parser_for(description: str | None) -> argparse.ArgumentParser:
    names = "; ".join(work.name for work in BUDGETED + MORE)
    parser = argparse.ArgumentParser(description=description, epilog=f"Works: {names}.")
    parser.add_argument("works", nargs="*", metavar="WORK")
    parser.add_argument("--seed", type=int, default=0, help="draws the sides, the pixels and the parameters")
    parser.add_argument("--json", type=Path, metavar="FILE", help="writes the rows")
    parser.add_argument("--more", action="store_true", help="adds other sizes, dtypes and batches")
    parser.add_argument("--exact-sides", action="store_true", help="does not draw the sides")
    return parser


def chosen_works(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Work]:
    works = {work.name: work for work in BUDGETED + MORE}
    if unknown := set(options.works) - set(works):
        parser.error(f"no such work: {', '.join(unknown)}")
    return [works[name] for name in options.works] or BUDGETED + MORE * options.more
