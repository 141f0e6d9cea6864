#!/usr/bin/env bash
# Proves and times the CUDA kernels on a GPU machine, which needs no network.
#
#   benchmarks/on_gpu.sh RESULTS [build] [check] [test] [sanitize] [times] [pipelines] [operations]
#
# Without parts it runs all. Each ends within 8 minutes and writes RESULTS/<part>.log.
# DEVICE=cpu rehearses the script on a machine without a GPU.
set -uo pipefail
mkdir -p "${1:?usage: on_gpu.sh RESULTS [PART...]}"
results=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1
export python=${PYTHON:-python3} device=${DEVICE:-cuda}

# For the visible cards alone, although a container may preset a long list.
build() { env -u TORCH_CUDA_ARCH_LIST "$python" setup.py build_ext --inplace; }

check() { "$python" -m torch_tvcuda check; }

# Most of their time is the host's. Each worker has a CUDA context, which takes some of the card's memory.
tests() { OMP_NUM_THREADS=2 "$python" -m pytest -q --tb=short --backend="$device" -n auto --maxprocesses 12; }

sanitize() {
  [[ $device == cuda ]] || { echo "needs a GPU"; return; }
  # Without the caching allocator, each tensor ends where its allocation ends.
  for tool in memcheck racecheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name kns=tvcuda \
      "$python" -m pytest -q --tb=short --backend=cuda -k 'leading_dimensions or in_place or own_rows' || return
  done
}

times() {
  [[ $device == cuda ]] || { echo "needs a GPU"; return; }
  "$python" benchmarks/cuda_times.py --seed 1 --more
}

pipelines() { "$python" benchmarks/run.py --device "$device" --only '^(eval|train|SimCLR|RandAugment)'; }

operations() {
  [[ $device == cuda ]] && size=256x375x500 || size=375x500
  "$python" benchmarks/run.py --device "$device" --only '^(?!eval|train|SimCLR|RandAugment)' --inputs $size --no-compile
}

export -f build check tests sanitize times pipelines operations
status=0
for part in ${*:-build check test sanitize times pipelines operations}; do
  if timeout 480 bash -c "${part/#test/tests}" >"$results/$part.log" 2>&1; then
    echo "== $part: passed"
  else
    echo "== $part: FAILED"
    status=1
  fi
  tail -n 25 "$results/$part.log" | cut -c 1-240
done
exit $status
