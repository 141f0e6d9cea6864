"""Times every workload on inputs that a seed chooses, and prints them as Markdown with the worst gap first.

Each gets one 32x32 image, and then its own draws of size (up to 4K), batch (up to 256), dtype, layout and threads.
"""

import math
import os
import random
import sys
from functools import partial
from pathlib import Path

import torch
from hotspots import hotspots
from measure import Row, measure, photograph_like, print_table
from run import begin, parser_for

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS
from torch_tvcuda.check.pipelines import PIPELINES


def draw_shape(choose: random.Random, most_pixels: int) -> tuple[int, ...]:
    height = round(32 * (2160 / 32) ** choose.random())
    width = min(max(round(height * choose.uniform(0.7, 1.8)), 32), 3840)
    batch = min(round(256 ** choose.random()), most_pixels // (height * width)) if choose.random() < 0.5 else 1
    return (3, height, width) if batch <= 1 else (batch, 3, height, width)


def chart(rows: list[Row]) -> str:
    """An SVG of each pipeline's speed over torchvision's, as the geometric mean of its uint8 rows."""
    bars = []
    for name in PIPELINES:
        own = [row for row in rows if row.work == name and "uint8" in row.input]
        for label, colour, times in (
            (name, "#0969da", [row.routed for row in own]),
            ("", "#afb8c1", [row.peers[row.fastest_peer] for row in own]),
        ):
            logs = [math.log(row.peers["torchvision"] / time) for row, time in zip(own, times)]
            bars += [(label, colour, math.exp(sum(logs) / len(logs)))] if logs else []
    scale, parts = 400 / max(speed for *_, speed in bars), []
    for index, (label, colour, speed) in enumerate(bars):
        y, who = 36 + 18 * index + 5 * (index - index % 2), "ours" if label else "fastest peer"
        parts += [
            f'<text x="104" y="{y + 20}" text-anchor="end">{label}</text>' * bool(label),
            f'<rect x="112" y="{y}" width="{speed * scale:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{118 + speed * scale:.0f}" y="{y + 13}">{speed:.1f}x {who}</text>',
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="610" height="{40 + 23 * len(bars)}" font-family="sans-serif" '
        'font-size="13"><rect width="100%" height="100%" fill="white"/>\n'
        '<text x="112" y="22" font-weight="bold">Speed over eager torchvision</text>\n'
        + "\n".join(filter(None, parts))
        + "\n</svg>\n"
    )


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=6, help="for each workload; pipelines get twice as many")
    parser.add_argument("--chart", type=Path, help="where to save the README's chart")
    parser.add_argument("--profile", action="store_true", help="profile the rows that miss the goal; needs perf")
    options = parser.parse_args()
    most_pixels, rows = 4_000_000 if options.device.type == "cpu" else 64_000_000, []
    for workload in begin(options):
        choose = random.Random(f"{options.seed} {workload.name}")
        for draw in range(1 + options.draws * (1 + (workload.name in PIPELINES))):
            shape = draw_shape(choose, most_pixels) if draw else (3, 32, 32)
            dtype = choose.choice([workload.dtype, *workload.dtypes]) if draw else workload.dtype
            layout = choose.choice(["planar", "interleaved", "cropped"])
            torch.set_num_threads(threads := choose.choice([1, 1, len(os.sched_getaffinity(0))]) if draw else 1)
            images = ARRANGEMENTS[layout](photograph_like(shape, dtype).to(options.device))
            label = layout + f", {threads} threads" * (threads > 1)
            rows.append(measure(workload, images, label, draw == 1 and not options.no_compile, True))
            if options.profile and rows[-1].share_of_goal < 1:
                with torch_tvcuda.enable():
                    rows[-1].notes.append(hotspots(partial(workload.stock, images)))
            print(f"{rows[-1].share_of_goal:.0%} {workload.name}, {rows[-1].input}", file=sys.stderr)
    print_table(sorted(rows, key=lambda row: row.share_of_goal))
    if options.chart:
        options.chart.write_text(chart(rows))
    return int(any(row.share_of_goal < 1 for row in rows))


if __name__ == "__main__":
    sys.exit(main())
