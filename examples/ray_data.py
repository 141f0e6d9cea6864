"""Preprocesses a folder of images with Ray Data. Each batch of different sizes is one launch on Ray's own arrays."""

import argparse
import os
from typing import Any

import numpy as np
import ray
import torch
from torchvision.transforms import v2

import torch_tvcuda


class Preprocess:
    def __init__(self) -> None:
        steps = [v2.Resize(256), v2.CenterCrop(224), v2.ToDtype(torch.float32, scale=True)]
        self.pipeline = torch_tvcuda.Compose(steps, per_sample=True, layout="HWC")

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        pixels = self.pipeline(list(batch["image"])).numpy()
        return {"pixels": pixels, "process": np.full(len(pixels), os.getpid())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--address", default="local", help="of a cluster on whose nodes torch_tvcuda is installed")
    options = parser.parse_args()
    ray.data.DataContext.get_current().wait_for_min_actors_s = 120  # so that the first to start does not take it all
    ray.init(options.address, include_dashboard=False)

    images = ray.data.read_images(options.folder, mode="RGB", override_num_blocks=4 * options.workers).materialize()
    results = images.map_batches(
        Preprocess,
        batch_size=options.batch,
        compute=ray.data.ActorPoolStrategy(size=options.workers, max_tasks_in_flight_per_actor=1),
    )
    count, total, processes = 0, np.zeros(3), set()
    for batch in results.iter_batches():
        count, total, shape = (
            count + len(batch["pixels"]),
            total + batch["pixels"].mean((1, 2)).sum(0),
            batch["pixels"].shape[1:],
        )
        processes.update(batch["process"])
    print(f"{count} images of shape {shape} from {len(processes)} processes")
    print("mean colour", *(f"{mean:.2f}" for mean in total / count))


if __name__ == "__main__":
    main()
