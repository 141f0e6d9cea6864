"""standardize, against NumPy in float64."""

import itertools
from unittest import mock

import numpy as np
import pytest
import torch

from torch_tvcuda import functional
from torch_tvcuda.check.cases import noise
from torch_tvcuda.operations import standardize


@pytest.mark.parametrize("repeats", [1, 300], ids=["small groups", "kernels"])
def test_worked_examples(repeats, backend):
    def of(sample, dims, dtype=torch.float32, **options):
        values = backend.put(torch.tensor([sample], dtype=dtype))[..., None].repeat_interleave(repeats, -1)
        with backend.launches() as called:
            result = functional.standardize(values, (*dims, -1), **options)
        assert bool(called) == (repeats > 1)
        return result[0, ..., 0].tolist()

    square = [[1, 3], [5, 11]]
    assert of(square, [1], std=1) == [[-2, -4], [2, 4]]
    assert of(square, [2], std=1) == [[-1, 1], [-3, 3]]
    assert of(square, [1, 2], std=1) == [[-4, -2], [0, 6]]
    assert of([1, 3], [1], scale=2, shift=10) == [8, 12]
    assert of([5, 5], [1], scale=2, shift=10) == [10, 10]
    assert of([7], [1], mean=5, std=0, scale=2, shift=10) == [12]
    assert of([3, -3], [1], mean=0, scale=2) == [2, -2] and of([1, 7], [1], mean=0, scale=5) == pytest.approx([1, 7])
    assert of([29, 0, 255], [1], torch.uint8, mean=10, std=10, shift=1) == [2, 0, 25]
    assert of([0, 200], [1], torch.uint8, mean=1, std=0.5) == [0, 255]
    assert of([-29, -128, 127], [1], torch.int8, mean=0, std=10, scale=11) == [-31, -128, 127]


def assert_standardized(result, values, dims, mean=None):
    values = values.double().numpy()
    centred = values - (values.mean(dims, keepdims=True) if mean is None else mean)
    wanted = centred * 40 / np.sqrt((centred**2).mean(dims, keepdims=True)) + 50
    if result.is_floating_point():
        np.testing.assert_allclose(result.cpu().double(), wanted, rtol=torch.finfo(result.dtype).eps, atol=3e-5)
    else:  # float32 may fall either side of a whole number
        limits, result = torch.iinfo(result.dtype), result.cpu().numpy()
        low, high = (np.trunc(wanted + slack).clip(limits.min, limits.max) for slack in (-1e-4, 1e-4))
        assert ((low <= result) & (result <= high)).all()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (0, 4, 2, 3, 1)], ids=["contiguous", "permuted"])
def test_every_set_of_dimensions(order, dtype, backend):
    values = noise((2, 3, 4, 17, 19), torch.uint8 if dtype == torch.int8 else dtype).view(dtype).permute(order)
    sets = [dims for count in range(1, 6) for dims in itertools.combinations(range(5), count)]
    with backend.must_launch():
        for dims in sets[4:] if backend.name == "cpu" else sets[4::3]:
            if values.shape[dims[0]] > 4 or len(dims) > 1:  # a few equal values would have no deviation
                result = functional.standardize(backend.put(values), dims, scale=40, shift=50)
                assert result.dtype == dtype and (result.is_contiguous() or not values.is_contiguous())
                assert_standardized(result, values, dims)


def test_supplied_values_broadcast_over_what_is_kept(backend):
    values, mean = torch.rand(2, 3, 20, 20), torch.rand(2, 3)
    for given in (mean, mean[0], mean[:, :, None, None], mean[0].tolist()):
        result = functional.standardize(backend.put(values), (2, 3), given, scale=40, shift=50)
        assert_standardized(result, values, (2, 3), np.reshape(np.float64(given), (-1, 3, 1, 1)))


@pytest.mark.parametrize("readable", [True, False], ids=["host", "device"])
def test_each_samples_region_goes_to_its_origin(readable, backend):
    values, roi = torch.rand(2, 3, 30, 40), torch.tensor([[0, 5, -3, 3, 20, 33], [1, 20, 7, 9, 90, 8]])
    with mock.patch.object(standardize, "is_readable", lambda _: readable):
        result = functional.standardize(backend.put(values), (2, 3), scale=40, shift=50, roi=roi).cpu()
    for sample, region in zip(result, (values[0, :, 5:25, :30], values[1, 1:, 20:, 7:15])):
        inside = tuple(map(slice, region.shape))
        assert_standardized(sample[inside], region, (1, 2))
        sample[inside] = 0
    assert not result.any()


def test_a_long_signal_and_an_empty_batch():
    signal = torch.rand(1, 2**20 + 5)
    assert_standardized(functional.standardize(signal, 1, scale=40, shift=50), signal, (1,))
    assert functional.standardize(torch.empty(0, 300), 1).shape == (0, 300)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": ()}, "dims must be different dimensions"),
        ({"dims": (1, -2)}, "dims must be different dimensions"),
        ({"dims": 3}, "of a tensor of 3"),
        ({"dims": 2, "std": [1, 2]}, r"std must broadcast to \(2, 3\)"),
        ({"dims": 2, "roi": [0, 0, 1]}, "roi must hold 2 starts"),
        ({"dims": 0, "roi": [0, 0, 1, 1]}, "dims must leave out the samples"),
        ({"dims": 2, "roi": [0, 4, 1, 1]}, "holds no value"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        functional.standardize(torch.zeros(2, 3, 4), **options)
