"""Builds the extension: CUDA and CPU kernels where nvcc is present, CPU kernels alone otherwise."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import torch
from setuptools import Extension, setup

SOURCE = Path("torch_tvcuda/csrc")
# A stray fused multiply-add moves a truncated pixel by a level, so the source spells out each one.
CXX_FLAGS = ["-std=c++20", "-O3", "-g0", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=off"]
CXX_FLAGS += ["-fopenmp", "-fvisibility=hidden"]
# Interleaves independent chains of vector instructions, which GCC otherwise leaves in source order on x86.
CXX_FLAGS += ["-fschedule-insns", "-fsched-pressure"]
NVCC_FLAGS = ["-std=c++20", "-O3", "--fmad=false"]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in SOURCE.glob(pattern))


def cuda_home() -> str | None:
    if torch.version.cuda is None or os.environ.get("TORCH_TVCUDA_CPU_ONLY") == "1":
        return None
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc", path=home and f"{home}/bin") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        return None
    # torch would take the folder of a wrapper script for the toolkit, so ask nvcc itself.
    report = subprocess.run([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True)
    return str(Path(re.findall(r"_HERE_=(.*)", report.stderr)[-1]).parent)


def extension(home: str | None) -> Extension:
    if home:
        os.environ["CUDA_HOME"] = home  # read when cpp_extension is imported
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0;9.0+PTX")
    else:
        print("torch_tvcuda: building the CPU kernels only; CUDA needs nvcc and a CUDA build of torch")
    from torch.utils.cpp_extension import CppExtension, CUDAExtension

    # The name records the torch release, since the library works with no other.
    release = "_".join(torch.__version__.split(".")[:2])
    return (CUDAExtension if home else CppExtension)(
        f"torch_tvcuda._kernels_torch_{release}",
        files("ops.cpp", "cpu/*.cpp") + (files("cuda/*.cu") if home else []),
        depends=files("**/*.h", "**/*.cuh"),
        define_macros=[("TV_WITH_CUDA", None)] if home else [],
        extra_compile_args={"cxx": CXX_FLAGS, "nvcc": NVCC_FLAGS},
        extra_link_args=["-fopenmp"],
        py_limited_api=True,
    )


if __name__ == "__main__":
    kernels = extension(cuda_home())
    from torch.utils.cpp_extension import BuildExtension

    setup(ext_modules=[kernels], cmdclass={"build_ext": BuildExtension})
