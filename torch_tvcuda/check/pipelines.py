"""The pipelines whose speed the README quotes."""

from collections.abc import Callable

import torch
from torchvision.transforms import InterpolationMode, v2

from .reference import difference

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
LEVEL = 1 / 255 / min(STD)  # one uint8 level, once normalised

_TO_MODEL = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
_CROP_AND_FLIP = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]

PIPELINES = {
    "eval": v2.Compose([v2.Resize(256), v2.CenterCrop(224), *_TO_MODEL]),
    "eval bicubic": v2.Compose([v2.Resize(256, InterpolationMode.BICUBIC), v2.CenterCrop(224), *_TO_MODEL]),
    "train": v2.Compose([*_CROP_AND_FLIP, *_TO_MODEL]),
}


def levels_apart(name: str, ours: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor, seed: int = 0) -> float:
    """The largest difference from torchvision's seeded run, in uint8 levels."""
    results = []
    for pipeline in (ours, PIPELINES[name]):
        torch.manual_seed(seed)
        results.append(pipeline(images))
    return difference(*results) / LEVEL


def mismatch_of_pipeline(name: str, ours: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor) -> str | None:
    # Only the resize may differ, by a level, where it runs in float32.
    levels = max(levels_apart(name, ours, images, seed) for seed in range(4))
    return None if levels <= 1.001 else f"FAILED: differs by {levels:.3g} levels"
