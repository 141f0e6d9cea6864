"""What a CUDA graph would hold, read from fake CUDA tensors. A replay repeats none of the host's work."""

import contextlib
import subprocess
from operator import getitem
from pathlib import Path
from unittest import mock

import pytest
import torch
from test_compile import PER_SAMPLE
from torch._dynamo.backends.common import aot_autograd
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.utils import is_cudagraph_unsafe_fx_node
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes

from torch_tvcuda import Compose, functional
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.drivers import generators
from torch_tvcuda.drivers.batch import draws
from torch_tvcuda.drivers.batch.capture import Capturing
from torch_tvcuda.drivers.batch.points import PointColumn
from torch_tvcuda.engine import library
from torch_tvcuda.inputs.columns import Column

pytestmark = pytest.mark.skipif(not library.HAS_CUDA, reason="built without nvcc")
ops = torch.ops.tvcuda


class Traced(Exception):
    pass


def trace(function, *host_inputs, shape=(4, 3, 40, 50), **options):
    """Compiles for CUDA images, until something raises Traced."""
    torch.compiler.reset()
    with FakeTensorMode():
        images = torch.empty(shape, dtype=torch.uint8, device="cuda")
    with (  # torch would make each constant of one value for real, which needs a GPU
        mock.patch("torch._subclasses.fake_tensor.CONSTANT_NUMEL_LIMIT", -1),
        mock.patch("torch.fx.experimental.proxy_tensor.CONSTANT_NUMEL_LIMIT", -1),
        pytest.raises(Exception, match="Traced"),
    ):
        torch.compile(function, fullgraph=True, **options)(images, *host_inputs)


def graph_of(function, *host_inputs, **options):
    """The nodes that Inductor is given, for CUDA images."""
    nodes = []

    def keep(graph, example_inputs):
        nodes.extend(node for node in graph.graph.nodes if node.op == "call_function")
        raise Traced

    backend = aot_autograd(fw_compiler=keep, decompositions=select_decomp_table())
    trace(function, *host_inputs, backend=backend, **options)
    return nodes


def devices(values):
    return {each.device.type for each in tree_leaves(values) if isinstance(each, torch.Tensor)}


def devices_of(nodes):
    return devices([node.meta.get("val") for node in nodes])


def is_constant(node):
    return node.op == "get_attr" or (bool(node.all_input_nodes) and all(map(is_constant, node.all_input_nodes)))


def crossings(nodes):
    """Those that take the host's values to the device. Without a GPU, torch also makes constants on the host."""
    return [
        node
        for node in nodes
        if node.target is not getitem
        and "cpu" in devices_of(node.all_input_nodes)
        and "cuda" in devices_of([node, *node.all_input_nodes])
        and not (is_constant(node) and node.target is not ops.upload.default)
    ]


def assert_split_at_each_crossing(nodes):
    assert crossings(nodes)
    for node in crossings(nodes):
        # The noise of a generator is drawn on the device, by the host's ticket.
        operator = node.args[0] if isinstance(node.target, torch._ops.HigherOrderOperator) else node.target
        assert operator in (ops.upload.default, ops.upload_regions.default, ops.draw_from.default)
        assert is_cudagraph_unsafe_fx_node(mock.Mock(target=operator, meta={}))


@pytest.mark.parametrize("name", PER_SAMPLE)
def test_a_generators_draws_reach_the_device_outside_the_cuda_graph(name):
    assert_split_at_each_crossing(graph_of(Compose(PER_SAMPLE[name], per_sample=True, generator=torch.Generator())))


