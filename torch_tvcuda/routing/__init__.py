"""enable() and disable(): swap other libraries' functions for ours, and put every object back.

It uses the records of `operations` and `transforms` to know what to swap.
"""

import sys
import threading
from types import ModuleType

import torchvision

from ..drivers.pending import Routing
from . import detection, files, kernels, pillow, pipelines, transformers
from .children import leave_children, run_in_children
from .imports import ImportWatcher
from .patch import Patch

_lock = threading.RLock()
_applied: list[Patch] = []


class _Scope:
    def __init__(self, was_enabled: bool) -> None:
        self._was_enabled = was_enabled

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        if not self._was_enabled:
            disable()


def enable(worker_id: int | None = None, /) -> _Scope:
    """Routes torchvision's transforms, Pillow's slow calls and transformers' processors to our kernels, process-wide.

    Calling it again changes nothing. `with enable():` restores the earlier state on leaving. Processes that
    multiprocessing starts inherit it. The argument is ignored, and lets it be a DataLoader's worker_init_fn.
    """
    with _lock:
        scope = _Scope(is_enabled())
        if not _applied:
            _apply(_torchvision_patches())
            Routing.is_on = True
            run_in_children("enable", enable)
            sys.meta_path.insert(0, _WATCHER)
            for name in transformers.PROCESSORS.keys() & sys.modules.keys():
                _adapt(sys.modules[name])
        return scope


def disable() -> None:
    """Undoes enable()."""
    with _lock:
        Routing.is_on = False
        leave_children("enable")
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _WATCHER]
        while _applied:
            patch = _applied.pop()
            patch.write(patch.owner, patch.key, patch.original)


def is_enabled() -> bool:
    return Routing.is_on


def _torchvision_patches() -> list[Patch]:
    """Finds every place before anything is changed, so that a missing one leaves torchvision untouched."""
    try:
        return [*kernels.patches(), *pipelines.patches(), *pillow.patches(), *files.patches(), *detection.patches()]
    except (AttributeError, KeyError) as error:
        raise RuntimeError(
            f"torch_tvcuda cannot route torchvision {torchvision.__version__}, which lacks {error}. "
            "It supports torchvision 0.26 to 0.29."
        ) from error


def _apply(patches: list[Patch]) -> None:
    _applied.extend(patches)
    for patch in patches:
        patch.write(patch.owner, patch.key, patch.ours)


def _adapt(module: ModuleType) -> None:
    with _lock:
        if _applied and module is not None:
            _apply(transformers.patches(module))


_WATCHER = ImportWatcher(transformers.PROCESSORS, _adapt)
