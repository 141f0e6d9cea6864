"""remap, against a float64 sampler in NumPy and against grid_sample."""

import numpy as np
import pytest
import torch
from torchvision.tv_tensors import Mask

from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.operations.geometry import BORDERS

MARGIN = 60


def along_row(backend, values, xs, dtype=torch.float32, **options):
    xs = torch.tensor(xs, dtype=torch.float32)
    ys = torch.zeros_like(xs)
    with backend.must_launch(1):
        row = backend.put(torch.tensor([[values]], dtype=dtype))
        return functional.remap(row, torch.stack([xs, ys], 1)[None], **options).flatten().tolist()


def test_worked_examples(backend):
    row = [10, 20, 40, 80]
    assert along_row(backend, row, [0.5, 2.5, -0.5, -0.49999997], interpolation="nearest", value=7) == [20, 80, 7, 10]
    assert along_row(backend, row, [1.25, -0.5]) == [25, 5]
    assert along_row(backend, row, [1.5], interpolation="bicubic") == [28.125]
    assert along_row(backend, [0, 255, 255, 0], [1.5], interpolation="bicubic") == [286.875]
    assert along_row(backend, [0, 255, 255, 0], [1.5], torch.uint8, interpolation="bicubic") == [255]
    assert along_row(backend, [-128, -1, 127, 127], [0, 0.75, 1, 2.5], torch.int8) == [-128, -33, -1, 127]


def test_worked_coordinates(backend):
    """Each value is its own index plus one, so a result names the position."""
    ramp = [1, 2, 3, 4]
    assert along_row(backend, ramp, [1.25]) == [2.25]
    assert along_row(backend, ramp, [-1, 0.5], coordinates="normalized", align_corners=True) == [1, 3.25]
    assert along_row(backend, ramp, [-1, 0.5], coordinates="normalized") == [0.5, 3.5]
    assert along_row(backend, ramp, [0, 1 / 3, 0, 0], coordinates="relative") == [1, 3, 3, 4]
    assert along_row(backend, ramp, [0, 0], coordinates="relative") == [1.5, 3.5]
    assert along_row(backend, ramp, [0, 0], coordinates="relative", align_corners=True) == [1, 3]


def taps(positions, interpolation):
    if interpolation == "nearest":
        return [(np.sign(positions) * np.floor(np.abs(positions) + 0.5), 1)]
    first = np.floor(positions)
    t = positions - first
    if interpolation == "bilinear":
        return [(first, 1 - t), (first + 1, t)]
    weights = -(t**3) + 2 * t**2 - t, 3 * t**3 - 5 * t**2 + 2, -3 * t**3 + 4 * t**2 + t, t**3 - t**2
    return [(first + k, weight / 2) for k, weight in enumerate(weights, -1)]


def sampled(image, positions, interpolation, border, values):
    options = [{"constant_values": value} if border == "constant" else {} for value in values]
    padded = np.stack([np.pad(plane, MARGIN, border, **each) for plane, each in zip(image.double().numpy(), options)])
    x, y = positions.double().numpy().transpose(2, 0, 1)
    return sum(
        padded[:, row.astype(int) + MARGIN, column.astype(int) + MARGIN] * down * across
        for row, down in taps(y, interpolation)
        for column, across in taps(x, interpolation)
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_it_equals_a_float64_sampler(interpolation, border, dtype, backend):
    for index, layout in enumerate(ARRANGEMENTS.values()):
        channels = (3, 3, 1, 4)[index % 4]
        images = layout(noise((2, channels, 9, 21), torch.uint8 if dtype == torch.int8 else dtype)).view(dtype)
        maps = torch.rand(2, 6, 50, 2) * torch.tensor([17, 5]) + 1  # inside
        maps[:, 2:4] = maps[:, 2:4] * 5 - 40
        maps[:, 4:] = (maps[:, 4:] * 4 - 9).round() / 2  # ties
        values = [0] * channels if index % 2 else [1, 0, 1, 0][:channels]
        with backend.must_launch(1):
            result = functional.remap(backend.put(images), backend.put(maps), interpolation, border, values).cpu()
        wanted = np.stack([sampled(*pair, interpolation, border, values) for pair in zip(images, maps)])
        if not dtype.is_floating_point:
            wanted = wanted.clip(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        allowed = 0 if interpolation == "nearest" else {torch.float16: 5e-4, torch.float32: 3e-6}.get(dtype, 0.5005)
        assert result.dtype == dtype and np.abs(result.double().numpy() - wanted).max() <= allowed


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(("border", "mode"), [("constant", "zeros"), ("edge", "border"), ("reflect", "reflection")])
def test_it_equals_grid_sample(border, mode, aligned, backend):
    images, grid = torch.rand(2, 3, 11, 17), torch.rand(2, 8, 9, 2) * 3 - 1.5
    border = "symmetric" if border == "reflect" and not aligned else border
    result = functional.remap(backend.put(images), grid, border=border, coordinates="normalized", align_corners=aligned)
    wanted = torch.nn.functional.grid_sample(images, grid, "bilinear", mode, aligned)
    torch.testing.assert_close(result.cpu(), wanted, rtol=0, atol=5e-6)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_no_coordinate_reads_outside(interpolation, border, backend):
    odd = torch.tensor([float("nan"), float("inf"), -float("inf"), 3e38, -3e9, 2.0**31, 2.0**24, 1])
    around = torch.full((3, 30, 30), 200, dtype=torch.uint8)
    around[:, 10:13, 10:14] = 5
    result = functional.remap(
        backend.put(around)[:, 10:13, 10:14], torch.cartesian_prod(odd, odd)[None], interpolation, border, 9
    )
    assert result.flatten().tolist() == ([9 if border == "constant" else 5] * 63 + [5]) * 3


def test_a_nan_value_stays_outside(backend):
    row = along_row(backend, [1, 2, 3, 4], [1.5, 7], value=float("nan"), interpolation="nearest")
    assert row[0] == 3 and row[1] != row[1]


def test_masks_keep_their_labels(backend):
    mask = Mask(backend.put(torch.tensor([[2**60 + 1, 5]])))
    result = functional.remap(mask, torch.tensor([[[0.6, 0], [0.4, 0], [9, 0]]]), value=-1)
    assert type(result) is Mask and result.tolist() == [[5, 2**60 + 1, -1]]


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 3), (3, 4, 4, 2), (0, 4, 2), (1, 1, 4, 4, 2)], ids=str)
def test_a_map_of_the_wrong_shape_is_named(shape):
    with pytest.raises(ValueError, match=r"map must have shape \(H, W, 2\) or \(2, H, W, 2\)"):
        functional.remap(torch.zeros(2, 3, 5, 5), torch.zeros(shape))


def test_other_errors():
    images, maps = torch.zeros(3, 5, 5), torch.zeros(4, 4, 2)
    with pytest.raises(TypeError, match="map must be float32"):
        functional.remap(images, maps.double())
    with pytest.raises(TypeError, match=r"got torch\.float64"):
        functional.remap(images.double(), maps)
    with pytest.raises(ValueError, match="coordinates must be one of"):
        functional.remap(images, maps, coordinates="polar")
    with pytest.raises(NotImplementedError, match="gradient"):
        functional.remap(images, maps.requires_grad_())
