"""Times the host's share of one image's eval and train pipelines, ours beside torchvision's. Prints Markdown.

Ours run under enable() on a 375x500 image, with operators that check their arguments and build their tables but launch
nothing. torchvision's run on the CPU with every side divided by 32, so that it makes the same calls on next to no
pixels, and take the path that uint8 takes on a GPU, through float32. Neither time holds the driver's cost of a launch,
so the launches are counted, as the operator calls that write an image. On a GPU, torchvision also copies Normalize's
mean and deviation to it. The script exits with 1 unless ours takes less time.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from idle import without_pixels
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.cases import noise
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.check.timing import Timed, microseconds

SHAPE, TINY_SHAPE = (3, 375, 500), (3, 12, 16)
TINY = {
    "eval": v2.Compose([v2.Resize(8), v2.CenterCrop(7), *PIPELINES["eval"].transforms[2:]]),
    "train": v2.Compose([v2.RandomResizedCrop(7), *PIPELINES["train"].transforms[1:]]),
}
DRAWS = 200


class Launches(TorchDispatchMode):
    """Counts the calls that give an image other than a view. On a GPU, each is at least one kernel."""

    count = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **kwargs or {})
        self.count += isinstance(result, torch.Tensor) and result.ndim >= 3 and not operator.is_view
        return result


def launches(entry: Timed) -> float:
    torch.manual_seed(0)
    with entry.scope(), Launches() as counter:
        for _ in range(DRAWS):
            entry.function(entry.inputs[0])
    return counter.count / DRAWS


def as_on_a_gpu() -> Any:
    """Only the CPU resizes uint8 as it is."""
    return mock.patch.object(v2.functional._geometry, "_do_native_uint8_resize_on_cpu", lambda interpolation: False)


def main() -> int:
    torch.set_num_threads(1)
    idle = without_pixels()

    @contextlib.contextmanager
    def enabled() -> Iterator[None]:
        with torch_tvcuda.enable(), idle():
            yield

    print("| pipeline | torchvision, us | its launches | **enable(), us** | its launches | times less |")
    print(f"|---|{'--:|' * 5}")
    all_met = True
    for name, tiny in TINY.items():
        entries = [
            Timed(tiny, [noise(TINY_SHAPE, torch.uint8)], as_on_a_gpu),
            Timed(PIPELINES[name], [noise(SHAPE, torch.uint8)], enabled),
        ]
        (theirs, ours), counts = microseconds(entries, torch.device("cpu"), rounds=31), list(map(launches, entries))
        print(f"| {name} | {theirs:.1f} | {counts[0]:.1f} | **{ours:.1f}** | {counts[1]:.1f} | {theirs / ours:.1f} |")
        all_met &= ours < theirs
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
