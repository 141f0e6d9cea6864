"""Runs plans into places of a larger tensor. Those that differ only in their windows share a launch."""

import ctypes
from collections import defaultdict
from typing import Any

from torch import Tensor

from ..._compat.pytorch import has_function_mode
from ...engine import families
from ...engine.emitter import call_of, run_into
from ...engine.launch import Launch, MergedLaunch
from ...engine.library import PATH
from ...engine.packing import CPU, EAGER, PerImagePacker
from ...engine.plan import Plan

_rearrange = ctypes.CFUNCTYPE(ctypes.c_bool, *[ctypes.c_void_p] * 4, ctypes.c_int, ctypes.c_int)(
    ("tvcuda_rearrange", ctypes.CDLL(PATH))
)


def copy_patches(source: Tensor, out: Tensor) -> None:
    """As `out.copy_(source)`, for one shape, dtype and device."""
    numbers, size = ctypes.c_int64 * source.ndim, source.itemsize
    layout = numbers(*source.shape), numbers(*[stride * size for stride in source.stride()]), source.ndim, size
    is_plain = out.is_cpu and out.is_contiguous() and not source.is_neg()
    if not (is_plain and _rearrange(source.data_ptr(), out.data_ptr(), *layout)):
        out.copy_(source)


class Writes:
    """What has been added is written by the end of the `with`."""

    def __enter__(self) -> "Writes":
        self._alike: dict[Any, list[tuple[Launch, Tensor, Tensor]]] = defaultdict(list)
        return self

    def add(self, plan: Plan, out: Tensor) -> None:
        *earlier, last = plan.launches
        if last.family not in ("resample", "gather", "pixel") or last.source_channels != last.given_channels:
            out.copy_(plan.run().reshape(out.shape))
            return
        images = families.run([call_of(launch, EAGER) for launch in earlier], plan.source, not has_function_mode())
        # A launch has one row for each image, so clips share one only if they are equally long.
        frames = out.shape[:-3].numel()
        key = images.device, images.dtype, last.given_channels, frames, last.fill, *last.steps
        self._alike[key].append((last, images, out))
        if earlier and out.is_cpu:  # while its source is in the cache, and before the next one takes more memory
            self._run()

    def _run(self) -> None:
        while self._alike:
            launches, images, places = map(list, zip(*self._alike.popitem()[1]))
            if len(launches) == 1 and (launches[0].family != "pixel" or not launches[0].crops):
                run_into(launches[0], places, images, EAGER)
            else:
                run_into(MergedLaunch(launches), places, images, PerImagePacker(len(launches), CPU, None, True))

    def __exit__(self, error: object, *details: object) -> None:
        if error is None:
            self._run()
