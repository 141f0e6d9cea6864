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
    "SimCLR": v2.Compose(
        [
            *_CROP_AND_FLIP,
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            v2.RandomGrayscale(p=0.2),
            v2.RandomApply([v2.GaussianBlur(23)], p=0.5),
            *_TO_MODEL,
        ]
    ),
    "RandAugment": v2.Compose([*_CROP_AND_FLIP, v2.RandAugment(), *_TO_MODEL, v2.RandomErasing()]),
}


def mismatch_of_pipeline(name: str, ours: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor) -> str | None:
    for seed in range(6):
        results = []
        for pipeline in (ours, PIPELINES[name]):
            torch.manual_seed(seed)
            results.append(pipeline(images))
        if not agree(name, *results):
            return f"FAILED: differs by up to {difference(*results) / LEVEL:.3g} levels"
    return None


def agree(name: str, actual: torch.Tensor, wanted: torch.Tensor) -> bool:
    """One operation is within a level. A later one, such as posterize, can widen that for a few values."""
    beyond_a_level = (actual - wanted.to(actual.device)).abs() > 1.001 * LEVEL
    return beyond_a_level.float().mean().item() <= (0.01 if name in ("SimCLR", "RandAugment") else 0)
