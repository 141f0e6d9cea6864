"""Trains on several processes, each of which augments its own batches on its own device.

torchrun --nproc-per-node=2 examples/ddp.py FOLDER
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler
from torchvision.datasets import ImageFolder
from train import TRANSFORMS, small_model

import torch_tvcuda


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="with a folder of images for each class")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun")
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else "cpu")
    dist.init_process_group("nccl" if on_gpus else "gloo", device_id=device if on_gpus else None)

    # With one seed, every rank would crop its batch in the same way.
    seed = options.seed * dist.get_world_size() + dist.get_rank()
    generator = torch.Generator().manual_seed(seed)
    augment = torch_tvcuda.Compose(TRANSFORMS, per_sample=True, generator=generator, device=device)
    dataset = ImageFolder(options.folder, loader=torch_tvcuda.open_image)
    sampler: DistributedSampler = DistributedSampler(dataset, seed=options.seed)
    loader = DataLoader(dataset, options.batch, sampler=sampler, collate_fn=torch_tvcuda.collate)
    torch.manual_seed(options.seed)
    model = DistributedDataParallel(small_model(len(dataset.classes)).to(device))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)

    for epoch in range(options.epochs):
        sampler.set_epoch(epoch)
        losses = []
        for images, labels in loader:
            images = augment(images)
            loss = torch.nn.functional.cross_entropy(model(images), labels.to(device, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    weights = sum(parameter.sum().item() for parameter in model.parameters())
    print(
        f"rank {dist.get_rank()}: seed {seed}, loss {torch.stack(losses).mean():.3f}, weights {weights:.4f}\n", end=""
    )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
