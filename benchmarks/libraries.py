"""Times other libraries' own preprocessing without and with enable(), on one CPU thread. Prints Markdown."""

import functools
import random
import sys
from collections.abc import Callable
from typing import Any

import timm.data
import torch
import transformers
from measure import photograph_like
from torch.utils._pytree import tree_leaves
from torchvision import models
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS
from torch_tvcuda.check.pipelines import LEVEL
from torch_tvcuda.check.reference import difference
from torch_tvcuda.check.timing import Timed, microseconds


def processed(name: str) -> Callable[[Any], Any]:
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return lambda images: processor(images, return_tensors="pt")["pixel_values"]


def rows() -> list[tuple[str, str, Callable[[Any], Any], Any, float]]:
    """What runs, on what, and the goal."""
    side = functools.partial(random.Random(0).randint, 300, 560)
    image, floats = (photograph_like((3, 375, 500), dtype) for dtype in (torch.uint8, torch.float32))
    ragged = [photograph_like((3, side(), side()), torch.uint8) for _ in range(32)]
    pictures = [v2.functional.to_pil_image(each) for each in ragged]
    vit, dino = processed("google/vit-base-patch16-224"), processed("facebook/dinov2-small")
    # As LeRobot does it: a few v2 transforms in its own container, on float frames with channels last.
    jitters = [v2.ColorJitter(**{name: 0.2}) for name in ("brightness", "contrast", "saturation", "hue")]
    robot = torch.nn.Sequential(*jitters, v2.RandomAdjustSharpness(1.5, 1), v2.RandomAffine(5, (0.05, 0.05)))
    clip = ARRANGEMENTS["interleaved"](photograph_like((2, 3, 480, 640), torch.float32))
    return [
        (
            "ResNet50_Weights.DEFAULT.transforms()",
            "375x500 uint8",
            models.ResNet50_Weights.DEFAULT.transforms(),
            image,
            8,
        ),
        ("ViT processor", "32 sizes", vit, ragged, 3),
        ("DINOv2 processor", "32 sizes", dino, ragged, 3),
        ("ViT processor", "32 PIL images", vit, pictures, 1),
        ("ResNet-50 processor", "32 sizes", processed("microsoft/resnet-50"), ragged, 1),
        ("DETR processor", "4 sizes", processed("facebook/detr-resnet-50"), ragged[:4], 1),
        ("timm eval, bicubic", "375x500 float32", timm.data.create_transform(224, interpolation="bicubic"), floats, 1),
        ("timm train", "375x500 float32", timm.data.create_transform(224, is_training=True), floats, 1),
        ("LeRobot-style clip", "2x480x640 float32", robot, clip, 1),
    ]


def main() -> int:
    torch.set_num_threads(1)
    print("| work | input | without, us | with enable() | times faster |\n|---|---|--:|--:|--:|")
    all_met = True
    for name, label, function, given, goal in rows():
        entries, results = [Timed(function, [given]), Timed(function, [given], torch_tvcuda.enable)], []
        for entry in entries:
            random.seed(0)
            torch.manual_seed(0)
            with entry.scope():
                results += tree_leaves(function(given))
        if difference(*results) > 1.01 * LEVEL:
            sys.exit(f"{name} differs by {difference(*results) / LEVEL:.2g} levels")
        without, routed = microseconds(entries, torch.device("cpu"))
        all_met &= without / routed >= goal
        print(f"| {name} | {label} | {without:.0f} | **{routed:.0f}** | {without / routed:.1f} |", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
