"""Counts what the CUDA kernels do, on the emulator and in the compiler's output. Not timings. Prints Markdown."""

import heapq
import itertools
import os
import re
import sys
from pathlib import Path
from typing import Any

import torch
from measure import photograph_like
from workloads import WORKLOADS

import torch_tvcuda
from torch_tvcuda.check.cases import LAYOUTS

os.environ["TVCUDA_EMULATOR"] = "traces"
sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import emulator
from test_cuda_build import dump

BATCH = 256  # which decides how a launch is cut into blocks; only the first image's blocks run
# Each family's kernel for uint8 RGB, by its mangled name.
KERNELS = {
    "pixel, gather": "gather_kernelIhLi3",
    "resample": "resample_kernelIhLi3",
    "reduce": "reduce_kernelIhLi3",
    "measure": "measure_kernelIhLi3",
    "blur": "blur_kernelIhLi3",
    "sharpen": "sharpen_kernelIhLi3",
    "warp": "warp_kernelIhLi3ELb0",
    "warp_by_map": "warp_kernelIhLi3ELb1",
    "add_noise": "noise_kernelIhLi3",
    "compress": "jpeg_code_kernelILi3",
}


def traffic() -> None:
    print("| work | launches | bytes over the minimum | in 16-byte accesses | shared transactions over the fewest |")
    print("|---|--:|--:|--:|--:|")
    emulator.operators().sample_blocks(BATCH)
    works = [(each.name, next(iter(each.direct.values())), each.dtype) for each in WORKLOADS if each.name != "noise"]
    for name, function, dtype in [*works, ("image_statistics", torch_tvcuda.functional.image_statistics, torch.uint8)]:
        columns = []
        for layout in ("planar", "interleaved"):
            image = LAYOUTS[layout](photograph_like((3, 375, 500), dtype))
            images = image.expand(BATCH, -1, -1, -1)
            torch.manual_seed(0)
            with emulator.emulated():
                result, counts = function(images), emulator.take_counts()
            torch.manual_seed(0)
            read = {"resized_crop": 3 * 28 * 25, "crop outside": 3 * 292 * 292}.get(name, image.nbytes)
            if isinstance(function, torch_tvcuda.Compose):
                read = torch_tvcuda.explain(function, image).launches[0].bytes_read
            least = read + (result[0].nbytes if torch.is_tensor(result) else 0)
            conflicts = counts.shared_transactions / counts.least_shared_transactions
            columns.append(
                [
                    f"{counts.bytes_moved / least:.2f}",
                    f"{counts.bytes_in_chunks / counts.bytes_accessed:.0%}",
                    f"{conflicts:.2f}",
                ]
            )
        print(f"| {name} | {counts.launches} | {' | '.join(' / '.join(pair) for pair in zip(*columns))} |", flush=True)


def tightest_loop(code: str) -> tuple[int, int]:
    """The instructions, and the bytes loaded, on the shortest way from a load of pixels back to itself."""
    lines = {int(address, 16): text for address, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", code)}
    sizes = {
        address: 16 if ".128" in text else 1
        for address, text in lines.items()
        if re.search(r"LDG\.E\.(128|U8)\S*CONSTANT", text)
    }
    loops = []
    for start in [address for address, size in sizes.items() if size == max(sizes.values())]:
        queue, seen = [(0, 0, start)], set()
        while queue:
            count, loaded, address = heapq.heappop(queue)
            if address == start and count > 0:
                loops.append((count, -loaded))
                break
            if address in seen or address not in lines:
                continue
            seen.add(address)
            text = lines[address]
            targets = [int(target, 16) for target in re.findall(r"BRA.*0x([0-9a-f]+)", text)]
            falls_through = text.startswith("@") or "," in text or not re.match("BRA|EXIT|RET", text)
            for target in targets + [address + 16] * falls_through:
                heapq.heappush(queue, (count + 1, loaded - min(sizes.get(address, 0), sizes[start]), target))
    count, loaded = min(loops)
    return count, min(loaded, 16)  # a second chunk only completes the first


def compiled() -> None:
    print("\n| family | registers | blocks on an SM | occupancy | widest load, bytes | instructions a byte |")
    print("|---|--:|--:|--:|--:|--:|")
    usage: Any = dict(re.findall(r"Function (\w+):\s+REG:(\d+)", dump("-res-usage", "-arch", "sm_90")))
    for (family, mark), code in itertools.product(
        KERNELS.items(), dump("-sass", "-arch", "sm_90").split("Function : ")[1:]
    ):
        if mark in (name := code.split()[0]):
            blocks = 65536 // (256 * -(-int(usage[name]) // 8) * 8)
            count, loaded = tightest_loop(code)
            widest = 16 if "LDG.E.128" in code else 1
            print(f"| {family} | {usage[name]} | {blocks} | {blocks / 8:.0%} | {widest} | {count / loaded:.1f} |")


traffic()
compiled()
