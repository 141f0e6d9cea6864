"""Saves a picture of one batch, as it went in and as it came out, with its boxes and masks."""

import argparse
import random
from typing import Any

import PIL.Image
import PIL.ImageDraw
import torch
from torchvision import ops, tv_tensors, utils
from torchvision.transforms import v2

import torch_tvcuda

SIDE, COUNT = 160, 6
COLOURS = ["crimson", "gold", "royalblue"]


def scene(choose: random.Random) -> tuple[torch.Tensor, dict[str, Any]]:
    """A landscape of its own size, with a disc, a triangle and a square in it."""
    width, height = choose.randint(110, SIDE), choose.randint(100, SIDE)
    picture = PIL.Image.new("RGB", (width, height), "lightskyblue")
    PIL.ImageDraw.Draw(picture).polygon(
        [(0, height), (0, height * 0.4), (width, height * 0.7), (width, height)], "seagreen"
    )
    masks = []
    for index, (colour, corners) in enumerate(zip(COLOURS, (60, 3, 4))):
        mask = PIL.Image.new("L", picture.size)
        circle = (width * (0.22 + 0.28 * index), height * choose.uniform(0.25, 0.75), width * 0.13)
        PIL.ImageDraw.Draw(mask).regular_polygon(circle, corners, fill=255)
        picture.paste(colour, mask=mask)
        masks.append(v2.functional.pil_to_tensor(mask)[0] > 0)
    planes = torch.stack(masks)
    boxes = tv_tensors.BoundingBoxes(ops.masks_to_boxes(planes), format="XYXY", canvas_size=(height, width))
    target = {"boxes": boxes, "masks": tv_tensors.Mask(planes), "labels": torch.arange(len(COLOURS))}
    return v2.functional.pil_to_tensor(picture), target


def annotated(image: torch.Tensor, target: dict[str, Any]) -> torch.Tensor:
    if len(target["labels"]) > 0:
        stripes = torch.arange(image.shape[-1]) % 4 == 0
        image = utils.draw_segmentation_masks(image, target["masks"] & stripes, 0.9, "white")
        image = utils.draw_bounding_boxes(image, target["boxes"], colors="black", width=2)
    return v2.functional.pad(image, [0, 0, SIDE - image.shape[-1], SIDE - image.shape[-2]], 255)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default="gallery.png", help="where to save it")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

augment = torch_tvcuda.Compose(
    [
        v2.RandomResizedCrop(SIDE, scale=(0.5, 1)),
        v2.RandomHorizontalFlip(),
        v2.RandomRotation(25, v2.InterpolationMode.BILINEAR, fill={tv_tensors.Mask: 0, "others": 128}),
        v2.ColorJitter(0.3, 0.3, 0.5, 0.15),
        v2.SanitizeBoundingBoxes(),
    ],
    per_sample=True,
    generator=torch.Generator().manual_seed(options.seed),
)
samples = [scene(random.Random(options.seed * COUNT + index)) for index in range(COUNT)]
cells = [annotated(*sample) for sample in [*samples, *augment(samples)]]
v2.functional.to_pil_image(utils.make_grid(cells, COUNT, 6, pad_value=255)).save(options.picture, optimize=True)
print(f"saved {options.picture}")
