"""Counts, on the emulator, what the CUDA kernels move. These are counts, not timings. Prints Markdown."""

import itertools
import sys
from pathlib import Path

import torch

import torch_tvcuda
from torch_tvcuda.check.cases import LAYOUTS, noise
from torch_tvcuda.check.pipelines import PIPELINES

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import emulator

print("| pipeline | input | launches | bytes over the minimum | share in 16-byte accesses |\n|---|---|--:|--:|--:|")
for name, size, layout in itertools.product(PIPELINES, [(375, 500), (1080, 1920)], ["planar", "interleaved"]):
    images, pipeline = LAYOUTS[layout](noise((3, *size), torch.uint8)), torch_tvcuda.Compose(PIPELINES[name].transforms)
    torch.manual_seed(0)
    planned = torch_tvcuda.explain(pipeline, images).launches
    with emulator.emulated():
        pipeline(images)
        counts = emulator.take_counts()
    over = counts.bytes_moved / (planned[0].bytes_read + planned[-1].bytes_written)
    wide = counts.bytes_in_chunks / counts.bytes_accessed
    print(f"| {name} | {size[0]}x{size[1]} {layout} | {counts.launches} | {over:.2f} | {wide:.1%} |")
