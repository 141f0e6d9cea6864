import contextlib
from unittest import mock

import emulator
import machine_code
import pytest
import torch

import torch_tvcuda
from torch_tvcuda.engine import families
from torch_tvcuda.operations.pillow.records import PILLOW_OPERATIONS, Probe


class Backend:
    def __init__(self, name, interpreted=None):
        self.name = name
        self.interpreted = interpreted  # the launches that have run as machine code
        self.device = torch.device("cuda" if name == "cuda" else "cpu")
        self.is_gpu = name != "cpu"

    def put(self, tensor):
        """Moves a tensor with its type, strides and offset."""
        if self.device.type == "cpu":
            return tensor
        storage = tensor.untyped_storage().to(device=self.device)
        moved = torch.empty(0, dtype=tensor.dtype, device=self.device)
        return moved.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride()).as_subclass(type(tensor))

    @contextlib.contextmanager
    def launches(self):
        """Yields the list of the family operators that then run."""
        called = []

        def spy(name, operator):
            def call(*arguments):
                called.append(name)
                return operator(*arguments)

            call._handle = operator._handle
            return call

        def call_boxed(handle, *arguments, stock=families.call_boxed):
            called.append(handle.schema().name.split("::")[1])
            return stock(handle, *arguments)

        spies = {name: spy(name, getattr(families, name)) for name in emulator.FAMILIES}
        with mock.patch.multiple(families, call_boxed=call_boxed, **spies):
            yield called

    @contextlib.contextmanager
    def must_launch(self, count=None):
        """Without this, a silent fallback would compare torchvision with itself."""
        with self.launches() as called:
            yield
        assert called if count is None else len(called) == count, f"launched {called}"


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def _backend(name):
    for probe in Probe.ALL:  # on the CPU, or a wrong CUDA kernel would only send its work to Pillow
        _ = probe.agrees
    if name == "machine":
        if not machine_code.built_cubins():
            pytest.skip("built without sm_90 code")
        with machine_code.interpreted() as launches:
            # It is the emulator to the tests, which give that less work than hardware.
            yield Backend("emulated", launches)
        return
    with emulator.emulated() if name == "emulated" else contextlib.nullcontext():
        yield Backend(name)


@pytest.fixture(params=["cpu", "emulated", "machine", pytest.param("cuda", marks=needs_gpu)])
def backend(request):
    yield from _backend(request.param)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def hardware(request):
    yield from _backend(request.param)


@pytest.fixture
def cpu():
    yield from _backend("cpu")


@pytest.fixture
def emulated():
    yield from _backend("emulated")


@pytest.fixture
def machine():
    yield from _backend("machine")


@pytest.fixture
def copies_routed(monkeypatch):
    """Routes the lone CPU copies that enable() leaves to torch, as it does on a GPU and in a pipeline."""
    monkeypatch.setattr("torch_tvcuda.routing.kernels.leaving_copies", lambda name, stock, kernel: kernel)


@pytest.fixture
def always_planned(monkeypatch):
    """Takes the calls on PIL images that Pillow would do as fast."""
    for name, operation in PILLOW_OPERATIONS.items():
        monkeypatch.setitem(PILLOW_OPERATIONS, name, operation._replace(least_pixels=0))


@pytest.fixture(autouse=True)
def _clean_state():
    torch.manual_seed(0)
    yield
    torch_tvcuda.disable()


def pytest_addoption(parser):
    choices = ["cpu", "emulated", "machine", "cuda"]
    parser.addoption("--backend", choices=choices, help="run only the tests of this backend")


def _backend_of(item):
    params = getattr(getattr(item, "callspec", None), "params", {})
    if needs_gpu.mark in item.iter_markers():
        return "cuda"
    return params.get("backend") or params.get("hardware") or ("cpu" if "cpu" in item.fixturenames else None)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.name.startswith("test_functionals_follow_v1s_arithmetic[machine-adjust_hue"):
            item.add_marker(
                pytest.mark.skip(reason="nvcc's code divides as torch does on CUDA, the reference as on a CPU")
            )
    if wanted := config.getoption("--backend"):
        items[:] = [item for item in items if _backend_of(item) == wanted]
    else:  # test_machine_code.py has the few cases that every run puts through machine code
        items[:] = [item for item in items if _backend_of(item) != "machine"]
