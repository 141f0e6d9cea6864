"""A GPU for which the build has no kernels. Its tensors are fake."""

import subprocess
import sys
from unittest import mock

import pytest
import torch
from test_cuda_graphs import Card, graph_of
from torchvision import transforms
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose, check, functional
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.engine import cache, cards, library

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="beside a GPU, a fake card must exist too")
WAY_OUT = r"no kernels for cuda:0, Tesla T4 \(no kernel image\); install again with TORCH_CUDA_ARCH_LIST=7.5"


@pytest.fixture
def asked(monkeypatch):
    """The first of two cards has no kernels."""
    ask = mock.Mock(side_effect=[b"no kernel image", None].__getitem__)
    monkeypatch.setattr(cards, "_kernel_error", ask)
    monkeypatch.setattr(library, "HAS_CUDA", True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla T4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    cards._why_no_kernels.cache_clear()
    yield ask
    cards._why_no_kernels.cache_clear()


def images_on(index):
    return torch.empty(2, 3, 40, 50, dtype=torch.uint8, device=torch.device("cuda", index))


def enabled(function):
    def run(images):
        with torch_tvcuda.enable():
            return function(images)

    return run


TRAIN = PIPELINES["train"].transforms
INTERFACES = {
    "v2 functional": enabled(lambda images: v2.functional.resize(images, [224, 224])),
    "v2.Compose": enabled(PIPELINES["eval"]),
    "v1": enabled(transforms.Compose([transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()])),
    "functional": lambda images: functional.resize(images, [224, 224]),
    "labels": lambda images: functional.resize(images.int(), [224, 224], v2.InterpolationMode.NEAREST),
    "Compose": Compose(TRAIN),
    "per sample": Compose(TRAIN, per_sample=True),
    "a list": lambda images: Compose([v2.RandomOrder(TRAIN[:2])], per_sample=True)(list(images.unbind())),
}


@pytest.mark.parametrize("name", INTERFACES)
def test_torchvision_takes_its_tensors_and_the_other_card_keeps_our_kernels(name, asked, cpu):
    with Card():
        for index in (1, 0, 1, 0):
            with cpu.launches() as called:
                result = INTERFACES[name](images_on(index))
            assert bool(called) == (index == 1)
            assert result[0].shape == (3, 224, 224) and result[0].device.index == index
    assert asked.call_count == 2


def test_a_plan_that_one_card_remembers_does_not_serve_the_other(asked, cpu, monkeypatch):
    pipeline = Compose(PIPELINES["eval"].transforms)
    with Card():
        monkeypatch.setattr(cache, "Tensor", type(images_on(0)))  # plans for fake tensors are not kept otherwise
        monkeypatch.setattr(cache, "has_interceptor_or_mode", lambda: False)
        cache.plans.clear()
        for index in (1, 0):
            with cpu.launches() as called:
                pipeline(images_on(index)), functional.invert(images_on(index))
            assert len(called) == 2 * index and len(cache.plans) == 2
    cache.plans.clear()


@pytest.mark.parametrize("per_sample", [False, True])
def test_explain_says_why(per_sample, asked):
    with Card(), mock.patch("copy.deepcopy", lambda value: value):
        explanation = torch_tvcuda.explain(Compose(TRAIN, per_sample=per_sample), images_on(0))
    assert not explanation.launches and "TORCH_CUDA_ARCH_LIST=7.5" in explanation.fallbacks[0].reason


def test_it_compiles_whole_without_our_operators(asked):
    operators = [str(node.target) for node in graph_of(Compose(PIPELINES["eval"].transforms))]
    assert operators and not any("tvcuda" in name for name in operators)


def test_a_compiled_batch_goes_image_by_image_outside_the_graph(asked):
    with (
        mock.patch("torch_tvcuda.compose._run_outside_graph", return_value="outside"),
        mock.patch("torch.compiler.is_dynamo_compiling", return_value=True),
        Card(),
    ):
        assert Compose(TRAIN, per_sample=True)(images_on(0)) == "outside"


@pytest.mark.parametrize(
    "call",
    [
        lambda images: functional.copy_make_border(images, 1, 1, 1, 1),
        lambda images: functional.remap(images, torch.zeros(4, 4, 2)),
        lambda images: functional.standardize(images, (2, 3)),
        lambda images: functional.threshold(images, 1, 2),
        functional.image_sum,
        torch.ops.tvcuda.invert,
    ],
)
def test_what_has_nothing_behind_it_says_why(call, asked, monkeypatch):
    monkeypatch.setattr("torch_tvcuda.ops.is_traced", lambda images: False)
    with Card(), pytest.raises(NotImplementedError, match=WAY_OUT):
        call(images_on(0))


@pytest.mark.parametrize(
    ("pretence", "passes", "message"),
    [
        ({}, False, "FAILED: torchvision takes this card's tensors, because this build has no kernels for cuda:0"),
        ({"torch_tvcuda.engine.library.HAS_CUDA": False}, False, "with nvcc"),
        ({"torch.cuda.get_device_capability": lambda device: (7, 0)}, True, "need compute capability 7.5"),
        ({"torch_tvcuda.engine.library.HAS_CUDA": False, "torch.version.hip": "7.0"}, True, "no kernels for ROCm"),
    ],
    ids=["built for another", "built without nvcc", "too old", "ROCm"],
)
def test_check_says_why_and_fails_if_another_build_would_help(pretence, passes, message, asked, monkeypatch, capsys):
    for name, value in {"torch.cuda.device_count": lambda: 1, **pretence}.items():
        monkeypatch.setattr(name, value)
    for name in ("_check_operations", "_check_pipelines"):
        monkeypatch.setattr(check, name, lambda device: device.type == "cpu")
    assert check.check() == passes
    report = capsys.readouterr().out
    assert message in report and ("nvcc" in report) == ("nvcc" in message)


def test_no_card_is_asked_before_its_first_tensor():
    program = (
        "import torch, torch_tvcuda\n"
        "torch_tvcuda.enable()\n"
        "torch_tvcuda.functional.invert(torch.ones(3, 4, 4))\n"
        "assert torch_tvcuda.engine.cards._why_no_kernels.cache_info().misses == 0 and not torch.cuda.is_initialized()"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@pytest.mark.skipif(not library.HAS_CUDA, reason="built without nvcc")
def test_a_trace_for_a_card_that_is_elsewhere_keeps_our_kernels():
    assert cards._kernel_error(torch.cuda.device_count()) is None
