"""PIL images for tests, and all that a program can see of a result."""

import os
import random
import warnings

import numpy as np
import PIL.Image
import torch

import torch_tvcuda

ROUNDS = int(os.environ.get("TVCUDA_PILLOW_ROUNDS", "1"))  # multiplies the seeds of the property tests


def picture(height, width, mode="RGB", seed=0):
    """Noise, black and white noise, or a dull ramp with flat parts."""
    levels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    ramp = (np.add.outer(np.arange(height) // 3, np.arange(width) // 2) % (seed % 190 + 9))[..., None] + levels // 200
    image = PIL.Image.fromarray([levels // 128 * 255, levels, np.add(ramp, [20, 0, 50]).astype(np.uint8)][seed % 3])
    image = image.convert(mode)
    image.info.update(dpi=(300, 300), notes=["a list"])
    return image


def side(choose):
    return choose.choice([choose.randint(1, 12), choose.randint(13, 140), choose.randint(60, 300)])


def described(value):
    if isinstance(value, (list, tuple)):
        return [described(each) for each in value]
    if isinstance(value, PIL.Image.Image):
        return type(value), value.mode, value.size, value.info, value.getpalette(), value.tobytes()
    if isinstance(value, np.ndarray):
        return np.ndarray, described(torch.from_numpy(value))[1:4]
    strides = [stride for length, stride in zip(value.shape, value.stride()) if length > 1]
    is_dense = value.untyped_storage().nbytes() == value.nbytes
    return type(value), value.dtype, value.shape, value.numpy().tobytes(), strides if is_dense else None


def seen(function, image, seed):
    torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            result = function(image)
    except Exception as error:
        return type(error)
    return described(result), result is image, torch.rand(1).item(), random.random(), np.random.rand(), len(warned)


def assert_same(function, image, seed=0, ours=None):
    """Without `ours`, it compares the function with itself under enable()."""
    before, wanted = described(image), seen(function, image, seed)
    if ours is None:
        with torch_tvcuda.enable():
            actual = seen(function, image, seed)
    else:
        actual = seen(ours, image, seed)
    is_same = actual == wanted  # or pytest would compare every byte for its report
    assert is_same, (seed, function, image, *[str(each)[:300] for each in (actual, wanted)])
    assert described(image) == before
