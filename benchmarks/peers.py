"""Other libraries doing the same work, each on its own kind of input. Those not installed are left out."""

import functools
import importlib.util
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision.transforms import v2
from workloads import WORKLOADS

from torch_tvcuda.check.pipelines import MEAN, PIPELINES, STD

Function = Callable[[Any], Any]


class Peer(NamedTuple):
    name: str
    work: dict[str, Function]
    take: Function  # from a tensor, outside the timing
    give: Callable[[Any], torch.Tensor]
    on_floats: tuple[str, ...] = ()  # the work for uint8 that takes float32 too
    floats_only: bool = False


def _to_array(image: torch.Tensor) -> np.ndarray:
    return image.permute(1, 2, 0).contiguous().numpy()


def _from_array(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array)).permute(2, 0, 1)


@functools.cache
def _normalized_levels() -> np.ndarray:
    return ((np.arange(256)[:, None, None] / 255 - MEAN) / STD).astype(np.float32)


def _centre_box(width: int, height: int) -> tuple[float, float, float, float]:
    """The part of the source that eval keeps."""
    new_width, new_height = (256 * side // min(width, height) for side in (width, height))
    left, top = round((new_width - 224) / 2), round((new_height - 224) / 2)
    x, y = width / new_width, height / new_height
    return left * x, top * y, (left + 224) * x, (top + 224) * y


def _opencv() -> Peer:
    import cv2

    levels = np.arange(256, dtype=np.float32) * np.float32(1 / 255)
    affine = np.c_[np.diag(1 / np.array(STD)), -np.array(MEAN) / STD]
    grey = np.array([0.2989, 0.587, 0.114])
    saturation = 1.4 * np.eye(3) - 0.4 * grey
    taps = {size: cv2.getGaussianKernel(size, 0.15 * size + 0.35) for size in (9, 23)}
    quality = [cv2.IMWRITE_JPEG_QUALITY, 75]

    def take(image: torch.Tensor) -> np.ndarray:
        cv2.setNumThreads(torch.get_num_threads())
        return _to_array(image)

    def rotate(image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        return cv2.warpAffine(
            image, cv2.getRotationMatrix2D((width / 2 - 0.5, height / 2 - 0.5), 17, 1), (width, height)
        )

    work: dict[str, Function] = {
        "resize nearest": lambda image: cv2.resize(image, (224, 224), interpolation=cv2.INTER_NEAREST),
        "pad": lambda image: cv2.copyMakeBorder(image, 4, 4, 4, 4, cv2.BORDER_CONSTANT),
        "pad reflect": lambda image: cv2.copyMakeBorder(image, 4, 4, 4, 4, cv2.BORDER_REFLECT_101),
        "horizontal_flip": lambda image: cv2.flip(image, 1),
        "vertical_flip": lambda image: cv2.flip(image, 0),
        "to_dtype": lambda image: cv2.LUT(image, levels),
        "normalize": lambda image: cv2.transform(image, affine),
        "cast and normalize": lambda image: cv2.LUT(image, _normalized_levels()),
        "brightness": lambda image: cv2.convertScaleAbs(image, alpha=1.2),
        "saturation": lambda image: cv2.transform(image, saturation),
        "contrast": lambda image: cv2.addWeighted(image, 0.7, image, 0, 0.3 * (cv2.mean(image)[:3] @ grey - 0.5)),
        "grayscale": lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None],
        "invert": cv2.bitwise_not,
        "blur 9": lambda image: cv2.sepFilter2D(image, -1, taps[9], taps[9]),
        "blur 23": lambda image: cv2.sepFilter2D(image, -1, taps[23], taps[23]),
        "rotate": rotate,
        "jpeg": lambda image: cv2.imdecode(
            cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)[1], cv2.IMREAD_COLOR_RGB
        ),
    }
    return Peer(
        "OpenCV",
        work,
        take,
        _from_array,
        (
            "resize nearest",
            "pad",
            "pad reflect",
            "horizontal_flip",
            "vertical_flip",
            "grayscale",
            "blur 9",
            "blur 23",
            "rotate",
        ),
    )


