"""threshold, against OpenCV."""

from unittest import mock

import cv2
import numpy as np
import pytest
import torch

from torch_tvcuda import functional
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.operations import own_arguments


def test_worked_examples(backend):
    def of(pixel, low, high, dtype=torch.uint8):
        with backend.must_launch(1):
            return (
                functional.threshold(backend.put(torch.tensor(pixel, dtype=dtype).view(-1, 1, 1)), low, high)
                .flatten()
                .tolist()
            )

    assert of((10, 15, 20), 10, 20) == [255] * 3 and of((10, 15, 21), 10, 20) == [0] * 3
    assert of([-5], -5, 0, torch.int8) == [127] and of([-6], -5, 0, torch.int8) == [-128]
    assert of([0.5], 0, 1, torch.float16) == [1] and of([float("nan")], -9, 9, torch.float32) == [0]
    assert of([15], 20, 10) == of([255], 256, 300) == of([0], -9, -1) == of([10], 10.5, 20) == [0]
    assert of((0, 128, 255), -5, 300) == [255] * 3


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("layout", ARRANGEMENTS)
def test_it_equals_in_range(layout, dtype, backend):
    white, black = {torch.uint8: (255, 0), torch.int8: (127, -128)}.get(dtype, (1, 0))
    for channels in (1, 3, 4):
        images = ARRANGEMENTS[layout](noise((2, channels, 19, 70), torch.uint8 if dtype == torch.int8 else dtype)).view(
            dtype
        )
        lows, highs = images[..., 0, :9].amin(-1).float(), images[..., 1, :9].amax(-1).float()
        for low, high in ((lows, highs), (lows[0].tolist(), highs), (lows[0], highs[1].tolist())):
            with backend.must_launch(1):
                result = functional.threshold(backend.put(images), low, high).cpu()
            bounds = [np.broadcast_to(np.float64(each), (2, channels)) for each in (low, high)]
            for image, ours, *own in zip(images, result, *bounds):
                mask = cv2.inRange(image.float().permute(1, 2, 0).contiguous().numpy(), *map(tuple, own))
                assert mask.any() and torch.equal(
                    ours, torch.from_numpy(np.where(mask, white, black)).to(dtype).expand_as(ours)
                )


def test_a_region_goes_to_the_origin_and_the_rest_fails(backend):
    images = backend.put(torch.arange(12, dtype=torch.int8).view(1, 3, 4).repeat(3, 1, 1, 1))
    with mock.patch.object(own_arguments, "is_readable", lambda _: False):
        result = functional.threshold(images, 0, 9, [[1, 1, 9, 9], [-1, 0, 0, 0], [4, 0, 5, 2]], "ltrb") == 127
    assert result[0, 0].int().tolist() == [[1, 1, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert result[1].nonzero().tolist() == [[0, 0, 0]] and not result[2].any()


def test_errors():
    images = torch.zeros(2, 3, 4, 4)
    with pytest.raises(ValueError, match="min must have 1 or 3 values"):
        functional.threshold(images, (0, 0), 1)
    with pytest.raises(ValueError, match=r"max must have 1 or 3 values, for all images or for each of \(2,\)"):
        functional.threshold(images, 0, torch.ones(3, 3))
    with pytest.raises(ValueError, match="holds no pixel"):
        functional.threshold(images, 0, 1, (0, 0, 0, 4))
