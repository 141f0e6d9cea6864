"""Times unchanged pipelines on PIL images without and with enable(), on one CPU thread. Prints Markdown.

The images are decoded already, and have 16 sizes about 500x375. The script exits with 1 if a row misses its goal.
"""

import random
import sys

import PIL
import torch
from measure import photograph_like
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms.functional import to_pil_image

import torch_tvcuda
from torch_tvcuda.check.pipelines import MEAN, STD
from torch_tvcuda.check.timing import Timed, microseconds

TO_MODEL = [v1.ToTensor(), v1.Normalize(MEAN, STD)]
CROP_AND_FLIP = [v1.RandomResizedCrop(224), v1.RandomHorizontalFlip()]
# Each with its goal.
PIPELINES = {
    "train": (v1.Compose([*CROP_AND_FLIP, *TO_MODEL]), 6),
    "eval": (v1.Compose([v1.Resize(256), v1.CenterCrop(224), *TO_MODEL]), 10),
    "eval bicubic": (v1.Compose([v1.Resize(256, v1.InterpolationMode.BICUBIC), v1.CenterCrop(224), *TO_MODEL]), 10),
    "ResNet-50's preset": (models.ResNet50_Weights.DEFAULT.transforms(), 10),
    "TrivialAugment": (v1.Compose([*CROP_AND_FLIP, v1.TrivialAugmentWide(), *TO_MODEL]), 4),
    "CIFAR, 32x32": (v1.Compose([v1.RandomCrop(32, 4), v1.RandomHorizontalFlip(), *TO_MODEL]), 2),
}


def main() -> int:
    torch.set_num_threads(1)
    choose, all_met = random.Random(0), True
    sizes = [(choose.randint(340, 410), choose.randint(450, 550)) for _ in range(16)]
    print(f"Pillow {PIL.__version__}.\n\n| pipeline | without, us | with enable() | times faster | goal |")
    print(f"|---|{'--:|' * 4}")
    for name, (pipeline, goal) in PIPELINES.items():
        images = [
            to_pil_image(photograph_like((3, *((32, 32) if "32x32" in name else size)), torch.uint8)) for size in sizes
        ]
        entries, results = [Timed(pipeline, images), Timed(pipeline, images, torch_tvcuda.enable)], []
        for entry in entries:
            torch.manual_seed(0)
            with entry.scope():
                results.append(torch.stack([pipeline(image) for image in images]))
        if not torch.equal(*results):
            sys.exit(f"{name} differs from Pillow's result")
        without, routed = microseconds(entries, torch.device("cpu"), round_seconds=0.05)
        all_met &= without / routed >= goal
        print(f"| {name} | {without:.0f} | **{routed:.0f}** | {without / routed:.1f} | {goal} |", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
