"""A pipeline with its model: compiled, exported, packaged and captured."""

import subprocess
import sys

import emulator
import pytest
import torch
from conftest import needs_gpu
from torch._subclasses.fake_tensor import FakeTensorMode
from torchvision import models
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose
from torch_tvcuda.check.cases import noise
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.engine import library

SIDES = {"x": {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}}


class Classifier(torch.nn.Module):
    def __init__(self, pipeline):
        super().__init__()
        self.pipeline, self.head = pipeline, torch.nn.Conv2d(3, 4, 32, 32).requires_grad_(False)

    def forward(self, x):
        return self.head(self.pipeline(x)).mean((2, 3))


def per_sample(name):
    return Compose(PIPELINES[name].transforms, per_sample=True)


def batches(device="cpu"):
    return [noise((2, 3, *size), torch.uint8).to(device) for size in [(300, 400), (333, 500), (310, 350)]]


def operators_in(program):
    return [str(node.target) for node in program.graph.nodes if "tvcuda" in str(node.target)]


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compiled_with_dynamic_shapes(mode, hardware):
    torch.compiler.reset()
    model = Classifier(Compose(PIPELINES["eval"].transforms)).to(hardware.device)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, mode=mode)
    for images in batches(hardware.device) * 2:
        torch.testing.assert_close(compiled(images), model(images))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("kind", ["Compose", "v2", "preset"])
def test_exported_with_dynamic_shapes(kind, strict):
    pipelines = {
        "Compose": Compose(PIPELINES["eval"].transforms),
        "v2": PIPELINES["eval"],
        "preset": models.ResNet50_Weights.DEFAULT.transforms(),
    }
    model = Classifier(pipelines[kind])
    with torch_tvcuda.enable():
        program = torch.export.export(model, (batches()[0],), dynamic_shapes=SIDES, strict=strict)
        assert operators_in(program) == ["tvcuda.resample.default"]
        for images in batches():
            assert torch.equal(program.module()(images), model(images))


def test_saved_programs_and_packages_run_in_a_new_process(tmp_path):
    fixed, random = Classifier(Compose(PIPELINES["eval"].transforms)), Classifier(per_sample("RandAugment"))
    images = batches()
    programs = torch.export.export(fixed, (images[0],), dynamic_shapes=SIDES), torch.export.export(random, (images[0],))
    for name, program in zip(("fixed", "random"), programs):
        torch.export.save(program, tmp_path / f"{name}.pt2")
        torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / f"{name}-aoti.pt2"))
    torch.save((images, [fixed(each) for each in images]), tmp_path / "wanted.pt")
    script = """
import torch, torch_tvcuda
images, wanted = torch.load("wanted.pt")
for load in (
    lambda name: torch.export.load(f"{name}.pt2").module(),
    lambda name: torch._inductor.aoti_load_package(f"{name}-aoti.pt2"),
):
    fixed, random = load("fixed"), load("random")
    torch.testing.assert_close([fixed(each) for each in images], wanted)
    results = torch.cat([random(images[0]) for _ in range(3)])
    assert results.isfinite().all() and len(results.unique(dim=0)) == 6
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=300)


@pytest.mark.skipif(not library.HAS_CUDA, reason="built without nvcc")
@pytest.mark.parametrize(
    "pipeline", [Compose(PIPELINES["eval"].transforms), per_sample("train")], ids=["eval", "train"]
)
def test_a_traced_cuda_pipeline_holds_no_tensor_of_the_hosts(pipeline):
    """Which would keep torch.compile from making a CUDA graph of it."""
    devices = set()

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if "tvcuda" in str(function):
                devices.update(each.device.type for each in args if isinstance(each, torch.Tensor))
            return function(*args, **kwargs or {})

    with FakeTensorMode(), Watching():
        pipeline(torch.empty(8, 3, 375, 500, dtype=torch.uint8, device="cuda"))
    assert devices == {"cuda"}


@pytest.mark.parametrize("size", [1, 4000])
def test_tables_reach_a_graph_inside_kernel_arguments(size):
    host = noise((size,), torch.uint8)
    assert torch.equal(emulator.operators().embed(host), host)


@needs_gpu
@pytest.mark.parametrize("name", ["eval", "SimCLR", "RandAugment"])
def test_a_cuda_graph_replays_with_fresh_parameters(name):
    pipeline, images, graph = per_sample(name), batches("cuda")[0], torch.cuda.CUDAGraph()
    wanted = pipeline(images)
    with torch.cuda.graph(graph):
        result = pipeline(images)
    results = [(graph.replay(), result.clone())[1] for _ in range(2)]
    assert torch.equal(*results) == torch.equal(results[0], wanted) == (name == "eval")


@pytest.mark.parametrize("name", PIPELINES)
def test_inference_mode_and_autocast_change_nothing(name, hardware):
    images = batches(hardware.device)[0]
    warps = [v2.RandomPerspective(p=1), v2.RandomRotation(20)]
    for pipeline in (Compose([*warps, PIPELINES[name]]), Compose([*warps, PIPELINES[name]], per_sample=True)):
        results = []
        for scope in (torch.inference_mode(), torch.autocast(hardware.device.type), torch.enable_grad()):
            torch.manual_seed(1)
            with scope:
                results.append(pipeline(images))
        assert torch.equal(results[0], results[1]) and torch.equal(results[0], results[2])


@pytest.mark.parametrize(
    "pipeline",
    [models.ResNet50_Weights.DEFAULT.transforms(), PIPELINES["eval"], per_sample("eval")],
    ids=["preset", "v2", "per sample"],
)
def test_a_gradient_reaches_the_input(pipeline):
    gradients = []
    for enabled in (False, True):
        torch_tvcuda.enable() if enabled else None
        images = noise((2, 3, 40, 50), torch.float32).requires_grad_()
        pipeline(images).square().sum().backward()
        gradients.append(images.grad)
    assert gradients[0].any() and torch.equal(*gradients)
