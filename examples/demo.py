"""Runs the evaluation and training pipelines on one image, with and without torch_tvcuda.enable()."""

import argparse

import PIL.Image
import torch
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.pipelines import LEVEL, PIPELINES
from torch_tvcuda.check.timing import Timed, microseconds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", nargs="?", help="any picture that Pillow opens; by default a fractal")
path = parser.parse_args().image
try:
    picture = PIL.Image.open(path) if path else PIL.Image.effect_mandelbrot((500, 375), (-2, -1, 0.7, 1), 60)
    image = v2.functional.pil_to_tensor(picture.convert("RGB"))
except OSError as error:
    parser.error(f"cannot read the image: {error}")

torch.set_num_threads(1)  # as in a DataLoader worker
for images in [image] + ([image.cuda().repeat(32, 1, 1, 1)] if torch.cuda.is_available() else []):
    for name in ("eval", "train"):
        pipeline = PIPELINES[name]
        print(f"\n{name} on {images.device}, {'x'.join(map(str, images.shape))} uint8")
        print("  " + ", ".join(type(transform).__name__ for transform in pipeline.transforms))
        torch.manual_seed(0)
        print("  plan:", torch_tvcuda.explain(pipeline, images))
        theirs = pipeline(images)
        torch.manual_seed(0)
        with torch_tvcuda.enable():
            ours = pipeline(images)
        print(f"  largest difference from torchvision: {(ours - theirs).abs().max() / LEVEL:.3g} uint8 levels")
        before, after = microseconds(
            [Timed(pipeline, [images]), Timed(pipeline, [images], torch_tvcuda.enable)], images.device
        )
        print(f"  torchvision {before:.0f} us, with enable() {after:.0f} us: {before / after:.1f}x")
