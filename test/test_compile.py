"""Pipelines under torch.compile."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torchvision.transforms import v2
from torchvision.tv_tensors import Mask

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, CASES, noise
from torch_tvcuda.check.pipelines import PIPELINES

SIZES = [
    (375, 500),
    (500, 375),
    (333, 500),
    (480, 640),
    (300, 300),
    (1080, 1920),
    (257, 999),
    (640, 427),
    (512, 512),
    (200, 150),
]


class Graphs(list):
    """A backend that keeps the tvcuda operators of each graph."""

    def __call__(self, graph, example_inputs):
        self.append([str(node.target) for node in graph.graph.nodes if "tvcuda" in str(node.target)])
        return graph


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.fixture(params=["Compose", "enable"])
def fuse(request):
    if request.param == "Compose":
        return torch_tvcuda.Compose
    torch_tvcuda.enable()
    return v2.Compose


def test_ten_sizes_take_at_most_three_graphs_of_one_operator(fuse, hardware):
    pipeline, graphs = fuse(PIPELINES["eval"].transforms), Graphs()
    compiled = torch.compile(pipeline, backend=graphs, fullgraph=True, dynamic=True)
    for size in SIZES:
        images = hardware.put(noise((3, *size), torch.uint8))
        assert torch.equal(compiled(images), pipeline(images))
    assert 1 <= len(graphs) <= 3
    assert all(graph == ["tvcuda.resample.default"] for graph in graphs)


@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor(dynamic, hardware):
    pipeline = torch_tvcuda.Compose(PIPELINES["eval bicubic"].transforms)
    compiled = torch.compile(pipeline, fullgraph=True, dynamic=dynamic)
    for size in SIZES[:2]:
        images = hardware.put(ARRANGEMENTS["interleaved"](noise((2, 3, *size), torch.uint8)))
        assert torch.equal(compiled(images), pipeline(images))


def test_a_random_pipeline_is_the_same_run_and_never_recompiles(fuse):
    pipeline, graphs, images = fuse(PIPELINES["train"].transforms), Graphs(), noise((3, 50, 60), torch.uint8)
    compiled = torch.compile(lambda images: pipeline(images) + 1, backend=graphs)
    for seed in range(6):
        torch.manual_seed(seed)
        actual = compiled(images)
        torch.manual_seed(seed)
        assert torch.equal(actual, pipeline(images) + 1)
    assert len(graphs) == 1


def test_functionals_compile_in_place_too():
    def run(images):
        return v2.functional.normalize(images, [0.5], [2.0], inplace=True) + 1

    images, graphs = torch.ones(3, 4, 4), Graphs()
    with torch_tvcuda.enable():
        assert torch.compile(run, backend=graphs, fullgraph=True)(images).unique().tolist() == [1.25]
    assert graphs == [["tvcuda.pixel_.default"]] and images.unique().tolist() == [0.25]


def test_compiled_code_follows_enable_and_disable(cpu):
    runs = []

    def backend(graph, example_inputs):
        ours = "tvcuda" in graph.code
        return lambda *inputs: (runs.append(ours), graph(*inputs))[1]

    compiled, images = (
        torch.compile(PIPELINES["eval"], backend=backend, fullgraph=True),
        noise((3, 40, 50), torch.uint8),
    )
    with torch_tvcuda.enable():
        compiled(images)
    compiled(images)
    with torch_tvcuda.enable():
        compiled(images)
    assert runs == [True, False, True]


@pytest.mark.parametrize("case", {case.name: case for case in reversed(CASES)}.values(), ids=str)
def test_every_functional_compiles_whole(case):
    images, graphs = noise((case.channels, 20, 30), case.dtypes[0]), Graphs()
    arguments = case.arguments_for(images)
    if case.name == "perspective":  # solving for them reads a tensor's values
        arguments.update(coefficients=[1.0, 0.1, 0.0, 0.0, 1.0, 2.0, 0.01, 0.0])
    function = getattr(torch_tvcuda.functional, case.name)
    compiled = torch.compile(lambda images: function(images, **arguments), backend=graphs, fullgraph=True)
    results = []
    for run in (compiled, lambda images: function(images, **arguments)):
        torch.manual_seed(0)
        results.append(run(images))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert graphs[0]


def test_other_fixed_transforms_compile_whole(fuse):
    pipeline, graphs = fuse([v2.Pad(2), v2.Grayscale(3), v2.ConvertImageDtype(torch.float16)]), Graphs()
    images = noise((3, 20, 30), torch.uint8)
    assert torch.equal(torch.compile(pipeline, backend=graphs, fullgraph=True)(images), pipeline(images))
    assert graphs == [["tvcuda.gather.default"]]


PER_SAMPLE = {
    **{name: PIPELINES[name].transforms for name in ("train", "SimCLR", "RandAugment")},
    "others": [
        v2.RandomZoomOut(),
        v2.Resize((40, 40)),
        v2.RandomChoice([v2.RandomCrop(30, 2), v2.CenterCrop(30)]),
        v2.RandomOrder([v2.RandomAffine(9, shear=3), v2.RandomPerspective()]),
        v2.RandomPhotometricDistort(),
        v2.AutoAugment(),
        v2.JPEG((20, 60)),
        v2.GaussianNoise(),
        v2.RandomErasing(value="random"),
    ],
}


@pytest.mark.parametrize("name", PER_SAMPLE)
def test_a_per_sample_pipeline_is_one_graph_whatever_it_draws(name, hardware):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    pipeline = torch_tvcuda.Compose(PER_SAMPLE[name], per_sample=True)
    compiled = torch.compile(pipeline, fullgraph=True, backend=counter)
    images = hardware.put(noise((3, 40, 50), torch.uint8).repeat(6, 1, 1, 1))
    results = torch.cat([compiled(images) for _ in range(4)])
    assert counter.frame_count == 1 and len(results.unique(dim=0)) == 24


@pytest.mark.parametrize("name", ["train", "SimCLR", "RandAugment"])
def test_compiled_draws_follow_the_generator(name, hardware):
    torch.compiler.reset()
    generator = torch.Generator()
    pipeline = torch_tvcuda.Compose(PER_SAMPLE[name], per_sample=True, generator=generator)
    compiled = torch.compile(pipeline, fullgraph=True, dynamic=name == "train")
    results = []
    for function in (pipeline, compiled):
        generator.manual_seed(3)
        results.append([function(hardware.put(noise((6, 3, 40, 50), torch.uint8))) for _ in range(2)])
    assert not torch.equal(*results[1])
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_masks_and_labels_compile_with_their_images(hardware):
    torch.compiler.reset()
    pipeline = torch_tvcuda.Compose([v2.RandomCrop(20), v2.RandomHorizontalFlip()], per_sample=True)
    images = hardware.put(noise((4, 3, 30, 30), torch.uint8))
    result, masks, _ = torch.compile(pipeline, fullgraph=True)(images, Mask(images[:, 0].long() << 40), torch.arange(4))
    assert type(masks) is Mask and torch.equal(masks, result[:, 0].long() << 40)


@pytest.mark.parametrize("transform", [v2.ScaleJitter((30, 30)), v2.RandomZoomOut(), v2.Lambda(abs)], ids=type)
def test_what_no_graph_can_hold_still_runs_compiled(transform):
    torch.compiler.reset()
    generator, images = torch.Generator(), noise((4, 3, 30, 30), torch.uint8)
    pipeline = torch_tvcuda.Compose([transform, v2.RandomInvert()], per_sample=True, generator=generator)
    results = []
    for function in (pipeline, torch.compile(pipeline, backend="aot_eager")):
        generator.manual_seed(3)
        results.append([function(images), function(list(images))])
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_a_resize_whose_kernel_depends_on_the_threads_compiles_on_one(cpu):
    images, threads = torch.rand(3, 90, 120), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        compiled = torch.compile(
            lambda x: torch_tvcuda.functional.resize(x, [70, 80], antialias=False), fullgraph=True, backend="eager"
        )
        assert torch.equal(compiled(images), torch_tvcuda.functional.resize(images, [70, 80], antialias=False))
    finally:
        torch.set_num_threads(threads)
