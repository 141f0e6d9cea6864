"""Region statistics, against NumPy in float64."""

import emulator
import numpy as np
import pytest
import torch

from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.engine import families

NAMES = ("sum", "min", "max", "mean", "stddev")


def row(values, dtype):
    return torch.tensor([[[values]]], dtype=dtype)


def test_worked_examples(backend):
    image = backend.put(torch.tensor([[[[0, 2]], [[4, 8]], [[10, 12]]]], dtype=torch.uint8))
    wanted = [[2, 12, 22, 36], [0, 4, 10, 0], [2, 8, 12, 12], [1, 6, 11, 6], [1, 2, 1, 4.3205]]
    dtypes = torch.int64, torch.uint8, torch.uint8, torch.float32, torch.float32
    with backend.must_launch(1):
        together = functional.image_statistics(image)
    for name, values, dtype in zip(NAMES, wanted, dtypes):
        result = getattr(functional, f"image_{name}")(image)
        assert torch.equal(result, getattr(together, name))
        torch.testing.assert_close(result.cpu(), torch.tensor([values], dtype=dtype))

    def of(name, values, dtype, **options):
        return getattr(functional, f"image_{name}")(backend.put(row(values, dtype)), **options).tolist()

    assert of("stddev", [0, 2], torch.uint8, mean=[0, 1]) == [[pytest.approx(2**0.5), 1]]
    assert of("stddev", [0, 1], torch.float32) == of("mean", [0, 1], torch.float16) == [[0.5, 0.5]]
    assert of("max", [-3, -1], torch.float32) == [[-1, -1]] and of("min", [300, 400], torch.float32) == [[300, 300]]
    assert [of(name, [-128, 127], torch.int8)[0][0] for name in NAMES] == [-1, -128, 127, -0.5, 127.5]


def test_worked_regions(backend):
    image = backend.put(torch.arange(80.0).view(1, 1, 8, 10))

    def box(*roi, **options):
        low, high = (
            function(image, roi, **options)[0, 0].item() for function in (functional.image_min, functional.image_max)
        )
        return low % 10, low // 10, high % 10, high // 10

    assert box(3, 2, 6, 4, roi_format="ltrb") == box(3, 2, 4, 3) == (3, 2, 6, 4)
    assert box(8, 0, 5, 1) == (8, 0, 9, 0) and functional.image_mean(image, (8, 0, 5, 1))[0, 0] == 8.5
    assert box(-2, 0, 5, 1) == (0, 0, 2, 0)
    assert box(-(2**40), 1, 2**40 + 2, 2**50) == (0, 1, 1, 7)
    roi = backend.put(torch.tensor([[3, 2, 6, 4]], dtype=torch.int32))
    functional.image_sum(image, roi, "ltrb")
    assert roi.tolist() == [[3, 2, 6, 4]]


def assert_equals_numpy(results, index, region):
    values = region.double().numpy()
    groups = [*values, values]
    for result, function in zip(results, (np.sum, np.min, np.max, np.mean, np.std)):
        exact = not result.is_floating_point() or function in (np.min, np.max)
        wanted = [function(group) for group in groups]
        np.testing.assert_allclose(result[index].double().cpu(), wanted, rtol=0 if exact else 1.2e-7, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("layout", ARRANGEMENTS)
def test_it_equals_numpy(layout, dtype, backend):
    for channels, height, width in [(3, 37, 150), (1, 1, 1), (4, 70, 5), (7, 9, 66)]:
        images = ARRANGEMENTS[layout](
            noise((2, channels, height, width), torch.uint8 if dtype == torch.int8 else dtype)
        )
        images = images.view(dtype)
        roi = [[0, height // 2, width, height], [width // 3, 0, width // 2 + 1, height // 2 + 1]]
        with backend.must_launch(2):
            whole, parts = (functional.image_statistics(backend.put(images), each) for each in (None, roi))
        alone = [getattr(functional, f"image_{name}")(backend.put(images), roi) for name in NAMES]
        for index, (x, y, w, h) in enumerate(roi):
            assert_equals_numpy(whole, index, images[index])
            assert_equals_numpy(parts, index, images[index, :, y : y + h, x : x + w])
            assert_equals_numpy(alone, index, images[index, :, y : y + h, x : x + w])


@pytest.mark.parametrize("shape", [(3, 4400, 4000), (1, 900_000, 1), (2, 30, 900_000)], ids=str)
def test_integer_sums_are_exact_past_32_bits(shape, hardware):
    images = hardware.put(torch.full(shape, 255, dtype=torch.uint8))
    results = functional.image_statistics(images)
    assert results.sum.tolist() == [255 * shape[1] * shape[2]] * shape[0] + [255 * images.numel()]
    assert not results.stddev.any()


def test_a_large_mean_costs_no_precision(backend):
    images = 1e7 + torch.randint(3, (1, 1, 300, 200)).float()
    assert_equals_numpy(functional.image_statistics(backend.put(images)), 0, images[0])
    assert not functional.image_stddev(backend.put(torch.full((3, 50, 70), 0.1))).any()


def test_floats_do_not_depend_on_the_threads():
    images, threads, results = torch.randn(3, 900, 700), torch.get_num_threads(), []
    for count in (1, 2, threads):
        torch.set_num_threads(count)
        results.append(torch.stack(functional.image_statistics(images)))
    assert torch.equal(results[0], results[1])
    assert_equals_numpy(functional.image_statistics(images[None]), 0, images)


def test_nan_and_infinity_are_as_in_torch(backend):
    inf, nan = float("inf"), float("nan")
    image = torch.tensor([[[inf, 1, 2]], [[1, 2, nan]], [[1, 2, 3]]])
    wanted = [[inf, nan, 6], [1, nan, 1], [inf, nan, 3], [inf, nan, 2], [nan, nan, (2 / 3) ** 0.5]]
    results = torch.stack(functional.image_statistics(backend.put(image))).cpu()
    torch.testing.assert_close(results, torch.tensor([[*each, nan] for each in wanted]), equal_nan=True)


@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_the_region_is_read_once(layout, emulated):
    images = ARRANGEMENTS[layout](noise((2, 3, 600, 900), torch.uint8))
    emulator.take_counts()
    functional.image_statistics(images, (101, 50, 500, 375))
    counts = emulator.take_counts()
    assert 1 <= counts.bytes_moved / (2 * 3 * 500 * 375) <= 1.3


def test_an_empty_region(backend):
    images = backend.put(torch.ones(2, 1, 5, 5, dtype=torch.int8))
    with pytest.raises(ValueError, match=r"roi 1, xywh \(5, 0, 2, 2\), holds no pixel of the 5 x 5 image"):
        functional.image_sum(images, [[0, 0, 1, 1], [5, 0, 2, 2]])
    # The host cannot check a region on the device.
    results = families.measure(images, backend.put(torch.tensor([5, 0, 2, 2], dtype=torch.int32)), False, None, 31)
    assert str([each[0, 0].item() for each in results]) == "[0, 127, -128, nan, nan]"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"roi": (0, 0, 1)}, ValueError, "roi must have 4 values"),
        ({"roi": [(0, 0, 1, 1)] * 3}, ValueError, r"for each of \(2,\)"),
        ({"roi": (0, 0, 1.5, 1)}, TypeError, "roi must hold integers"),
        ({"roi": (0, 0, 1, 1), "roi_format": "xyxy"}, ValueError, "roi_format must be one of xywh, ltrb"),
        ({"mean": (0, 0, 0)}, ValueError, "mean must have 1 or 4 values"),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        functional.image_stddev(torch.zeros(2, 3, 4, 4), **options)