REGION, MAP, THREE = torch.tensor([1, 2, 9, 9]), torch.zeros(1, 40, 50, 2), torch.ones(3)
WITH_HOST_TENSORS = {
    "displacement": (functional.elastic, MAP),
    "map": (functional.remap, MAP),
    "roi": (functional.image_statistics, REGION),
    "mean": (lambda images, mean: functional.image_stddev(images, mean=mean), torch.ones(4)),
    "bounds": (lambda images, bounds: functional.threshold(images, bounds, bounds), THREE),
    "standardize": (lambda images, mean: functional.standardize(images, (2, 3), mean), THREE),
    "erase": (lambda images, values: functional.erase(images, 1, 2, 3, 3, values), THREE),
    "a named operator": (ops.elastic, MAP),
    "a keyword": (lambda images, roi: ops.image_sum(images, roi=roi), REGION),
    "a family operator": (lambda images, row: ops.sharpen(images, row, None, 3, torch.uint8, False), THREE[:1]),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", WITH_HOST_TENSORS)
def test_so_do_the_hosts_arguments(name, mode):
    function, argument = WITH_HOST_TENSORS[name]
    with mode():
        assert_split_at_each_crossing(graph_of(lambda images, given: function(images, given), argument))


def test_inductor_leaves_the_upload_out_of_its_cuda_graph_and_keeps_the_kernel_in():
    outside = {}

    def codegen(scheduler):
        for each in scheduler.nodes:
            outside[getattr(each.node, "op_overload", None)] = bool(scheduler.should_partition(each))
        raise Traced

    with mock.patch("torch._inductor.scheduler.Scheduler.codegen", codegen):
        trace(lambda images, roi: functional.image_sum(images, roi), REGION, mode="reduce-overhead")
    assert outside[ops.upload_regions.default] and not outside[ops.image_sum.default]


IN_A_REGION = {
    "image_mean": (lambda images, roi: functional.image_mean(images, roi), [1, 2, 9, 9], [50, 2, 9, 9]),
    "corners": (lambda images, roi: ops.image_sum(images, roi_format="ltrb", roi=roi), [5, 0, 5, 0], [5, 2, 4, 9]),
    "threshold": (lambda images, roi: functional.threshold(images, 1, 9, roi), [1, 2, 9, 9], [1, 2, 0, 9]),
    "standardize": (
        lambda images, roi: functional.standardize(images, (2, 3), roi=roi),
        [0, 1, 2, 3, 9, 9],
        [0, 40, 2, 3, 9, 9],
    ),
}


@pytest.mark.parametrize("name", IN_A_REGION)
def test_a_graph_checks_the_hosts_region_before_it_uploads_it(name):
    function, full, empty = IN_A_REGION[name]
    [node] = [each for each in graph_of(function, torch.tensor(full)) if each.target is ops.upload_regions.default]
    images = torch.empty(4, 3, 40, 50, dtype=torch.uint8)
    assert node.target(images, torch.tensor(full), node.args[2]).tolist() == full
    with pytest.raises(ValueError, match=r"roi 0, .* holds no"):
        node.target(images, torch.tensor(empty), node.args[2])


WITH_DYNAMIC_SHAPES = {
    "eval": Compose(PIPELINES["eval"].transforms),
    **{name: Compose(PIPELINES[name].transforms, per_sample=True) for name in ("eval bicubic", "train")},
    "pad": lambda images: functional.pad(images, 2, fill=9),
    "centre": lambda images: functional.rotate(images, 10.0, center=[3.0, 4.0]),
    "erase": lambda images: functional.erase(images, 1, 2, 3, 3, 7.0),
}


@pytest.mark.parametrize("name", WITH_DYNAMIC_SHAPES)
def test_rows_of_dynamic_sizes_are_built_on_the_device(name):
    nodes = graph_of(WITH_DYNAMIC_SHAPES[name], shape=(4, 3, 375, 500), dynamic=True)
    assert any("tvcuda" in str((node.target, node.args)) for node in nodes)
    assert [node.format_node() for node in nodes if "cpu" in devices_of([node]) and not is_constant(node)] == []
    assert crossings(nodes) == []


class Card(TorchFunctionMode):
    """Only CUDA tensors are fake, so the host computes as it would beside a GPU."""

    def __init__(self):
        super().__init__()
        self.fakes = FakeTensorMode(allow_non_fake_inputs=True)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        leaves = tree_leaves((args, kwargs))
        places = {each.type for each in leaves if isinstance(each, torch.device)} | devices(leaves)
        with self.fakes if "cuda" in places else contextlib.nullcontext():
            return function(*args, **kwargs or {})


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.draws_on, self.copies = set(), []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if torch.Tag.nondeterministic_seeded in operator.tags:
            self.draws_on |= devices(result)
        tensors = [each for each in tree_leaves((args, result)) if isinstance(each, torch.Tensor) and each.ndim]
        if operator.namespace != "tvcuda" and len(devices(tensors)) > 1:
            self.copies.append(operator)
        return result


@pytest.fixture
def capturing():
    # Only for our own code, since fake tensors would go on to ask the GPU.
    with Card(), mock.patch.object(generators, "is_capturing"), mock.patch.object(draws, "is_capturing"):
        yield


def on_card(*shape, dtype=torch.uint8):
    return torch.empty(shape, dtype=dtype, device=torch.device("cuda", 0))


def ragged():
    return [on_card(3, 300 + index, 280 - index) for index in range(3)]


CAPTURED = {
    **PER_SAMPLE,
    "others": PER_SAMPLE["others"][1:],
    "of their own sizes": [v2.RandomHorizontalFlip(), v2.RandomRotation(9), v2.RandAugment(), v2.RandomErasing()],
    "after a resize of the shorter side": [v2.Resize(64), v2.ColorJitter(0.2, 0.2), v2.RandomCrop(50)],
}


@pytest.mark.parametrize("clips", [False, True])
@pytest.mark.parametrize("name", CAPTURED)
def test_a_captured_list_draws_on_the_device(name, clips, capturing):
    images = [on_card(2 + index, 3, 300, 280 + index) for index in range(3)] if clips else ragged()
    with Recording() as recording:
        result = Compose(CAPTURED[name], per_sample=True)(images)
    assert len(result) == 3 and recording.draws_on == {"cuda"} and recording.copies == []


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (v2.ScaleJitter((30, 30)), "such as a drawn size"),
        (v2.RandomApply([v2.Lambda(abs)]), "the host would have to read"),
        (v2.Lambda(lambda image: image + torch.rand(())), "draws on the host"),
        (v2.RandomCrop(279), "item 2 of .* is smaller than the crop"),
    ],
)
def test_a_capture_refuses_what_it_would_freeze(transform, message, capturing):
    with pytest.raises(ValueError, match=message):
        Compose([transform], per_sample=True)(ragged())


