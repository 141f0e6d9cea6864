"""enable() and disable()."""

import subprocess
import sys

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as stock
from torchvision.transforms.v2.functional._utils import _KERNEL_REGISTRY

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, CASES, noise
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.drivers.rules import RULES
from torch_tvcuda.engine import library


def torchvision_objects():
    modules = {
        name: dict(vars(module)) for name, module in sys.modules.items() if name.startswith("torchvision.transforms")
    }
    classes = v2.Compose, transforms.Compose, *(kind for kind in RULES if kind.__module__.endswith("_presets"))
    return (
        modules,
        {key: dict(kernels) for key, kernels in _KERNEL_REGISTRY.items()},
        [dict(vars(kind)) for kind in classes],
    )


def test_disable_restores_every_object():
    before = torchvision_objects()
    torch_tvcuda.enable()
    torch_tvcuda.enable()
    assert torch_tvcuda.is_enabled() and torchvision_objects() != before
    torch_tvcuda.disable()
    assert not torch_tvcuda.is_enabled() and torchvision_objects() == before


def test_with_restores_the_earlier_state():
    with pytest.raises(ZeroDivisionError), torch_tvcuda.enable():
        with torch_tvcuda.enable():
            pass
        assert torch_tvcuda.is_enabled()
        raise ZeroDivisionError
    assert not torch_tvcuda.is_enabled()


def test_a_missing_private_name_patches_nothing(monkeypatch):
    monkeypatch.delattr(stock, "vertical_flip_image")
    before = torchvision_objects()
    with pytest.raises(RuntimeError, match="vertical_flip_image"):
        torch_tvcuda.enable()
    assert not torch_tvcuda.is_enabled() and torchvision_objects() == before


@pytest.mark.parametrize("case", {case.name: case for case in reversed(CASES)}.values(), ids=str)
def test_functionals_and_kernels_are_routed(case, hardware, copies_routed):
    images = hardware.put(noise((2, case.channels, 20, 30), case.dtypes[0]))
    wanted = case.run(torch_tvcuda.functional, images)
    torch_tvcuda.enable()
    for name, given in [(case.name, images), (case.name, tv_tensors.Image(images)), (f"{case.name}_image", images)]:
        with hardware.must_launch():
            actual = case._replace(name=name).run(stock, given)
        assert torch.equal(actual, wanted) and (type(actual) is type(given) or name == "ten_crop")


@pytest.mark.parametrize(
    ("call", "layout", "side", "launches"),
    [
        (stock.horizontal_flip, "planar", 200, 0),
        (stock.horizontal_flip, "interleaved", 200, 0),
        (lambda image: stock.horizontal_flip(image.float()), "interleaved", 20, 0),
        (lambda image: stock.horizontal_flip(image.float()), "interleaved", 200, 1),
        (stock.vertical_flip, "interleaved", 200, 0),
        (stock.invert, "planar", 200, 0),
        (stock.to_dtype, "planar", 20, 0),
        (stock.to_dtype, "planar", 200, 1),
        (lambda image: stock.to_dtype(image, scale=True), "planar", 20, 1),
        (v2.Compose([v2.RandomVerticalFlip(1), v2.RandomInvert(1)]), "planar", 20, 1),
    ],
)
def test_lone_copies_on_the_cpu_stay_with_torch(call, layout, side, launches, cpu):
    image = ARRANGEMENTS[layout](noise((3, side, side), torch.uint8))
    wanted = call(image)
    with torch_tvcuda.enable(), cpu.must_launch(launches):
        assert torch.equal(call(image), wanted)


def test_classes_are_routed(hardware):
    torch_tvcuda.enable()
    with hardware.must_launch(1):
        result = v2.Resize(5)(tv_tensors.Video(hardware.put(noise((2, 3, 10, 20), torch.uint8))))
    assert type(result) is tv_tensors.Video and result.shape == (2, 3, 5, 10)


@pytest.mark.skipif(not library.HAS_CUDA, reason="built without nvcc")
def test_cuda_tensors_are_routed(cpu):
    torch_tvcuda.enable()
    with FakeTensorMode(), cpu.must_launch(1):
        result = PIPELINES["eval"](torch.empty(8, 3, 375, 500, dtype=torch.uint8, device="cuda"))
    assert (result.device.type, result.dtype, result.shape) == ("cuda", torch.float32, (8, 3, 224, 224))


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "run",
    [
        lambda: stock.resize(torch.ones(3, 8, 8, dtype=torch.float64), [4]),
        lambda: stock.resize(torch.ones(3, 8, 8, device="meta"), [4]),
        lambda: stock.resize(torch.ones(3, 8, 8, requires_grad=True), [4]),
        lambda: stock.resize(torch.ones(3, 8, 8).as_subclass(Subclass), [4]),
        lambda: stock.horizontal_flip(torch.ones(8, 8)),
        lambda: stock.normalize(torch.ones(3, 2, 2), torch.zeros(3, 2, 2), [1.0]),
        lambda: torch.vmap(stock.horizontal_flip)(torch.ones(2, 3, 8, 8)),
        lambda: torch.jit.script(stock.resize)(torch.ones(3, 8, 8), [4]),
        lambda: torch.jit.script(stock.normalize_image)(torch.ones(3, 8, 8), [0.0], [1.0]),
        lambda: torch.jit.trace(stock.vertical_flip, torch.ones(3, 8, 8), check_trace=False)(torch.ones(3, 5, 5)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_we_do_not_cover_is_unchanged(run, cpu):
    wanted = run()
    with torch_tvcuda.enable(), cpu.must_launch(0):
        actual = run()
    assert type(actual) is type(wanted) and actual.requires_grad == wanted.requires_grad
    torch.testing.assert_close(actual, wanted, rtol=0, atol=0)


def python(code):
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_import_creates_no_cuda_context():
    python(
        "import torch, torch_tvcuda\n"
        "torch_tvcuda.enable()\n"
        "torch_tvcuda.functional.resize(torch.ones(3, 8, 8), 4)\n"
        "assert not torch.cuda.is_initialized()\n"
        "assert not any(map(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())))"
    )


def test_threads_then_fork():
    python(
        "import os, signal, torch, torch_tvcuda\n"
        "resize = lambda: torch_tvcuda.functional.resize(images, 500).numpy().tobytes()\n"
        "images = torch.randint(256, (3, 1001, 1500), dtype=torch.uint8)\n"
        "torch.set_num_threads(2); threaded = resize()\n"
        "if os.fork() == 0: signal.alarm(30); os._exit(resize() != threaded)\n"
        "assert os.wait()[1] == 0"
    )
