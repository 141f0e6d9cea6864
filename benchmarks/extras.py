"""Times the operations that torchvision lacks beside OpenCV, on one CPU thread. Prints Markdown.

OpenCV always gets interleaved memory, which is its own. Results are compared before they are timed.
"""

import argparse
import itertools
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from measure import photograph_like

from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS
from torch_tvcuda.check.timing import Timed, microseconds


class Work(NamedTuple):
    name: str
    ours: Callable[[torch.Tensor], Any]
    theirs: Callable[[Any], Any]
    allowed: float = 0  # the largest difference
    goal: float = 1
    peer: str = "OpenCV"


def lens(height: int, width: int) -> torch.Tensor:
    """A map that undoes a pincushion, and so reads outside at its corners."""
    y, x = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
    bent = torch.stack([x, y], 2) * (0.9 + 0.15 * (x * x + y * y))[..., None]
    return (bent + 1) * torch.tensor([width - 1, height - 1]) / 2


def by_torch(image: torch.Tensor) -> torch.Tensor:
    floats, results = image.float(), []
    for dims in ((1, 2), (0, 1, 2)):
        deviation, mean = torch.std_mean(floats, dims, correction=0)
        results.append(torch.stack([image.sum(dims), image.amin(dims), image.amax(dims), mean, deviation]).view(5, -1))
    return torch.cat(results, 1)


def standardized(image: np.ndarray) -> np.ndarray:
    mean, deviation = cv2.meanStdDev(image)
    return cv2.transform(image, np.c_[np.diag(40 / deviation[:, 0]), 128 - 40 * mean / deviation])


def workloads(height: int, width: int, top: float) -> list[Work]:
    maps, level = lens(height, width), top / 255
    array, low, high = maps.numpy(), (0.2 * top, 0.1 * top, 0.3 * top), (0.8 * top,) * 3
    low, high = (tuple(map(round, each)) if top > 1 else each for each in (low, high))  # type: ignore[assignment]

    def border(name: str, code: int) -> Work:
        return Work(
            f"copy_make_border, {name}",
            lambda image: functional.copy_make_border(image, 9, 9, 9, 9, name),
            lambda image: cv2.copyMakeBorder(image, 9, 9, 9, 9, code),
        )

    def remap(name: str, code: int, edge: str, edge_code: int, allowed: float) -> Work:
        return Work(
            f"remap, {name}, {edge}",
            lambda image: functional.remap(image, maps, name, edge),
            lambda image: cv2.remap(image, array, None, code, borderMode=edge_code),
            allowed,
        )

    return [
        border("constant", cv2.BORDER_CONSTANT),
        border("reflect", cv2.BORDER_REFLECT_101),
        remap("nearest", cv2.INTER_NEAREST, "constant", cv2.BORDER_CONSTANT, top),  # ties go the other way
        remap("bilinear", cv2.INTER_LINEAR, "constant", cv2.BORDER_CONSTANT, 5 * level),
        remap("bilinear", cv2.INTER_LINEAR, "reflect", cv2.BORDER_REFLECT_101, 5 * level),
        remap("bicubic", cv2.INTER_CUBIC, "edge", cv2.BORDER_REPLICATE, 8 * level),  # whose cubic is another
        Work("image_sum", lambda image: functional.image_sum(image)[:3], lambda image: cv2.sumElems(image)[:3], 0.2),
        Work("image_mean", lambda image: functional.image_mean(image)[:3], lambda image: cv2.mean(image)[:3], 1e-4),
        Work(
            "image_min",
            lambda image: functional.image_min(image)[3],
            lambda image: cv2.minMaxLoc(image.reshape(height, -1))[0],
        ),
        Work(
            "image_stddev",
            lambda image: functional.image_stddev(image)[:3],
            lambda image: cv2.meanStdDev(image)[1][:, 0],
            1e-4,
        ),
        Work("image_statistics", functional.image_statistics, by_torch, 64, 10 if top > 1 else 1, "torch"),
        Work("standardize", lambda image: functional.standardize(image, (1, 2), scale=40, shift=128), standardized, 1),
        Work(
            "threshold",
            lambda image: functional.threshold(image, low, high),
            lambda image: cv2.inRange(image, low, high),
        ),
    ]


def differ(work: Work, ours: Any, theirs: Any) -> float:
    ours, theirs = (
        (torch.stack([each.double() for each in ours]) if isinstance(ours, tuple) else ours),
        torch.as_tensor(np.asarray(theirs)),
    )
    if work.name == "threshold":
        ours, theirs = ours > 0, theirs > 0
    return (ours.double() - (theirs.permute(2, 0, 1) if theirs.ndim == 3 else theirs).double()).abs().max().item()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", default=["375x500", "1080x1920"])
    parser.add_argument("--dtypes", nargs="+", default=["uint8", "float32"])
    parser.add_argument("--only", default="", help="a regular expression for the names")
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    print("| work | input | peer, us | ours planar | ours interleaved | x peer |\n|---|---|--:|--:|--:|--:|")
    all_met = True
    for size, dtype in itertools.product(options.inputs, options.dtypes):
        height, width = map(int, size.split("x"))
        image = photograph_like((3, height, width), getattr(torch, dtype))
        images = [ARRANGEMENTS[layout](image) for layout in ("planar", "interleaved")]
        for work in workloads(height, width, 255 if dtype == "uint8" else 1):
            if not re.search(options.only, work.name):
                continue
            own = image if work.peer == "torch" else images[1].permute(1, 2, 0).numpy()
            if (found := max(differ(work, work.ours(each), work.theirs(own)) for each in images)) > work.allowed:
                sys.exit(f"{work.name} differs from {work.peer} by {found}")
            entries = [Timed(work.theirs, [own]), *(Timed(work.ours, [each]) for each in images)]
            peer, *ours = microseconds(entries, torch.device("cpu"), False)
            all_met &= peer / max(ours) >= work.goal
            cells = (
                f"{peer:.0f} {work.peer} | {ours[0]:.0f} | {ours[1]:.0f} | {peer / ours[0]:.1f} / {peer / ours[1]:.1f}"
            )
            print(f"| {work.name} | {size} {dtype} | {cells} |", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
