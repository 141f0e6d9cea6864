"""Times the way from JPEG files to training batches on a GPU, with all of the host's cores. Prints Markdown.

jpeg_corpus.py makes the files. Each row is the median of three epochs, after one that warms it up.
"""

import argparse
import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from file_peers import dali_pipeline, is_installed
from pil_pipelines import PIPELINES
from torch.utils.data import DataLoader, Subset
from torchvision import io
from torchvision.datasets import ImageFolder

import torch_tvcuda
from torch_tvcuda.check import pipelines

BATCH, EPOCHS = 256, 3
TRAIN = PIPELINES["train"][0]
Epoch = Callable[[], Any]


def _epoch(folder: Path, batches: int, finish: Callable[[Any], Any], dataset: dict[str, Any], **options: Any) -> Epoch:
    files = ImageFolder(folder, **dataset)
    images = Subset(files, [index % len(files) for index in range(BATCH * batches)])
    loader = DataLoader(images, BATCH, persistent_workers=options["num_workers"] > 0, **options)
    return lambda: [finish(batch).shape for batch, _ in loader]


def _ways(folder: Path, batches: int, device: torch.device) -> Iterator[tuple[str, Epoch]]:
    cores = len(os.sched_getaffinity(0))
    options: dict[str, Any]
    for name, scope in (("Pillow", contextlib.nullcontext), ("`enable()`", torch_tvcuda.enable)):
        with scope():
            options = {"num_workers": cores, "pin_memory": device.type == "cuda"}
            move = lambda batch: batch.to(device, non_blocking=True)  # noqa: E731
            yield f"{name}, {cores} workers", _epoch(folder, batches, move, {"transform": TRAIN}, **options)

    on_batches = torch_tvcuda.Compose(TRAIN.transforms, per_sample=True, device=device)
    for workers in sorted({0, cores // 8, max(cores // 4, 1)}):
        torch.set_num_threads(threads := max(cores - workers, 1))
        options = {"num_workers": workers, "collate_fn": torch_tvcuda.collate}
        epoch = _epoch(folder, batches, on_batches, {"loader": torch_tvcuda.open_image}, **options)
        yield f"`per_sample`, {workers} workers, {threads} threads", epoch

    torch.set_num_threads(1)
    on_tensors = pipelines.PIPELINES["train"]
    for name, transform in (
        ("v2 image by image", lambda images: torch.stack(list(map(on_tensors, images)))),
        ("`per_sample`", torch_tvcuda.Compose(on_tensors.transforms, per_sample=True)),
    ):
        finish = lambda files, then=transform: then(io.decode_jpeg(files, "RGB", device=device))  # noqa: E731
        options = {"num_workers": 0, "collate_fn": lambda samples: ([file for file, _ in samples], None)}
        yield f"`decode_jpeg`, then {name}", _epoch(folder, batches // 16, finish, {"loader": io.read_file}, **options)

    if is_installed("nvidia.dali") and device.type == "cuda":
        paths = sorted(map(str, folder.rglob("*.jpg")))
        dali = dali_pipeline("train", paths, "mixed", batch_size=BATCH, num_threads=cores, device_id=0)
        yield f"DALI, {cores} threads", lambda: [dali.run()[0].as_tensor().shape() for _ in range(batches)]


def images_a_second(epoch: Epoch, device: torch.device) -> float:
    rates = []
    for _ in range(1 + EPOCHS):
        began = time.perf_counter()
        images = sum(shape[0] for shape in epoch())
        torch.get_device_module(device).synchronize()
        rates.append(images / (time.perf_counter() - began))
    return statistics.median(rates[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="groups of the corpus, such as SET/420")
    parser.add_argument("--batches", type=int, default=48, help="in an epoch; 16 or more")
    parser.add_argument("--device", type=torch.device, default="cuda")
    options = parser.parse_args()
    print("| files | way | images a second |\n|---|---|--:|")
    for folder in options.folders:
        for name, epoch in _ways(folder, options.batches, options.device):
            print(f"| {folder.name} | {name} | {images_a_second(epoch, options.device):.0f} |", flush=True)
            del epoch  # which ends its workers
