"""Loads the compiled kernels, which registers torch.ops.tvcuda."""

import importlib.util

import torch

_release = "_".join(torch.__version__.split(".")[:2])
_spec = importlib.util.find_spec(f"torch_tvcuda._kernels_torch_{_release}")
if _spec is None:
    raise ImportError(
        f"torch_tvcuda has no kernels built for torch {torch.__version__}. In its source folder, run: "
        "pip install --no-build-isolation --no-deps --force-reinstall ."
    )
torch.ops.load_library(_spec.origin)

PATH = _spec.origin
HAS_CUDA: bool = torch._C._dispatch_has_kernel_for_dispatch_key("tvcuda::gather", "CUDA")
