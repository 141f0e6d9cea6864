"""nvcc's sm_90 code gives torchvision's pixels, and the interpreter catches what it claims to."""

import dataclasses
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import emulator
import machine_code
import pytest
import torch
from machine_code.encoding import encode
from operations.test_parity import ONE_OF_EACH, assert_matches
from torchvision.transforms import InterpolationMode

from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import ALL, ARRANGEMENTS, Case, noise
from torch_tvcuda.check.pipelines import PIPELINES, agree

ROOT = Path(__file__).parents[2]
CASES = [
    *ONE_OF_EACH,
    Case("resize", {"size": [11, 29]}),
    Case("resize", {"size": [31, 40], "interpolation": InterpolationMode.BICUBIC}),
    Case("gaussian_blur", {"kernel_size": [23, 23]}),
]
NOISE = Case("gaussian_noise", {"mean": 0.02, "sigma": 0.3})
both_layouts = pytest.mark.parametrize("layout", ["planar", "interleaved"])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_parity(case, machine):
    for dtype in case.dtypes:
        for layout in ("planar", "interleaved"):
            machine.interpreted.clear()
            assert_matches(case, ARRANGEMENTS[layout](noise((2, case.channels, 19, 67), dtype)), machine)
            assert machine.interpreted


@both_layouts
@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_statistics(dtype, layout, machine):
    images = ARRANGEMENTS[layout](noise((2, 3, 19, 67), dtype))
    actual = functional.image_statistics(images)
    assert machine.interpreted
    values = images.double().flatten(-2)
    for ours, wanted in zip(actual[:4], (values.sum(-1), values.amin(-1), values.amax(-1), values.mean(-1))):
        torch.testing.assert_close(ours[:, :3].double(), wanted, rtol=1e-5, atol=0)


@both_layouts
@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines_on_images_of_different_sizes(name, layout, machine):
    images = [ARRANGEMENTS[layout](noise((3, *size), torch.uint8)) for size in [(301, 403), (333, 261), (97, 131)]]
    pipeline = Compose(PIPELINES[name].transforms, per_sample=True)
    torch.manual_seed(1)
    actual = pipeline(images)
    assert machine.interpreted
    torch.manual_seed(1)
    with emulator.emulated():
        wanted = pipeline(images)
    assert agree(name, actual, wanted)


def altered(change):
    """Runs each launch with `change(text)` for its busiest instruction that this changes."""

    def execute(launch):
        issues, code = machine_code.measure(launch).issues, list(launch.kernel.code)
        at = max((at for at, each in enumerate(code) if change(each.text) != each.text), key=issues.__getitem__)
        code[at] = code[at]._replace(text=change(code[at].text))
        dataclasses.replace(launch, kernel=dataclasses.replace(launch.kernel, code=code, table=encode(code))).run()

    return machine_code.interpreted(execute)


def test_a_wrong_kernel_fails_parity(machine):
    images = noise((3, 19, 67), torch.float32)
    assert_matches(NOISE, images, machine)
    with altered(lambda text: re.sub("^FADD ", "FMUL ", text)), pytest.raises(AssertionError, match="differs by"):
        assert_matches(NOISE, images, machine)


