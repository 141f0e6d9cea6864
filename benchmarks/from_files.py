"""Times the way from JPEG files to tensors and to batches, beside every peer that is installed. Prints Markdown.

jpeg_corpus.py makes the files. The script exits with 1 if a row misses its goal.
"""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import PIL
import torch
from file_peers import installed_peers
from pil_pipelines import PIPELINES
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import pil_loader

import torch_tvcuda
from torch_tvcuda.check.timing import Timed, microseconds

CPU = torch.device("cpu")
# For each group of files: how many images make a round, and the goal over Pillow.
GROUPS = {"444": (128, 4.5), "420": (128, 4.5), "1080p": (48, 5), "12mp": (18, 5)}
BATCH, BATCHES = 64, 8


def unchanged_code(pipeline: str, paths: list[str], loader: Callable[[str], Any] = pil_loader) -> None:
    transform = PIPELINES[pipeline][0]
    for path in paths:
        transform(loader(path))


def _use_one_thread() -> None:
    torch.set_num_threads(1)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def _pool_with(pillow: Path) -> Any:
    """One process cannot hold two Pillows."""
    sys.path.insert(0, str(pillow))
    pool = multiprocessing.get_context("spawn").Pool(1, _use_one_thread)
    sys.path.pop(0)
    return pool


def _check(pipeline: str, paths: list[str]) -> None:
    transform = PIPELINES[pipeline][0]
    for seed, path in enumerate(paths):
        torch.manual_seed(seed)
        wanted = transform(pil_loader(path))
        torch.manual_seed(seed)
        with torch_tvcuda.enable():
            if not torch.equal(transform(pil_loader(path)), wanted):
                sys.exit(f"{pipeline} differs from Pillow's result on {path}")


def time_images(folder: Path, group: str, pipeline: str, simd: Any) -> bool:
    (count, goal), files = GROUPS[group], sorted(map(str, (folder / group).rglob("*.jpg")))
    _check(pipeline, files)
    paths = files * (count // len(files))
    peers = installed_peers(pipeline, paths)
    if simd is not None:
        peers["Pillow-SIMD"] = lambda paths: simd.apply(unchanged_code, (pipeline, paths))
    entries = [Timed(lambda paths: unchanged_code(pipeline, paths), [paths])]
    entries += [entries[0]._replace(scope=torch_tvcuda.enable), *[Timed(each, [paths]) for each in peers.values()]]
    pillow, ours, *others = [each / len(paths) for each in microseconds(entries, CPU)]
    listed = ", ".join(f"{name} {time:.0f}" for time, name in sorted(zip(others, peers)))
    over_peers = min([*others, pillow]) / ours
    print(
        f"| {group}, {pipeline} | {pillow:.0f} | {listed} | **{ours:.0f}** | {pillow / ours:.1f} | {over_peers:.1f} |"
    )
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return over_peers >= 2
    return pillow / ours >= goal and over_peers >= 2.5


def time_loaders(folder: Path, cores: set[int]) -> bool:
    """Both processes share a core for each thread, so the time is what they take together."""
    transform = PIPELINES["train"][0]
    on_batches = torch_tvcuda.Compose(transform.transforms, per_sample=True)

    def epoch(is_compressed: bool, workers: int, threads: int = 1) -> Callable[[Any], None]:
        options: dict[str, Any] = {"loader": torch_tvcuda.open_image} if is_compressed else {"transform": transform}
        files = ImageFolder(folder, **options)
        images = Subset(files, [index % len(files) for index in range(BATCH * BATCHES)])
        collate = torch_tvcuda.collate if is_compressed else None
        loader = DataLoader(images, BATCH, num_workers=workers, collate_fn=collate, persistent_workers=workers > 0)

        def run(_: Any) -> None:
            for process in (os.getpid(), *[child.pid for child in multiprocessing.active_children()]):
                for thread in os.listdir(f"/proc/{process}/task"):
                    os.sched_setaffinity(int(thread), sorted(cores)[:threads])
            torch.set_num_threads(threads)
            for batch, _ in loader:
                on_batches(batch) if is_compressed else None

        return run

    rows = {
        "Pillow, with a worker": Timed(epoch(False, 1), [None]),
        "the same with `enable()`": Timed(epoch(False, 1), [None], torch_tvcuda.enable),
        "`open_image`, `collate` and `per_sample`, with a worker": Timed(epoch(True, 1), [None]),
        "the same on two threads": Timed(epoch(True, 1, 2), [None]),
        "without a worker": Timed(epoch(True, 0), [None]),
        "without a worker, on two threads": Timed(epoch(True, 0, 2), [None]),
    }
    times = [each / BATCH / BATCHES for each in microseconds(list(rows.values()), CPU)]
    print(f"\n| batches of {BATCH} from {folder.name} | us an image | times faster |\n|---|--:|--:|")
    for name, time in zip(rows, times):
        print(f"| {name} | {time:.0f} | {times[0] / time:.1f} |")
    two_threads = min(times[2] / times[3], times[4] / times[5])
    return times[0] / times[1] >= 2.5 and times[0] / times[2] >= 4.5 and two_threads >= 1.8


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=[*GROUPS, "loaders"])
    parser.add_argument("--pillow-simd", type=Path, help="a folder into which pip has installed it")
    options, cores = parser.parse_args(), os.sched_getaffinity(0)
    _use_one_thread()
    simd = options.pillow_simd and _pool_with(options.pillow_simd)
    print(f"Pillow {PIL.__version__}, {torch.backends.cpu.get_cpu_capability()}; microseconds an image.\n")
    print("| files | Pillow | peers | with `enable()` | over Pillow | over the fastest |\n|---|--:|---|--:|--:|--:|")
    groups = [group for group in options.parts if group in GROUPS]
    met = [time_images(options.folder, group, pipeline, simd) for group in groups for pipeline in ("train", "eval")]
    met += [time_loaders(options.folder / group, cores) for group in ("444", "420") if "loaders" in options.parts]
    sys.exit(not all(met))