def test_a_capture_refuses_targets_on_the_host(capturing):
    images = ragged()
    boxes = [BoundingBoxes([[1, 2, 3, 4]], format="XYXY", canvas_size=image.shape[-2:]) for image in images]
    with pytest.raises(ValueError, match="which is on the CPU"):
        Compose([v2.RandomHorizontalFlip()], per_sample=True)(images, boxes)


def test_captured_boxes_follow_the_draws_on_the_device(capturing):
    # A fake tensor cannot be a BoundingBoxes, so a column takes its rows afterwards.
    column = PointColumn(Column("boxes", [BoundingBoxes([[1, 2, 3, 4]], format="XYXY", canvas_size=(9, 9))] * 3, True))
    column.rows, drawn, sides = (
        on_card(3, 4, dtype=torch.float32),
        on_card(3, dtype=torch.int32),
        torch.tensor([7, 8, 9]),
    )
    with Recording() as recording, Capturing():
        column.shift(drawn, drawn, sides, 9, drawn > 0)
        column.flip(False, sides, sides, drawn > 0)
        column.scale(drawn / sides, drawn / sides)
    assert column.rows.is_cuda and recording.copies == []


@pytest.mark.parametrize("kind", ["a list", "one image", "compiled"])
def test_a_capture_refuses_a_generator(kind, capturing):
    pipeline = Compose([v2.RandomCrop(9)], per_sample=True, generator=torch.Generator())
    with pytest.raises(ValueError, match="cannot hold a generator"):
        if kind == "compiled":  # whose graph draws through this operator
            ops.draw_from(pipeline._stream.ticket, [3], False, torch.float32, "cpu")
        else:
            pipeline(ragged() if kind == "a list" else ragged()[0])


def test_a_table_of_any_size_is_one_node_and_lives_as_long_as_its_graph(tmp_path):
    stand_in = Path(__file__).parent / "graph_runtime"
    source = Path(library.__file__).parents[1] / "csrc"
    command = ["c++", "-std=c++20", f"-I{stand_in}", f"-I{source}", stand_in / "main.cpp", "-o", tmp_path / "main"]
    subprocess.run(command, check=True)
    assert subprocess.check_output(tmp_path / "main", text=True).splitlines() == [
        "4000 bytes: 1 nodes, replayed right, 0 pinned",
        "4001 bytes: 1 nodes, replayed right, 1 pinned",
        "3000000 bytes: 1 nodes, replayed right, 1 pinned",
    ]
