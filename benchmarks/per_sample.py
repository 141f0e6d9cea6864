"""Times Compose(per_sample=True) on 256 images: with the pixels, and then its host time alone. Prints Markdown."""

import argparse
import functools
import random
import sys
from typing import Any

import torch
from idle import without_pixels
from measure import photograph_like
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.check.timing import Timed, microseconds

HOST_GOALS = {"dense": 40, "list": 15}  # for train, over a loop of make_params


def draw_one_by_one(images: Any) -> None:
    crop, flip = PIPELINES["train"].transforms[:2]
    for image in images:
        crop.make_params([image])
        bool(torch.rand(1) >= flip.p)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seed", type=int, default=0, help="of the images' sizes")
    parser.add_argument("--count", type=int, default=256)
    parser.add_argument("--host-only", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    side = functools.partial(random.Random(options.seed).randint, 300, 560)
    batches: dict[str, Any] = {
        "dense": photograph_like((options.count, 3, 375, 500), torch.uint8),
        "list": [
            ARRANGEMENTS["interleaved"](photograph_like((3, side(), side()), torch.uint8)) for _ in range(options.count)
        ],
    }
    ours = {name: torch_tvcuda.Compose(each.transforms, per_sample=True) for name, each in PIPELINES.items()}
    del ours["eval bicubic"]

    print("| pipeline | batch | torchvision loop, ms | loop under enable() | **per_sample** | x torchvision |")
    print(f"|---|---|{'--:|' * 4}")
    for name, pipeline in [] if options.host_only else ours.items():
        for kind, batch in batches.items():
            batch = batch.to(options.device) if kind == "dense" else [image.to(options.device) for image in batch]
            one_by_one = functools.partial(looped, PIPELINES[name])
            entries = [
                Timed(one_by_one, [batch]),
                Timed(one_by_one, [batch], torch_tvcuda.enable),
                Timed(pipeline, [batch]),
            ]
            stock, routed, batched = (time / 1000 for time in microseconds(entries, options.device))
            print(
                f"| {name} | {kind} | {stock:.1f} | {routed:.1f} | **{batched:.1f}** | {stock / batched:.1f} |",
                flush=True,
            )

    print(f"\n| batch | make_params loop | {' | '.join(ours)} | train, times less |\n|---|{'--:|' * 6}")
    idle, all_met = without_pixels(), True
    for kind, batch in batches.items():
        entries = [Timed(draw_one_by_one, [list(batch)]), *(Timed(each, [batch], idle) for each in ours.values())]
        loop, *times = microseconds(entries, torch.device("cpu"))
        ratio = loop / times[list(ours).index("train")]
        all_met &= ratio >= HOST_GOALS[kind]
        print(f"| {kind} | {loop:.0f} | {' | '.join(f'{time:.0f}' for time in times)} | {ratio:.0f} |", flush=True)

    return 0 if all_met else 1


def looped(pipeline: v2.Compose, images: Any) -> torch.Tensor:
    return torch.stack([pipeline(image) for image in images])


if __name__ == "__main__":
    sys.exit(main())