def _pillow() -> Peer:
    import PIL
    from PIL import Image, ImageOps

    work: dict[str, Function] = {
        "resize": lambda image: image.resize((224, 224), Image.Resampling.BILINEAR),
        "resize bicubic": lambda image: image.resize((224, 224), Image.Resampling.BICUBIC),
        "equalize": ImageOps.equalize,
        "autocontrast": ImageOps.autocontrast,
    }
    if importlib.util.find_spec("cv2"):
        import cv2

        table = _normalized_levels()

        def evaluate(image: Image.Image, kind: Image.Resampling) -> Any:
            return cv2.LUT(np.asarray(image.resize((224, 224), kind, _centre_box(*image.size))), table)

        crop_and_flip = v2.Compose(PIPELINES["train"].transforms[:2])
        work["eval"] = lambda image: evaluate(image, Image.Resampling.BILINEAR)
        work["eval bicubic"] = lambda image: evaluate(image, Image.Resampling.BICUBIC)
        work["train"] = lambda image: cv2.LUT(np.asarray(crop_and_flip(image)), table)
    name = "Pillow-SIMD" if "post" in PIL.__version__ else "Pillow"
    return Peer(name, work, lambda image: Image.fromarray(_to_array(image)), _from_array)


def _fast_image_resize() -> Peer:
    import cykooz_resizer as fir

    resizer, target = fir.Resizer(), fir.ImageData(224, 224, fir.PixelType.U8x3)

    def take(image: torch.Tensor) -> Any:
        return fir.ImageData(image.shape[2], image.shape[1], fir.PixelType.U8x3, _to_array(image).tobytes())

    def resize(image: Any, kind: Any, box: Any = None) -> np.ndarray:
        resizer.resize(image, target, fir.ResizeOptions(fir.ResizeAlg.convolution(kind), crop_box=box))
        return np.frombuffer(target.get_buffer(), np.uint8).reshape(224, 224, 3)

    kinds = {"": fir.FilterType.bilinear, " bicubic": fir.FilterType.catmull_rom}
    work: dict[str, Function] = {f"resize{name}": functools.partial(resize, kind=kind) for name, kind in kinds.items()}
    if importlib.util.find_spec("cv2"):
        import cv2

        def evaluate(image: Any, kind: Any) -> Any:
            left, top, right, bottom = _centre_box(image.width, image.height)
            return cv2.LUT(
                resize(image, kind, fir.CropBox(left, top, right - left, bottom - top)), _normalized_levels()
            )

        work |= {f"eval{name}": functools.partial(evaluate, kind=kind) for name, kind in kinds.items()}
    return Peer("fast_image_resize", work, take, _from_array)


def _albumentations() -> Peer:
    os.environ.update(ALBUMENTATIONS_NO_TELEMETRY="1", ALBUMENTATIONS_OFFLINE="1", NO_ALBUMENTATIONS_UPDATE="1")
    import albumentations as A

    def applied(transform: Any) -> Function:
        # Its flips return views, which torch cannot take.
        return lambda image: np.ascontiguousarray(transform(image=image)["image"])

    transforms = {
        "horizontal_flip": A.HorizontalFlip(p=1),
        "vertical_flip": A.VerticalFlip(p=1),
        "to_dtype": A.ToFloat(),
        "hue": A.ColorJitter((1, 1), (1, 1), (1, 1), (0.1, 0.1), p=1),
        "normalize": A.Normalize(tuple(MEAN), tuple(STD), max_pixel_value=1.0),
    }
    return Peer("Albumentations", {name: applied(each) for name, each in transforms.items()}, _to_array, _from_array)


def _kornia() -> Peer:
    import kornia

    def normalize(images: torch.Tensor) -> torch.Tensor:
        mean, std = (images.new_tensor(values) for values in (MEAN, STD))
        return kornia.enhance.normalize(images.reshape(-1, *images.shape[-3:]), mean, std).reshape(images.shape)

    work: dict[str, Function] = {
        "resize float32": lambda images: kornia.geometry.resize(images, (224, 224), antialias=True),
        "horizontal_flip": kornia.geometry.hflip,
        "vertical_flip": kornia.geometry.vflip,
        "normalize": normalize,
    }
    return Peer("Kornia", work, lambda images: images, lambda images: images)


def _cvcuda() -> Peer:
    import cvcuda.tv

    def bound(name: str, arguments: tuple[Any, ...]) -> Function:
        function = getattr(cvcuda.tv, name)
        return lambda images: function(images, *arguments)

    work = {each.name: bound(*each.call) for each in WORKLOADS if each.call}
    work |= {
        each.name: cvcuda.tv.Compose(each.stock.transforms) for each in WORKLOADS if isinstance(each.stock, v2.Compose)
    }
    return Peer("CV-CUDA", work, lambda images: images, lambda images: images, tuple(work))


