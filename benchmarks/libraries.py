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
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS
from torch_tvcuda.check.pipelines import LEVEL, MEAN, PIPELINES, STD
from torch_tvcuda.check.reference import difference
from torch_tvcuda.check.timing import Timed, microseconds


def processed(name: str) -> Callable[[Any], Any]:
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return lambda images: processor(images, return_tensors="pt")["pixel_values"]


def by_default(name: str) -> Callable[[Any], Any]:
    processor = getattr(transformers, f"{name}ImageProcessor")()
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
    rcnn = GeneralizedRCNNTransform(800, 1333, MEAN, STD).eval()
    detected = [each / 255 for each in ragged[:4]]
    satellite = v2.Compose([*PIPELINES["train"].transforms[:-1], v2.Normalize([0.1] * 13, [0.05] * 13)])
    bands = torch.randint(10_000, (13, 512, 512), dtype=torch.int16)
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
        ("DETR processor", "4 sizes", processed("facebook/detr-resnet-50"), ragged[:4], 3),
        ("SAM processor", "4 sizes", by_default("Sam"), ragged[:4], 3),
        ("SigLIP 2 processor", "32 sizes", by_default("Siglip2"), ragged, 3),
        ("Qwen2-VL processor", "8 sizes", by_default("Qwen2VL"), ragged[:8], 3),
        ("LLaVA-NeXT processor", "4 sizes", by_default("LlavaNext"), ragged[:4], 2),
        ("GeneralizedRCNNTransform", "4 sizes", lambda images: rcnn(images)[0].tensors, detected, 3),
        ("train pipeline", "375x500 uint16", PIPELINES["train"], (floats * 65535).to(torch.uint16), 3),
        ("train pipeline", "13 bands of 512x512 int16", satellite, bands, 3),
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
