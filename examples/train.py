"""Trains a small model on a folder of images in three ways, and prints the images a second of each.

The first is the usual script, and the second is the same under enable(). In the third, the workers only read files.
Each batch's crops are then decoded on torch's threads and augmented on the device. Nothing there waits for a GPU, so
the CPU decodes one batch while the GPU still trains on the last.
"""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import torch_tvcuda

TRANSFORMS = [
    v2.RandomResizedCrop(224),
    v2.RandomHorizontalFlip(),
    v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    v2.PILToTensor(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
]


def small_model(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, size, stride in [(3, 16, 8, 8), (16, 32, 3, 2), (32, 64, 3, 2)]:
        layers += [nn.Conv2d(inputs, outputs, size, stride), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def train(name: str, loader: Any, prepare: Callable[[Any], torch.Tensor], epochs: int, device: torch.device) -> None:
    torch.manual_seed(0)
    model = small_model(len(loader.dataset.classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    steps, seen, began, losses = epochs * len(loader), 0, time.perf_counter(), []
    for step, (images, labels) in enumerate((batch for _ in range(epochs) for batch in loader), 1):
        loss = nn.functional.cross_entropy(model(prepare(images)), labels.to(device, non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        seen += len(labels)
        if step == 1 and steps > 1:  # which waited for the workers and the libraries to start
            loss.item()
            seen, began = 0, time.perf_counter()
        print(f"\r{name:13} [{'#' * (30 * step // steps):30}] {step}/{steps}", end="", file=sys.stderr, flush=True)
    last_loss = torch.stack(losses[-len(loader) :]).mean().item()  # waits for the device
    print(file=sys.stderr)
    print(f"{name:13} {seen / (time.perf_counter() - began):.0f} images a second on {device}, loss {last_loss:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with a folder of images for each class")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        augmented = ImageFolder(options.folder, v2.Compose(TRANSFORMS))
    except OSError as error:
        parser.error(f"cannot read the folder: {error}")
    compressed = ImageFolder(options.folder, loader=torch_tvcuda.open_image)
    loading = {
        "batch_size": options.batch,
        "shuffle": True,
        "num_workers": options.workers,
        "persistent_workers": options.workers > 0,
    }

    for name, scope in (("torchvision", contextlib.nullcontext), ("enable", torch_tvcuda.enable)):
        with scope():
            loader = DataLoader(augmented, pin_memory=device.type == "cuda", **loading)
            train(name, loader, lambda images: images.to(device, non_blocking=True), options.epochs, device)
    loader = DataLoader(compressed, collate_fn=torch_tvcuda.collate, **loading)
    train("batches", loader, torch_tvcuda.Compose(TRANSFORMS, per_sample=True, device=device), options.epochs, device)


if __name__ == "__main__":
    main()
