"""Builds the extension: CUDA and CPU kernels where nvcc is present, CPU kernels alone otherwise."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from setuptools import Extension, setup

SOURCE = Path("torch_tvcuda/csrc")
# A stray fused multiply-add moves a truncated pixel by a level, so the source spells out each one.
CXX_FLAGS = ["-std=c++20", "-O3", "-g0", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=off"]
CXX_FLAGS += ["-fopenmp", "-fvisibility=hidden"]
# Interleaves independent chains of vector instructions, which GCC otherwise leaves in source order on x86.
CXX_FLAGS += ["-fschedule-insns", "-fsched-pressure"]
# GCC clears four AVX2 vectors with `rep stos`, which takes longer than a loop's work.
if platform.machine() == "x86_64":
    CXX_FLAGS += [f"-m{call}-strategy=vector_loop:512:noalign,libcall:-1:noalign" for call in ("memset", "memcpy")]
NVCC_FLAGS = ["-std=c++20", "-O3", "--fmad=false"]
# Machine code also runs on the later cards of its major version, except on Jetsons.
TARGETS = [(7, 5), (8, 0), (9, 0), (10, 0), (12, 0)]
JETSON_TARGETS = [(8, 7), (11, 0)]
CPU_ONLY = "TORCH_TVCUDA_CPU_ONLY=1 builds the CPU kernels alone."


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in SOURCE.glob(pattern))


def nvcc_says(nvcc: str, *options: str) -> str:
    report = subprocess.run([nvcc, *options], capture_output=True, text=True)
    if report.returncode != 0:
        sys.exit(f"torch_tvcuda: {nvcc} does not work:\n{report.stderr}\nSet CUDA_HOME to another toolkit. {CPU_ONLY}")
    return report.stdout + report.stderr


def find_nvcc() -> str | None:
    if torch.version.cuda is None or os.environ.get("TORCH_TVCUDA_CPU_ONLY") == "1":
        return None
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc", path=home and f"{home}/bin") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        return None
    release, wanted = re.findall(r"release (\d+\.\d+)", nvcc_says(nvcc, "--version"))[0], torch.version.cuda
    if release.split(".")[0] != wanted.split(".")[0]:
        sys.exit(
            f"torch_tvcuda: {nvcc} is from CUDA {release}, but torch {torch.__version__} was built with CUDA {wanted}. "
            f"Set CUDA_HOME to a CUDA {wanted.split('.')[0]} toolkit, or install a torch for CUDA {release}. {CPU_ONLY}"
        )
    return nvcc


def architectures(nvcc: str) -> str:
    """For the visible cards, or else for all. The last also goes in as PTX, which later cards can compile."""
    known = {divmod(int(code), 10) for code in re.findall(r"sm_(\d+)\b", nvcc_says(nvcc, "--list-gpu-code"))}
    usual = known.intersection(TARGETS + JETSON_TARGETS * (platform.machine() == "aarch64"))
    cards = map(torch.cuda.get_device_capability, range(torch.cuda.device_count() * torch.cuda.is_available()))
    targets = {
        card if card in known else max(each for each in usual if each < card) for card in cards if card >= TARGETS[0]
    }
    return ";".join(f"{major}.{minor}" for major, minor in sorted(targets or usual)) + "+PTX"


def extension(nvcc: str | None) -> Extension:
    if nvcc:
        # torch would take the folder of a wrapper script for the toolkit, so ask nvcc itself.
        here = re.findall(r"_HERE_=(.*)", nvcc_says(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull))[-1]
        os.environ["CUDA_HOME"] = str(Path(here).parent)  # read when cpp_extension is imported
        os.environ["TORCH_CUDA_ARCH_LIST"] = os.environ.get("TORCH_CUDA_ARCH_LIST") or architectures(nvcc)
        print(f"torch_tvcuda: building CUDA kernels for {os.environ['TORCH_CUDA_ARCH_LIST']}")
    elif torch.version.hip:
        print("torch_tvcuda: building the CPU kernels only; there are none for ROCm")
    else:
        print("torch_tvcuda: building the CPU kernels only; CUDA needs nvcc and a CUDA build of torch")
    from torch.utils.cpp_extension import CppExtension, CUDAExtension

    # The name records the torch release, since the library works with no other.
    release = "_".join(torch.__version__.split(".")[:2])
    return (CUDAExtension if nvcc else CppExtension)(
        f"torch_tvcuda._kernels_torch_{release}",
        files("ops.cpp", "cpu/*.cpp") + (files("cuda/*.cu") if nvcc else []),
        depends=files("**/*.h", "**/*.cuh"),
        define_macros=[("TV_WITH_CUDA", None)] if nvcc else [],
        extra_compile_args={"cxx": CXX_FLAGS, "nvcc": NVCC_FLAGS},
        extra_link_args=["-fopenmp"],
        py_limited_api=True,
    )


if __name__ == "__main__":
    if sys.platform != "linux":
        sys.exit(
            f"torch_tvcuda builds only on Linux, with g++, and this is {sys.platform}. Use WSL 2 or a Linux container."
        )
    kernels = extension(find_nvcc())
    from torch.utils.cpp_extension import BuildExtension

    setup(ext_modules=[kernels], cmdclass={"build_ext": BuildExtension})
