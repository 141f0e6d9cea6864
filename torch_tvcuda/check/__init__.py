"""`python -m torch_tvcuda check`: proves an installation on the devices present. It may use any other package."""

import functools
import itertools

import torch
import torchvision

from .. import functional
from ..compose import Compose
from ..engine.cards import could_have_kernels, why_no_kernels
from ..engine.constants import DTYPES
from ..engine.library import HAS_CUDA
from ..explain import explain
from .cases import ARRANGEMENTS, CASES, noise
from .pipelines import PIPELINES, mismatch_of_pipeline
from .reference import expected, mismatch
from .timing import Timed, microseconds


def check() -> bool:
    """Prints a report, and returns whether everything matched."""
    print(f"torch {torch.__version__}, torchvision {torchvision.__version__}")
    devices = [torch.device("cpu")] + [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    passed = True
    for device in devices:
        on_cpu = device.type == "cpu"
        print(
            f"\n{device}: {torch.backends.cpu.get_cpu_capability() if on_cpu else torch.cuda.get_device_name(device)}"
        )
        if on_cpu or not (reason := why_no_kernels(device)):
            passed &= _check_operations(device) & _check_pipelines(device)
        elif could_have_kernels(device.index):
            print(f"  FAILED: torchvision takes this card's tensors, because {reason}")
            passed = False
        else:
            print(f"  torchvision takes this card's tensors, because {reason}")
    if len(devices) == 1:
        print(f"\nNo GPU is present. This build has {'' if HAS_CUDA else 'no '}CUDA kernels.")
    print("\nAll results match torchvision." if passed else "\nFAILED")
    return passed


def _check_operations(device: torch.device) -> bool:
    passed = True
    for name, group in itertools.groupby(sorted(CASES, key=lambda case: case.name), lambda case: case.name):
        runs = [run for run in itertools.product(group, DTYPES, ("planar", "interleaved")) if run[1] in run[0].dtypes]
        failures = []
        for case, dtype, arrangement in runs:
            image = ARRANGEMENTS[arrangement](noise((2, case.channels, 75, 151), dtype).to(device))
            actual, on_gpu = case.run(functional, image), device.type == "cuda"
            problem = mismatch(case, image, actual, expected(case, image, on_gpu), on_gpu)
            is_view = actual.untyped_storage() is image.untyped_storage()
            if not is_view and not explain(functools.partial(case.run, functional), image).launches:
                problem = "no kernel of ours ran"
            if problem:
                failures.append(f"    {case}, {dtype}, {arrangement}: {problem}")
        print(f"  {name:<20} {len(runs):>4} cases  {'FAILED' if failures else 'ok'}", *failures, sep="\n")
        passed &= not failures
    return passed


def _check_pipelines(device: torch.device) -> bool:
    batch = () if device.type == "cpu" else (64,)
    image = noise((*batch, 3, 375, 500), torch.uint8).to(device)
    print(f"  {'pipeline on ' + 'x'.join(map(str, image.shape)):<30} {'torchvision':>14} {'ours':>12} {'ratio':>7}")
    passed = True
    for name, stock in PIPELINES.items():
        ours = Compose(stock.transforms)
        problem = "not fused" if explain(ours, image).fallbacks else mismatch_of_pipeline(name, ours, image)
        theirs_us, ours_us = microseconds([Timed(stock, [image]), Timed(ours, [image])], device)
        print(f"  {name:<30} {theirs_us:>11.0f} us {ours_us:>9.0f} us {theirs_us / ours_us:>6.1f}x  {problem or 'ok'}")
        passed &= problem is None
    return passed