@pytest.mark.parametrize(
    ("pattern", "replacement", "report"),
    [
        ("^FADD ", "FOLD ", "unknown opcode: `FOLD R"),
        ("^FADD ", "FADD.TWICE ", "unknown flag TWICE: `FADD.TWICE R"),
        ("^(FADD .*)", r"\1, RZ", "unknown operands"),
        (r"^(LDG\.\S+ \w+), .*", r"\1, [RZ]", "a read outside the input"),
        (r"^(LDG\.\S+ \w+), .*", r"STG.E [RZ], RZ", "a write outside the output"),
        ("^FADD .*", "LDS R0, [0xfff0]", "outside shared memory"),
        ("^FADD .*", "LDS R0, [0x402]", "misaligned"),
        ("^FADD .*", "LDC R0, c[0x0][0xfff0]", "outside the constants"),
        ("^FADD .*", "BRA 0xfffff0", "a jump outside the kernel"),
    ],
)
def test_a_fault_names_its_instruction(pattern, replacement, report, machine):
    with altered(lambda text: re.sub(pattern, replacement, text)), pytest.raises(RuntimeError, match=report):
        NOISE.run(functional, noise((3, 19, 67), torch.float32))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_emulator_and_machine_code_agree_on_every_intrinsic(machine, tmp_path):
    integers = torch.randint(-(2**31), 2**31, (3, 32), dtype=torch.int32)
    words = torch.cat([integers, (torch.randn(3, 32) * 50).view(torch.int32)])
    emulated, interpreted = torch.empty(2, 28, 32, dtype=torch.int32)
    cubin = tmp_path / "probe.cubin"
    flags = ["-std=c++20", "-O3", "--fmad=false", "-arch=sm_90", "-cubin", f"-I{emulator.CSRC}"]
    subprocess.run(["nvcc", *flags, emulator.PROBE, "-o", cubin], check=True)
    with machine_code.interpreted(cubins=(cubin,)) as launches:
        emulator.operators().probe(words, interpreted)
    with emulator.emulated():
        emulator.operators().probe(words, emulated)
    assert launches and (emulated != interpreted).any(1).nonzero().tolist() == []

    upper, lower, columns = integers.view(torch.uint8).view(3, 8, 16).long()
    product = emulated[:4].view(2, 2, 8, 4).permute(0, 2, 3, 1).reshape(16, 8)
    assert torch.equal(product.long(), torch.cat([upper, lower]) @ columns.T)


@pytest.mark.parametrize("name", ["eval", "train"])
def test_the_headline_pipelines_keep_to_their_instruction_budget(name, machine):
    """These are counts, which no load on the machine can move. Past 160, an H100 would wait for instructions."""
    images, counted = noise((32, 3, 375, 500), torch.uint8), []
    with machine_code.interpreted(
        lambda launch: counted.append(machine_code.measure(launch)), card=emulator.Card(16, 228 * 1024)
    ):
        result = Compose(PIPELINES[name].transforms, per_sample=True)(images)
    [launch] = counted
    assert launch.issues.sum() * 32 / result[:, 0].numel() < 160


def test_the_photograph_command_passes(machine):
    pytest.importorskip("skimage")
    printed = subprocess.check_output([sys.executable, ROOT / "benchmarks/cuda_counts.py", "--photo"], text=True)
    assert printed.count("| right |") == 4


def test_the_counts_script_writes_its_rows(machine, tmp_path):
    script = [sys.executable, ROOT / "benchmarks/cuda_counts.py", "--json", tmp_path / "rows.json"]
    subprocess.run([*script, "--exact-sides", "--windows", "2", "brightness"], check=True)
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert [(row["work"], row["layout"]) for row in rows] == [("brightness", "planar"), ("brightness", "interleaved")]
    for row in rows:
        assert row["floor_us"] == pytest.approx(2 * 256 * 3 * 224 * 224 / 3e6)
        assert row["issue_us"] == pytest.approx(row["slots"] * 256 * 224 * 224 / 32 / (4 * 132 * 1755))
        assert row["modelled_us"] >= max(row["issue_us"], 0.99 * row["floor_us"])


def test_the_cuda_backend_keeps_the_tests_that_only_a_gpu_can_run():
    files = ["test/test_deployment.py", "test/functional/test_functional.py", "test/routing/test_transparency.py"]
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "--backend=cuda", *files]
    kept = subprocess.check_output(command, text=True, cwd=ROOT)
    for name in ("a_cuda_graph_replays", "nothing_synchronises", "a_stream_is_ordered", "each_thread_has_its_own"):
        assert name in kept
    assert "[cpu" not in kept and "[emulated" not in kept
