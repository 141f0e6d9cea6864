"""Runs the evaluation and training pipelines from a JPEG file to a tensor, with and without torch_tvcuda.enable()."""

import argparse
import io
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.check.timing import Timed, microseconds


def fractal() -> bytes:
    """It has grain, so that its file is about as large as a photograph's."""
    shape = np.array(PIL.Image.effect_mandelbrot((500, 375), (-2, -1, 0.7, 1), 60))[..., None] * [0.8, 0.6, 0.3]
    grain = np.random.default_rng(0).integers(0, 30, shape.shape)
    PIL.Image.fromarray((shape + grain).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def opened(data: bytes) -> PIL.Image.Image:
    return PIL.Image.open(io.BytesIO(data)).convert("RGB")


def show(name: str, data: bytes) -> None:
    pipeline = v2.Compose([*PIPELINES[name].transforms[:-2], v2.PILToTensor(), *PIPELINES[name].transforms[-2:]])

    def load(data: bytes) -> torch.Tensor:
        return pipeline(opened(data))

    print(f"\n{name}: " + ", ".join(type(transform).__name__ for transform in pipeline.transforms))
    torch.manual_seed(0)
    theirs = load(data)
    torch.manual_seed(0)
    with torch_tvcuda.enable():
        print("  plan:", torch_tvcuda.explain(pipeline, opened(data)))
        ours = load(data)
    print(f"  {(ours != theirs).sum()} of {ours.numel()} values differ from those of Pillow and torchvision")
    before, after = microseconds([Timed(load, [data]), Timed(load, [data], torch_tvcuda.enable)], torch.device("cpu"))
    print(f"  from the file to the tensor: {before:.0f} us, and with enable() {after:.0f} us: {before / after:.1f}x")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", nargs="?", type=Path, help="any picture that Pillow opens; by default a fractal")
path = parser.parse_args().image
try:
    contents = path.read_bytes() if path else fractal()
    width, height = opened(contents).size
except OSError as error:
    parser.error(f"cannot read the image: {error}")
print(f"{path or 'A fractal'}: {width}x{height}, {len(contents) // 1000} KB")
torch.set_num_threads(1)  # as in a DataLoader worker
show("eval", contents)
show("train", contents)