def _dali() -> Peer:
    """Each batch gets a pipeline of its own, which reads it in place and works one batch ahead."""
    from nvidia.dali import fn, pipeline_def, types

    def to_model(images: Any, **options: Any) -> Any:
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        return fn.crop_mirror_normalize(images, mean=mean, std=std, output_layout="CHW", **options)

    def resize(images: Any, kind: Any, box: Any = None) -> Any:
        region = {"roi_start": box[1::-1], "roi_end": box[:1:-1]} if box else {}
        return fn.resize(images, size=[224, 224], interp_type=kind, **region)

    def train(images: Any, box: Any) -> Any:
        return to_model(fn.random_resized_crop(images, size=[224, 224]), mirror=fn.random.coin_flip())

    def runner(graph: Callable[[Any, Any], Any]) -> Function:
        pipelines: dict[tuple[Any, ...], Any] = {}

        @pipeline_def(num_threads=4, device_id=torch.cuda.current_device())
        def over(images: torch.Tensor) -> Any:
            batch, layout = (images, "CHW") if images.is_contiguous() else (images.movedim(1, -1), "HWC")
            source = fn.external_source(lambda: batch, device="gpu", layout=layout, no_copy=True)
            return graph(source, _centre_box(images.shape[-1], images.shape[-2]))

        def run(images: torch.Tensor) -> Any:
            key = images.data_ptr(), images.shape, images.stride()
            if key not in pipelines:
                pipelines[key] = over(images, batch_size=len(images))
            return pipelines[key].run(torch.cuda.current_stream())[0]

        return run

    def give(batch: Any) -> torch.Tensor:
        images = torch.from_dlpack(batch.as_tensor()).clone()
        return images if batch.layout() == "CHW" else images.movedim(-1, 1)

    graphs: dict[str, Callable[[Any, Any], Any]] = {
        "eval": lambda images, box: to_model(resize(images, types.INTERP_LINEAR, box)),
        "eval bicubic": lambda images, box: to_model(resize(images, types.INTERP_CUBIC, box)),
        "train, per sample": train,
        "resize": lambda images, box: resize(images, types.INTERP_LINEAR),
        "resize bicubic": lambda images, box: resize(images, types.INTERP_CUBIC),
        "cast and normalize": lambda images, box: to_model(images),
        "horizontal_flip": lambda images, box: fn.flip(images),
        "brightness": lambda images, box: fn.brightness(images, brightness=1.2),
        "equalize": lambda images, box: fn.equalize(images),
        "blur 9": lambda images, box: fn.gaussian_blur(images, window_size=9, sigma=1.7),
        "blur 23": lambda images, box: fn.gaussian_blur(images, window_size=23, sigma=3.8),
    }
    return Peer("DALI", {name: runner(graph) for name, graph in graphs.items()}, lambda images: images, give)


def _triton_augment() -> Peer:
    from triton_augment import functional

    work: dict[str, Function] = {
        "brightness": lambda images: functional.adjust_brightness(images, 1.2),
        "saturation": lambda images: functional.adjust_saturation(images, 1.4),
        "grayscale": functional.rgb_to_grayscale,
        "horizontal_flip": functional.horizontal_flip,
        "normalize": lambda images: functional.normalize(images, tuple(MEAN), tuple(STD)),
    }
    return Peer("triton-augment", work, lambda images: images, lambda images: images, tuple(work), floats_only=True)


@functools.cache
def installed(device: torch.device, batched: bool) -> list[Peer]:
    if device.type == "cuda":
        makers = {"kornia": _kornia, "cvcuda": _cvcuda}
        makers |= {"triton_augment": _triton_augment, "nvidia.dali": _dali} if batched else {}
    elif batched:
        makers = {"kornia": _kornia}
    else:
        makers = {"cv2": _opencv, "PIL": _pillow, "albumentations": _albumentations, "kornia": _kornia}
        makers["cykooz_resizer"] = _fast_image_resize
    found = importlib.util.find_spec  # which raises if a module's package is missing
    return [make() for module, make in makers.items() if found(module.split(".")[0]) and found(module)]
