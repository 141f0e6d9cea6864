"""Other libraries' ways from JPEG files to normalised 224x224 tensors, each on one thread."""

import importlib.util
import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from torch_tvcuda.check.pipelines import MEAN, PIPELINES, STD

Loader = Callable[[list[str]], Any]  # of a list of paths
_SCALE, _SHIFT = [1 / (255 * std) for std in STD], [-mean / std for mean, std in zip(MEAN, STD)]


def _random_box(height: int, width: int) -> tuple[slice, slice]:
    """RandomResizedCrop's distribution, without the cost of torch's generator."""
    while True:
        area, ratio = height * width * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if rows <= height and columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return slice(top, top + rows), slice(left, left + columns)


def _then_opencv(decode: Callable[[bytes], Any], pipeline: str) -> Loader:
    """It is not antialiased, so it does less than the others."""
    import cv2

    cv2.setNumThreads(1)
    tables = [np.arange(256, dtype=np.float32) * scale + shift for scale, shift in zip(_SCALE, _SHIFT)]

    def load(path: str) -> torch.Tensor:
        image = decode(Path(path).read_bytes())
        height, width = image.shape[:2]
        if pipeline == "train":
            image = cv2.resize(image[_random_box(height, width)], (224, 224))
            image = cv2.flip(image, 1) if random.random() < 0.5 else image
        else:
            side = min(height, width) * 224 // 256
            image = cv2.resize(image[(height - side) // 2 :, (width - side) // 2 :][:side, :side], (224, 224))
        result = np.empty((3, 224, 224), np.float32)
        for plane, table, out in zip(cv2.split(image), tables, result):
            cv2.LUT(plane, table, out)
        return torch.from_numpy(result)

    return lambda paths: [load(path).shape for path in paths]


def _opencv(pipeline: str, paths: list[str]) -> Loader:
    import cv2

    return _then_opencv(lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB), pipeline)


def _simplejpeg(pipeline: str, paths: list[str]) -> Loader:
    import simplejpeg

    return _then_opencv(simplejpeg.decode_jpeg, pipeline)


def _kornia(pipeline: str, paths: list[str]) -> Loader:
    import kornia_rs

    return _then_opencv(kornia_rs.io.ImageDecoder().decode, pipeline)


def _torchcodec(pipeline: str, paths: list[str]) -> Loader:
    from torchcodec.decoders import decode_jpeg

    transform: v2.Compose = PIPELINES[pipeline]
    return lambda paths: [transform(decode_jpeg(path)).shape for path in paths]


def dali_pipeline(pipeline: str, paths: list[str], decoder: str, **options: Any) -> Any:
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(**options)
    def graph() -> Any:
        files, _ = fn.readers.file(files=paths)
        if pipeline == "train":
            images = fn.resize(fn.decoders.image_random_crop(files, device=decoder), size=(224, 224))
        else:
            images = fn.resize(fn.decoders.image(files, device=decoder), resize_shorter=256)
        mean, std = [[255 * each for each in values] for values in (MEAN, STD)]
        mirror = fn.random.coin_flip() if pipeline == "train" else 0
        return fn.crop_mirror_normalize(images, crop=(224, 224), mean=mean, std=std, mirror=mirror)

    return graph()


def _dali(pipeline: str, paths: list[str]) -> Loader:
    options = {"num_threads": 1, "device_id": None, "exec_async": False, "exec_pipelined": False}
    built = dali_pipeline(pipeline, paths, "cpu", batch_size=len(paths), **options)
    return lambda paths: built.run()


_MAKERS = {
    "OpenCV": ("cv2", _opencv),
    "simplejpeg": ("simplejpeg", _simplejpeg),
    "kornia-rs": ("kornia_rs", _kornia),
    "torchcodec": ("torchcodec", _torchcodec),
    "DALI": ("nvidia.dali", _dali),
}


def installed_peers(pipeline: str, paths: list[str]) -> dict[str, Loader]:
    return {name: make(pipeline, paths) for name, (module, make) in _MAKERS.items() if is_installed(module)}


def is_installed(module: str) -> bool:
    return all(importlib.util.find_spec(name) for name in (module.partition(".")[0], module))
