"""Runs the built library's sm_90 machine code on the CPU, and counts its instructions. Not timings. Prints Markdown.

A slot is a warp-instruction x 32, for each output pixel. The issue bound follows from the slots alone. The model is an
uncalibrated estimate for an H100. The floor is the bytes that the work needs, at 3.0 TB/s.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

import torch
from cuda_works import Images, Work, chosen_works, images_for, needed_bytes, parser_for
from torchvision.transforms import v2

from torch_tvcuda.check.cases import ARRANGEMENTS, Case
from torch_tvcuda.check.pipelines import LEVEL, PIPELINES
from torch_tvcuda.check.reference import difference, expected, mismatch

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import machine_code
from machine_code import model, report

Row = dict[str, Any]
WINDOWS = 8
HEADING = """Counts and an uncalibrated model of an H100, not timings. Times are microseconds.

| work | layout | shape | launches | blocks | slots | issue bound | model | floor | model over floor | goal | pixels |
|---|---|---|--:|--:|--:|--:|--:|--:|--:|--:|---|"""


def as_on_cuda(transforms: list[Any], images: torch.Tensor) -> torch.Tensor:
    """torchvision on CUDA resizes in float32."""
    for transform in transforms:
        if isinstance(transform, (v2.Resize, v2.RandomResizedCrop)):
            resized = transform(images.float())
            images = (resized.clamp(0, 255).round() if images.dtype == torch.uint8 else resized).to(images.dtype)
        else:
            images = transform(images)
    return images


def verdict(work: Work, images: Images, result: torch.Tensor, seed: int) -> str:
    """Compares the first and last images with torchvision's, where that makes the same draws."""
    if work.as_pillow:  # as the CPU's kernels make it, which the tests hold equal to Pillow
        torch.manual_seed(seed)
        return "right" if torch.equal(result, work.function(images)) else "WRONG"
    if work.per_sample or isinstance(images, list):
        return "unchecked"
    image, actual = images[[0, -1]], result[[0, -1]]
    if isinstance(work.what, Case):
        wanted = expected(work.what, image, as_on_gpu=True)
        problem = mismatch(work.what, image, actual, wanted, as_on_gpu=True)
        return f"WRONG: {problem}" if problem else "right"
    torch.manual_seed(seed)
    wanted = as_on_cuda(work.what, image)
    level = 1 if wanted.dtype == torch.uint8 else LEVEL + 4 * torch.finfo(wanted.dtype).eps
    # A later step of ColorJitter can widen a level.
    beyond = ~((actual.double() - wanted.double()).abs() <= 1.001 * level)
    is_right = beyond.float().mean() <= (1e-3 if work.name == "ColorJitter" else 0)
    return "right" if is_right else f"WRONG: by {difference(actual, wanted) / level:.3g} levels"


def count(work: Work, images: Images, layout: str, options: argparse.Namespace) -> Row:
    measured: list[machine_code.Measured] = []
    if work.as_pillow:
        work.function(images[:1])  # the first call also compares our resize with Pillow's
    windows = options.windows or (None if work.per_sample else WINDOWS)
    with machine_code.interpreted(lambda launch: measured.append(machine_code.measure(launch, windows))):
        torch.manual_seed(options.seed)
        result = work.function(images)
    with machine_code.interpreted(lambda launch: None):  # explaining needs no pixels
        torch.manual_seed(options.seed)
        floor = needed_bytes(work, images, result) / model.DRAM_BYTES_A_US
    pixels = result.numel() // result.shape[-3]
    row = {
        "work": work.name,
        "layout": layout,
        "shape": [len(images), *images[0].shape] if not work.is_list else [len(images)],
        "launches": len(measured),
        "blocks": sum(each.launch.blocks for each in measured),
        "slots": sum(each.issues.sum() for each in measured) * model.LANES / pixels,
        "issue_us": sum(each.bounds_us["issue"] for each in measured),
        "modelled_us": sum(each.modelled_us for each in measured),
        "floor_us": floor,
        "goal": work.goal,
        "pixels": verdict(work, images, result, options.seed),
    }
    print(
        "| {work} | {layout} | {} | {launches} | {blocks} | {slots:.1f} | {issue_us:.1f} | {modelled_us:.1f} "
        "| {floor_us:.1f} | {:.2f} | {} | {pixels} |".format(
            "x".join(map(str, row["shape"])), row["modelled_us"] / floor, work.goal or "", **row
        ),
        flush=True,
    )
    for index, each in enumerate(measured):
        if options.detail:
            print(report.detail(each, pixels), flush=True)
        if options.listing:
            options.listing.mkdir(parents=True, exist_ok=True)
            name = re.sub(r"\W+", "-", f"{work.name} {layout} {index}")
            (options.listing / f"{name}.txt").write_text(report.listing(each, pixels))
    return row


def photograph(file: str) -> torch.Tensor:
    import numpy
    import PIL.Image

    if file:
        return torch.from_numpy(numpy.array(PIL.Image.open(file).convert("RGB"))).permute(2, 0, 1)
    import skimage.data

    return torch.from_numpy(skimage.data.coffee()).permute(2, 0, 1)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--layout", choices=["planar", "interleaved"])
    parser.add_argument("--windows", type=int, metavar="N", help=f"SMs to model; {WINDOWS}, or all if per sample")
    parser.add_argument("--detail", action="store_true", help="describes each launch")
    parser.add_argument("--listing", type=Path, metavar="FOLDER", help="writes each instruction's slots")
    parser.add_argument("--photo", nargs="?", const="", metavar="FILE", help="runs train and eval on a photograph")
    options = parser.parse_args()
    chosen = chosen_works(parser, options)
    if options.windows is not None and options.windows < 1:
        parser.error("--windows must be at least 1")
    if not machine_code.built_cubins():
        sys.exit("The library was built without sm_90 code.")

    layouts = [options.layout] if options.layout else ["planar", "interleaved"]
    print(HEADING)
    if options.photo is not None:
        image = photograph(options.photo)[None]
        chosen = [Work(name, None, (0, 0), list(PIPELINES[name].transforms), 1) for name in ("train", "eval")]
        rows = [count(work, ARRANGEMENTS[layout](image), layout, options) for work in chosen for layout in layouts]
    else:
        rows = [
            count(work, images_for(work, layout, options.seed, options.exact_sides), layout, options)
            for work in chosen
            for layout in layouts
        ]
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")
    if any(row["pixels"].startswith("WRONG") for row in rows):
        sys.exit("Some pixels differ from torchvision's.")


if __name__ == "__main__":
    main()
