"""What torch_tvcuda.functional takes beyond torchvision's arguments."""

import inspect

import numpy
import PIL.Image
import pytest
import torch
from conftest import needs_gpu
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as stock

from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS, CASES, noise
from torch_tvcuda.operations.records import OWN_OPERATIONS

IMAGES = noise((3, 20, 30), torch.uint8)


@pytest.mark.parametrize("name", sorted({*functional.__all__} - {*OWN_OPERATIONS}))
def test_parameters_are_torchvisions_then_keywords(name):
    ours, theirs = (
        list(inspect.signature(getattr(module, name)).parameters.values()) for module in (functional, stock)
    )
    assert [(p.name, p.default) for p in ours[: len(theirs)]] == [(p.name, p.default) for p in theirs]
    extra = ["seed"] * (name == "gaussian_noise") + ["layout", "stream"]
    assert [(p.name, p.kind, p.default) for p in ours[len(theirs) :]] == [
        (n, inspect.Parameter.KEYWORD_ONLY, None) for n in extra
    ]


def test_every_function_that_computes_has_a_parity_case():
    assert {case.name for case in CASES} == set(functional.__all__) - {"five_crop", *OWN_OPERATIONS}


def test_five_crop_gives_torchvisions_views():
    for ours, theirs in zip(functional.five_crop(IMAGES, 7), stock.five_crop(IMAGES, [7]), strict=True):
        assert ours.is_set_to(theirs)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float64], ids=str)
def test_a_seed_repeats_noise_and_leaves_the_generator_alone(dtype, hardware):
    images, state = hardware.put(noise((3, 20, 30), dtype)), torch.get_rng_state()
    first = functional.gaussian_noise(images, seed=2**64 - 1)
    assert torch.equal(first, functional.gaussian_noise(images, seed=2**64 - 1))
    assert not torch.equal(first, functional.gaussian_noise(images, seed=1))
    assert torch.equal(state, torch.get_rng_state())
    assert not torch.equal(functional.gaussian_noise(images), functional.gaussian_noise(images))


def test_seeded_noise_does_not_depend_on_strides():
    assert torch.equal(
        *(functional.gaussian_noise(ARRANGEMENTS[name](IMAGES), seed=3) for name in ("planar", "interleaved"))
    )


@pytest.mark.parametrize(("seed", "error"), [(1.5, TypeError), (-1, ValueError), (2**64, ValueError)])
def test_a_bad_seed_is_named(seed, error):
    with pytest.raises(error, match="seed"):
        functional.gaussian_noise(IMAGES, seed=seed)


@pytest.mark.parametrize("dtype", [numpy.float16, numpy.dtype("float16"), "float16"], ids=repr)
def test_dtypes_may_be_numpys_or_names(dtype):
    assert functional.to_dtype(IMAGES, dtype).dtype == torch.float16


@pytest.mark.parametrize("mode", ["bicubic", 3, PIL.Image.Resampling.BICUBIC], ids=repr)
def test_interpolation_in_any_form(mode):
    assert torch.equal(functional.resize(IMAGES, 9, mode), stock.resize(IMAGES, [9], stock.InterpolationMode.BICUBIC))


def test_coefficients_override_the_points():
    corners = [[0, 0], [9, 0], [9, 9], [0, 9]]
    assert torch.equal(
        functional.perspective(IMAGES, corners, corners[::-1], coefficients=[1, 0, 0, 0, 1, 0, 0, 0]), IMAGES
    )


def test_posterize_takes_the_width_of_a_wide_integer():
    images = torch.tensor([[[0xABCD]]], dtype=torch.uint16)
    assert [functional.posterize(images, bits).item() for bits in (12, 16)] == [0xABC0, 0xABCD]


def test_types_that_torchvision_refuses_are_refused():
    with pytest.raises(TypeError, match="Mask"):
        functional.invert(tv_tensors.Mask(IMAGES))


@pytest.mark.parametrize("layout", ARRANGEMENTS)
def test_erase_in_place(layout, backend):
    images, patch = backend.put(ARRANGEMENTS[layout](IMAGES.clone())), noise((3, 4, 17), torch.float32) * 255
    with backend.must_launch(1):
        assert functional.erase(images, 2, 3, 4, 17, patch, inplace=True) is images
    assert torch.equal(images.cpu(), stock.erase(IMAGES, 2, 3, 4, 17, patch))


def test_a_stream_must_be_one():
    with pytest.raises(TypeError, match="stream"):
        functional.invert(IMAGES, stream=0)


def test_a_stream_waits_for_the_current_one_and_is_waited_for(monkeypatch):
    """With stand-ins for the streams, so that the order is checked without a GPU."""
    events = []

    class Stream:
        device = torch.device("cpu")

        def wait_stream(self, other):
            events.append((self, "waits for", other))

        def __enter__(self):
            events.append((self, "starts"))

        def __exit__(self, *exception):
            events.append((self, "ends"))

    current, side = Stream(), Stream()
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: current)
    monkeypatch.setattr(
        torch.Tensor, "record_stream", lambda tensor, stream: events.append((stream, "uses the result"))
    )
    assert torch.equal(functional.invert(IMAGES, stream=side), 255 - IMAGES)
    assert events == [
        (side, "waits for", current),
        (side, "starts"),
        (side, "ends"),
        (current, "waits for", side),
        (current, "uses the result"),
    ]


@pytest.mark.parametrize("hardware", [pytest.param("cuda", marks=needs_gpu)], indirect=True)
def test_a_stream_is_ordered_on_a_gpu(hardware):
    images, side = torch.zeros(3, 2000, 2000, device="cuda"), torch.cuda.Stream()
    for value in range(1, 20):
        torch.cuda._sleep(2_000_000)
        images.fill_(value / 32)
        assert (functional.invert(images, stream=side) + value / 32).unique().tolist() == [1]


@pytest.mark.parametrize("hardware", [pytest.param("cuda", marks=needs_gpu)], indirect=True)
def test_nothing_synchronises(hardware):
    inputs = [(case, noise((2, 2, case.channels, 300, 300), case.dtypes[0]).cuda().transpose(0, 1)) for case in CASES]
    torch.cuda.set_sync_debug_mode("error")
    try:
        with hardware.must_launch():
            for case, images in inputs:
                case.run(functional, images)
    finally:
        torch.cuda.set_sync_debug_mode("default")
