"""JPEG files for tests, from three encoders, and ways to damage them."""

import io
import random
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
import PIL.ImageFile
import pytest
import torch
from pictures import picture
from torchvision.io import encode_jpeg


def saved(image, **options):
    with mock.patch.object(PIL.ImageFile, "MAXBLOCK", 1 << 20):  # an optimised file of noise must fit in one
        image.save(stream := io.BytesIO(), options.pop("format", "JPEG"), **options)
    return stream.getvalue()


def photo(height=150, width=200, mode="RGB", seed=2, **options):
    return saved(picture(height, width, mode, seed), **{"quality": 90, **options})


def any_file(choose, longest=300):
    """One that our decoder is to take."""
    height, width = [choose.randint(1, choose.choice([20, longest, longest])) for _ in range(2)]
    image = picture(height, width, choose.choice(["RGB"] * 4 + ["L"]), choose.randrange(1000))
    quality, encoder = choose.choice([choose.randint(5, 100), choose.randint(85, 100)]), choose.random()
    if encoder < 0.1:
        pixels = torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
        return encode_jpeg(pixels, quality).numpy().tobytes()
    if encoder < 0.3:
        cv2 = pytest.importorskip("cv2")
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, choose.choice([0, 1, 7])]
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, choose.choice([0x111111, 0x211111, 0x221111])]
        return cv2.imencode(".jpg", np.array(image), options)[1].tobytes()
    options = {"subsampling": choose.randrange(3), "optimize": choose.random() < 0.5}
    options |= choose.choice([{}, {}, {"restart_marker_rows": 1}, {"restart_marker_blocks": choose.randint(1, 40)}])
    if encoder < 0.4:
        tables = [
            [choose.randint(20, choose.choice([60, 300])) for _ in range(64)] for _ in range(choose.randint(1, 3))
        ]
        return saved(image, qtables=tables, **options)
    return saved(image, quality=quality, **options)


def damaged(choose, data):
    data, scan = bytearray(data), data.index(b"\xff\xda")
    for _ in range(choose.choice([1, 1, 1, 2, 5])):
        at = choose.choice([choose.randint(0, scan + 14), choose.randint(scan, max(scan, len(data)))])
        count = choose.choice([1, 2, choose.randint(1, 200)])
        match choose.randrange(9):
            case 0:
                del data[choose.choice([at, len(data) - count]) :]
            case 1:
                del data[at : at + count]
            case 2:
                data[at:at] = choose.randbytes(count)
            case 3:
                data[at:at] = b"\xff" + bytes([choose.choice([0, 0xFF, 0xD9, choose.randint(0xC0, 0xFE)])])
            case 4:
                data[at : at + count] = choose.choice([b"\0", b"\xff\0", b"\xfe"]) * count
            case 5:
                data[at:] = b"\xff\xd9"
            case _ if at < len(data):
                data[at] ^= choose.choice([1 << choose.randrange(8), choose.randint(1, 255)])
    return bytes(data)


def by_pillow(data, mode="RGB"):
    return PIL.Image.open(io.BytesIO(data)).convert(mode)


def write_seeds(folder):
    Path(folder).mkdir()
    for seed in range(200):
        Path(folder, f"{seed}.jpg").write_bytes(any_file(random.Random(seed), 120 if seed % 10 == 0 else 48))
