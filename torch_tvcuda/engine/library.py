"""Loads the compiled kernels, which registers torch.ops.tvcuda."""

import ctypes
import importlib.util
import sys
from pathlib import Path

import torch

from .._compat.pytorch import has_cuda_kernel

_REBUILD = (
    f"Build it for this torch, {torch.__version__}, from its folder, sdist or git URL:\n"
    f"    {sys.executable} -m pip install --no-build-isolation --no-deps --force-reinstall --no-cache-dir SOURCE"
)

_release = "_".join(torch.__version__.split(".")[:2])
_spec = importlib.util.find_spec(f"torch_tvcuda._kernels_torch_{_release}")
if _spec is None:
    _built = [
        path.name.split(".")[0].removeprefix("_kernels_torch_").replace("_", ".")
        for path in Path(__file__).parents[1].glob("_kernels_torch_*")
    ]
    raise ImportError(
        f"torch_tvcuda {'was built for torch ' + ' and '.join(_built) if _built else 'is not built'}. {_REBUILD}"
    )
try:
    torch.ops.load_library(_spec.origin)
except OSError as error:  # as when a CPU-only torch meets CUDA kernels
    raise ImportError(f"torch_tvcuda was built for another build of torch. {_REBUILD}") from error

PATH = str(_spec.origin)
set_own_threads = ctypes.PyDLL(PATH).omp_set_num_threads  # for the calling thread, and quick
HAS_CUDA = has_cuda_kernel("tvcuda::gather")
