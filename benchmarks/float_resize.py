"""Times the resizes that run in float32 on the CPU, through v1 on one thread. Prints Markdown."""

import functools

import torch
from measure import photograph_like
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import resize

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS
from torch_tvcuda.check.timing import Timed, microseconds

WORKS = {
    "375x500 to 224x224": ((375, 500), functools.partial(resize, size=[224, 224])),
    "the same, not antialiased": ((375, 500), functools.partial(resize, size=[224, 224], antialias=False)),
    "375x500 to 256, bicubic": (
        (375, 500),
        functools.partial(resize, size=256, interpolation=InterpolationMode.BICUBIC),
    ),
    "200x200 to 512x512": ((200, 200), functools.partial(resize, size=512)),
    "1080p to 256": ((1080, 1920), functools.partial(resize, size=256)),
    "4K to 256": ((2160, 3840), functools.partial(resize, size=256)),
}


def main() -> None:
    torch.set_num_threads(1)
    print("| Work | float32: torchvision | Ours | uint8: torchvision | Ours |\n|---|--:|--:|--:|--:|")
    for name, (size, work) in WORKS.items():
        cells = [name]
        for dtype in (torch.float32, torch.uint8):
            image = photograph_like((3, *size), dtype)
            inputs = [[ARRANGEMENTS[layout](image)] for layout in ("planar", "interleaved")]
            entries = [Timed(work, each) for each in inputs] + [
                Timed(work, each, torch_tvcuda.enable) for each in inputs
            ]
            times = microseconds(entries, image.device, False)
            cells += ["{:.0f} / {:.0f}".format(*times[:2]), "**{:.0f} / {:.0f}**".format(*times[2:])]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
