"""Times unchanged pipelines on PIL images without and with enable(), on one CPU thread. Prints Markdown.

The images are decoded already, and have 16 sizes about 500x375. The script exits with 1 if a row misses its goal.
With --calls it times single calls of Pillow instead, from thumbnails up.
"""

import argparse
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
import torch
from measure import photograph_like
from PIL import ImageEnhance, ImageFilter, ImageOps
from timm.data import create_transform
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms.functional import to_pil_image

import torch_tvcuda
from torch_tvcuda.check.pipelines import MEAN, STD
from torch_tvcuda.check.timing import Timed, microseconds

BICUBIC = v1.InterpolationMode.BICUBIC
TO_MODEL = [v1.ToTensor(), v1.Normalize(MEAN, STD)]
CROP_AND_FLIP = [v1.RandomResizedCrop(224), v1.RandomHorizontalFlip()]


def _sometimes(chance: float, call: Callable[[PIL.Image.Image], PIL.Image.Image]) -> Callable[..., Any]:
    return lambda image: call(image) if random.random() < chance else image


def _dino() -> Callable[[PIL.Image.Image], list[torch.Tensor]]:
    """Two large views and eight small ones. Blur and solarize are the script's own calls of Pillow."""
    jitter = v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
    colour = v1.Compose([v1.RandomHorizontalFlip(), jitter, v1.RandomGrayscale(0.2)])

    def view(side: int, scale: tuple[float, float], blurred: float, solarized: float) -> Any:
        blur = _sometimes(blurred, lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2))))
        own = [blur, _sometimes(solarized, lambda image: ImageOps.solarize(image))][: 2 if solarized else 1]
        return v1.Compose(
            [v1.RandomResizedCrop(side, scale, interpolation=BICUBIC), colour, *own, v1.Compose(TO_MODEL)]
        )

    views = [view(224, (0.4, 1), 1, 0), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5, 0)] * 8]
    return lambda image: [each(image) for each in views]


RAND_AUGMENT: dict[str, Any] = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25}
# Each with its goal, of which a processor without AVX-512 has two thirds.
PIPELINES: dict[str, tuple[Any, float]] = {
    "train": (v1.Compose([*CROP_AND_FLIP, *TO_MODEL]), 6),
    "eval": (v1.Compose([v1.Resize(256), v1.CenterCrop(224), *TO_MODEL]), 10),
    "eval bicubic": (v1.Compose([v1.Resize(256, BICUBIC), v1.CenterCrop(224), *TO_MODEL]), 10),
    "ResNet-50's preset": (models.ResNet50_Weights.DEFAULT.transforms(), 10),
    "timm with RandAugment": (create_transform(224, True, **RAND_AUGMENT), 4),
    "the same, to NumPy": (create_transform(224, True, use_prefetcher=True, **RAND_AUGMENT), 4),
    "TrivialAugment": (v1.Compose([*CROP_AND_FLIP, v1.TrivialAugmentWide(), *TO_MODEL]), 4),
    "DINO's ten views": (_dino(), 4),
    "CIFAR, 32x32": (v1.Compose([v1.RandomCrop(32, 4), v1.RandomHorizontalFlip(), *TO_MODEL]), 2),
}
CALLS: dict[str, Callable[[PIL.Image.Image], Any]] = {
    "resize": lambda image: image.resize((image.width // 2, image.height // 2), PIL.Image.Resampling.BILINEAR),
    "resize, nearest": lambda image: image.resize((image.width // 2, image.height // 2), PIL.Image.Resampling.NEAREST),
    "rotate, nearest": lambda image: image.rotate(17),
    "rotate, bicubic": lambda image: image.rotate(17, PIL.Image.Resampling.BICUBIC),
    "GaussianBlur": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
    "hue": lambda image: v1.functional.adjust_hue(image, 0.1),
    "Brightness": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "Color": lambda image: ImageEnhance.Color(image).enhance(1.2),
    "Contrast": lambda image: ImageEnhance.Contrast(image).enhance(1.2),
    "Sharpness": lambda image: ImageEnhance.Sharpness(image).enhance(1.2),
    "autocontrast": lambda image: ImageOps.autocontrast(image),
    "equalize": lambda image: ImageOps.equalize(image),
    "solarize": lambda image: ImageOps.solarize(image),
    "invert": lambda image: ImageOps.invert(image),
}
SIDES = (16, 32, 64, 96, 128, 224, 500, 1500)


def _seeded_results(entry: Timed, function: Callable[..., Any], images: list[Any]) -> list[bytes]:
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    with entry.scope():
        results = [function(image) for image in images]
    return [np.asarray(each).tobytes() for result in results for each in (result if type(result) is list else [result])]


def _times(name: str, function: Callable[..., Any], sizes: list[Any], mode: str, seconds: float) -> list[float]:
    images = [to_pil_image(photograph_like((3, *size), torch.uint8)).convert(mode) for size in sizes]
    entries = [Timed(function, images), Timed(function, images, torch_tvcuda.enable)]
    without, routed = (_seeded_results(entry, function, images * 10) for entry in entries)
    if without != routed:
        sys.exit(f"{name} differs from Pillow's result")
    return microseconds(entries, torch.device("cpu"), round_seconds=seconds)


def time_pipelines(seed: int) -> bool:
    choose, all_met = random.Random(seed), True
    sizes = [(choose.randint(340, 410), choose.randint(450, 550)) for _ in range(16)]
    print(f"| pipeline | without, us | with enable() | times faster | goal |\n|---|{'--:|' * 4}")
    for name, (pipeline, goal) in PIPELINES.items():
        without, routed = _times(name, pipeline, [(32, 32)] * 16 if "32x32" in name else sizes, "RGB", 0.25)
        goal *= 1 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 2 / 3
        all_met &= without / routed >= goal
        print(f"| {name} | {without:.0f} | **{routed:.0f}** | {without / routed:.1f} | {goal:.1f} |", flush=True)
    return all_met


def time_calls(mode: str) -> None:
    print(f"| times faster, by side | {' | '.join(map(str, SIDES))} |\n|---|{'--:|' * len(SIDES)}")
    for name, call in CALLS.items():
        times = [_times(name, call, [(side, side)], mode, 0.004) for side in SIDES]
        print(f"| {name} | {' | '.join(f'{without / routed:.2f}' for without, routed in times)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="draws the sizes")
    parser.add_argument("--calls", nargs="?", const="RGB", metavar="MODE")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"Pillow {PIL.__version__}.\n")
    if options.calls:
        time_calls(options.calls)
    else:
        sys.exit(not time_pipelines(options.seed))
