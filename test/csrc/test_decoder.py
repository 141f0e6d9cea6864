"""The JPEG decoder gives libjpeg-turbo's pixels, or leaves the file to Pillow."""

import io
import os
import random
import warnings
from unittest import mock

import numpy as np
import PIL.Image
import PIL.ImageFile
import pytest
import torch
from jpeg_files import any_file, by_pillow, damaged, photo, saved
from pictures import described, picture

import torch_tvcuda
from torch_tvcuda.sources import files, jpeg
from torch_tvcuda.sources.jpeg import JpegFile, decoded, file_in

FILES = int(os.environ.get("TVCUDA_FILES", "1000"))


@pytest.fixture
def pillows_share(cpu):
    """Counts the files that go to Pillow after all."""
    assert jpeg.decodes_as_pillow()
    with mock.patch.object(JpegFile, "decoded_by_pillow", autospec=True, side_effect=JpegFile.decoded_by_pillow) as spy:
        yield spy


def any_box(choose, height, width):
    top, left = [choose.choice([0, choose.randrange(side)]) for side in (height, width)]
    return top, left, *[choose.choice([rest, choose.randint(1, rest)]) for rest in (height - top, width - left)]


def assert_crops(choose, file, wanted, count):
    levels = np.atleast_3d(np.array(wanted)).transpose(2, 0, 1)
    boxes = [any_box(choose, file.height, file.width) for _ in range(count)]
    for (top, left, height, width), pixels in zip(boxes, decoded([file] * count, boxes)):
        crop = np.s_[:, top : top + height, left : left + width]
        assert np.array_equal(pixels[crop].numpy(), levels[crop]), crop


def test_crops_equal_pillows(pillows_share):
    for seed in range(FILES):
        choose = random.Random(seed)
        file = file_in(data := any_file(choose))
        file = file.read_as(choose.choice([3, file.channels]))
        wanted = by_pillow(data, file.mode)
        assert_crops(choose, file, wanted, 10)
        assert file.whole_image().tobytes() == wanted.tobytes(), seed
    assert pillows_share.call_count == 0


@pytest.mark.parametrize("sampling", range(3))
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (3, 5), (1, 9000), (9000, 1), (20, 65500), (1500, 2100)])
def test_extreme_sizes(size, sampling, pillows_share):
    file = file_in(data := photo(*size, subsampling=sampling))
    assert_crops(random.Random(0), file, by_pillow(data), 4)
    assert file.whole_image().tobytes() == by_pillow(data).tobytes() and pillows_share.call_count == 0


@pytest.mark.parametrize(
    "data",
    [
        photo(progressive=True),
        photo(mode="CMYK"),
        photo(keep_rgb=True),
        photo()[:-2],
        photo()[:1500],
        saved(picture(70, 70), format="PNG"),
        b"\xff\xd8",
        b"",
    ],
    ids=["progressive", "CMYK", "RGB", "without an end", "cut", "PNG", "only a start", "empty"],
)
def test_other_files_are_left_to_pillow(data):
    assert file_in(data) is None


def test_a_small_file_cannot_ask_for_much_memory():
    data = bytearray(photo(16, 16))
    data[(at := data.index(b"\xff\xc0") + 5) : at + 4] = (9000).to_bytes(2, "big") * 2
    assert PIL.Image.open(io.BytesIO(data)).size == (9000, 9000) and file_in(bytes(data)) is None


def test_a_box_outside_the_image_is_refused():
    data, pixels = photo(), torch.zeros(3, 150, 200, dtype=torch.uint8)
    for box in [(-1, 0, 9, 9), (0, -1, 9, 9), (0, 0, 0, 9), (142, 0, 9, 9), (0, 192, 9, 9)]:
        jpeg.decode_regions(region := jpeg._Region(data, len(data), pixels.data_ptr(), 3, *box), 1)
        assert not region.is_decoded and not pixels.any()


def opened(open_image, data):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return open_image(data)
    except Exception as error:
        return type(error)


def test_damaged_files_give_pillows_pixels_or_its_error(monkeypatch, pillows_share):
    monkeypatch.setattr(files, "_LEAST_PIXELS", 0)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 500_000)
    errors = ours = 0
    for seed in range(4 * FILES):
        choose = random.Random(seed)
        clean = any_file(choose, 150) if seed % 8 == 0 else clean  # noqa: F821
        data = damaged(choose, clean)
        monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", choose.random() < 0.2)
        wanted = opened(by_pillow, data)
        with torch_tvcuda.enable():
            routed = opened(by_pillow, data)
        for actual in (routed, opened(torch_tvcuda.open_image, data)):
            if isinstance(wanted, type):
                assert actual is wanted, seed
                continue
            if (file := files.waiting_file(actual)) is not None:
                assert_crops(choose, file, wanted, 2)
            before = pillows_share.call_count
            is_same = described(actual) == described(wanted)
            assert is_same, seed
            ours += file is not None and pillows_share.call_count == before
        errors += isinstance(wanted, type)
    assert min(errors, ours, pillows_share.call_count) > FILES // 4  # so each of the three ways has been taken
