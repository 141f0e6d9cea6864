"""An image whose file waits is, to every program, the image that Pillow would have given."""

import copy
import gc
import io
import pickle
import random
import threading
import warnings
import weakref
from unittest import mock

import numpy as np
import PIL.Image
import PIL.ImageFile
import pytest
import torch
from jpeg_files import by_pillow, photo, saved
from pictures import ROUNDS, described, picture, seen
from PIL import ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose, collate, open_image
from torch_tvcuda.sources import jpeg
from torch_tvcuda.sources.files import waiting_file

TO_MODEL = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])]
TRAIN = [v2.RandomResizedCrop(48), v2.RandomHorizontalFlip(), *TO_MODEL]


@pytest.fixture
def boxes():
    """Lists what the decoder is asked for. Every other byte of its buffer is noise."""
    assert jpeg.decodes_as_pillow()
    asked, decode, empty = [], jpeg.decode_regions, torch.empty

    def spy(regions, count):
        decode(regions, count)
        for each in [regions] if isinstance(regions, jpeg._Region) else regions:
            assert each.is_decoded
            asked.append((each.top, each.left, each.height, each.width))

    def poisoned(*arguments, **keywords):
        return empty(*arguments, **keywords).random_(generator=torch.Generator())

    with mock.patch.multiple(jpeg, decode_regions=spy, torch=mock.Mock(wraps=torch, uint8=torch.uint8, empty=poisoned)):
        yield asked


def turned():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    return exif.tobytes()


FILES = {
    "plain": photo(),
    "grey": photo(mode="L"),
    "tagged": photo(exif=turned(), icc_profile=b"profile" * 900, comment=b"a comment", dpi=(96, 96)),
    "with a second image": photo(format="MPO", save_all=True, append_images=[picture(150, 200, seed=5)]),
    "with a trailer": photo() + b"more\xff\xd8\xff" * 50_000,
}


def drawn_on(image):
    ImageDraw.Draw(image).line((0, 0, 90, 70), "white")
    return image


def written_to(image):
    image.load()[3, 4] = image.getpixel((90, 90))
    return image


def pasted(image):
    other = PIL.Image.new(image.mode, (300, 300))
    other.paste(image, (5, 5))
    return other


def closed(image):
    image.close()
    return image.tobytes()


def drafted(image):
    image.draft("L", (40, 40))
    return image.convert("RGB")


def second_frame(image):
    image.load()
    image.seek(1)
    return image.convert("RGB")


def converted_then_changed(image):
    other = image.convert("RGB")
    other.info["more"] = 1
    return [drawn_on(image), other]


def cropped_then_changed(image):
    return [v1.Compose([v1.CenterCrop(20), v1.ToTensor()])(each(image)) for each in (lambda same: same, drawn_on)]


USES = [
    *[lambda image: image, np.array, copy.copy, copy.deepcopy, ImageOps.exif_transpose, ImageOps.invert],
    *[drawn_on, written_to, pasted, closed, drafted, second_frame, converted_then_changed, cropped_then_changed],
    lambda image: pickle.loads(pickle.dumps(image)),
    lambda image: image.convert("L"),
    lambda image: image.convert("RGB", (0, 1, 0, 0) * 3),
    lambda image: image.convert("RGB").convert("RGB").convert("RGBA"),
    lambda image: image.resize((50, 60), box=(10.5, 20, 120, 130)),
    lambda image: [image.thumbnail((40, 40)), image][1],
    lambda image: image.crop((10, 20, 70, 90)).rotate(10),
    lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    lambda image: ImageEnhance.Color(image).enhance(0.5),
    lambda image: ImageChops.add(image, image),
    lambda image: by_pillow(saved(image, format="PNG")),
    lambda image: [image.load(), np.array(isinstance(image.im, type(PIL.Image.new("L", (1, 1)).im)))][1],
    v1.functional.pil_to_tensor,
    v2.Compose([v2.CenterCrop((150, 200))]),
]


@pytest.mark.parametrize("converts", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_any_use_sees_pillows_image(name, converts, boxes):
    for number, use in enumerate(USES):

        def program(data, use=use):
            image = PIL.Image.open(io.BytesIO(data))
            return use(image.convert("RGB") if converts else image)

        wanted = seen(program, FILES[name], 0)
        with torch_tvcuda.enable():
            results = [seen(program, FILES[name], 0)]
        results += [seen(lambda data, use=use: use(open_image(data)), FILES[name], 0)] * converts
        assert all(each == wanted for each in results), number
    assert len(boxes) > len(USES) / 2


def test_a_waiting_image_keeps_nothing_open_and_hands_out_only_real_pixels(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(FILES["plain"])
    with torch_tvcuda.enable():
        source = PIL.Image.open(path)
        stream, image = source.fp, source.convert("RGB")
    path.write_bytes(b"")
    assert stream.closed and source.fp is None and waiting_file(image) and type(image) is PIL.Image.Image
    assert type(image.im) is type(PIL.Image.new("L", (1, 1)).im) and waiting_file(image) is None
    assert image == by_pillow(FILES["plain"]) and source.tobytes() == image.tobytes()


def test_a_waiting_image_is_freed_at_once():
    gc.disable()
    try:
        reference = weakref.ref(open_image(FILES["plain"]))
        assert reference() is None
    finally:
        gc.enable()


def test_open_image_takes_paths_bytes_and_files(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(data := FILES["tagged"])
    stream = io.BytesIO(data)
    stream.seek(9)
    for source in (path, str(path), data, bytearray(data), memoryview(data), stream):
        image = open_image(source)
        assert waiting_file(image) and described(image) == described(by_pillow(data))
    for data in (photo(progressive=True), photo(mode="CMYK"), saved(picture(9, 9, "P"), format="PNG"), photo(8, 8)):
        assert described(open_image(data)) == described(by_pillow(data))


def test_images_share_no_info():
    open_image(FILES["plain"]).info.clear()
    assert open_image(FILES["plain"]).info == by_pillow(FILES["plain"]).info != {}
    assert open_image(photo(dpi=(7, 7))).info["dpi"] == (7, 7)


def test_errors_name_their_cause(tmp_path):
    (path := tmp_path / "notes.jpg").write_text("no image")
    with pytest.raises(PIL.UnidentifiedImageError, match=r"notes\.jpg"):
        open_image(path)
    with pytest.raises(FileNotFoundError):
        open_image(tmp_path / "none.jpg")
    with pytest.raises(TypeError, match="a path, bytes or a binary file, got dict"):
        open_image({"bytes": b""})


@pytest.mark.parametrize("opening", [open_image, by_pillow])
def test_pillows_settings_hold(opening, monkeypatch):
    torch_tvcuda.enable()
    opening(FILES["plain"])
    with pytest.raises(OSError, match="truncated"):
        opening(FILES["plain"][:1500])
    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert opening(FILES["plain"][:1500]).getpixel((0, 0)) == by_pillow(FILES["plain"]).getpixel((0, 0))
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 20_000)
    with pytest.warns(PIL.Image.DecompressionBombWarning):
        opening(FILES["plain"])
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 10_000)
    with pytest.raises(PIL.Image.DecompressionBombError):
        opening(FILES["plain"])


def test_another_libjpeg_keeps_its_files(monkeypatch):
    monkeypatch.setattr(
        jpeg.JpegFile, "decoded_by_pillow", lambda file: PIL.Image.new("RGB", (file.width, file.height))
    )
    monkeypatch.setattr(jpeg, "decodes_as_pillow", jpeg.decodes_as_pillow.__wrapped__)
    assert waiting_file(open_image(FILES["plain"])) is None


def any_steps(choose, library):
    filters = [v1.InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming")]
    makers = [
        lambda: library.RandomResizedCrop(choose.randint(8, 200), interpolation=choose.choice(filters)),
        lambda: library.Resize(choose.randint(30, 400), choose.choice(filters)),
        lambda: library.Resize((choose.randint(30, 90), choose.randint(30, 400)), choose.choice(filters)),
        lambda: library.CenterCrop(choose.randint(8, 160)),
        lambda: library.RandomCrop(choose.randint(1, 8)),
        lambda: library.RandomCrop(choose.randint(8, 20), 10, padding_mode=choose.choice(["constant", "edge"])),
        *[library.RandomHorizontalFlip, library.RandomVerticalFlip] * 2,
        lambda: choose.choice([library.ColorJitter(0.4, 0.4), library.RandomRotation(30), library.RandAugment()]),
    ]
    ends = [[], [v1.PILToTensor()], [v1.ToTensor()]] if library is v1 else [[], TO_MODEL[:1], TO_MODEL]
    return [choose.choice(makers)() for _ in range(choose.randint(1, 4))] + choose.choice(ends)


def any_photo(choose):
    size = choose.randint(100, 330), choose.randint(100, 330)
    return photo(*size, choose.choice(["RGB", "RGB", "L"]), 1, subsampling=choose.randrange(3))


def test_pipelines_decode_all_that_they_read(boxes):
    for seed in range(500 * ROUNDS):
        choose = random.Random(seed)
        library = choose.choice([v1, v2])
        pipeline = library.Compose(any_steps(choose, library))
        opening = choose.choice([by_pillow, lambda data: PIL.Image.open(io.BytesIO(data))])

        def program(files, pipeline=pipeline, opening=opening):
            return [pipeline(opening(data)) for data in files]

        files = [any_photo(choose), any_photo(choose)] * 2  # so that some plans are remembered
        wanted = seen(program, files, seed)
        with torch_tvcuda.enable():
            is_same = seen(program, files, seed) == wanted
        assert is_same, (seed, pipeline)
    assert sum(top > 0 for top, *_ in boxes) > 500


def test_only_the_crop_is_decoded_unless_the_image_is_used_again(boxes):
    pipeline, image = Compose([v2.Resize(75), v2.CenterCrop(40), *TO_MODEL]), open_image(FILES["plain"])
    assert "decode: 25% of the pixels of 1 JPEG file" in str(torch_tvcuda.explain(pipeline, open_image(FILES["plain"])))
    assert all(torch.equal(pipeline(image), pipeline(by_pillow(FILES["plain"]))) for _ in range(3))
    assert boxes[1:] == [(33, 57, 87, 87), (0, 0, 150, 200)]


def test_many_conversions_of_one_file_decode_it_once(boxes):
    with torch_tvcuda.enable():
        source = PIL.Image.open(io.BytesIO(FILES["plain"]))
        views = [source.convert("RGB") for _ in range(9)]
    assert all(view == by_pillow(FILES["plain"]) for view in views) and len(boxes) == 2


def test_threads_decode_side_by_side():
    pipeline, results = Compose([v2.CenterCrop(90), v2.PILToTensor()]), {}
    files = [photo(seed=seed) for seed in range(8)]

    def work(data):
        results[data] = [pipeline(open_image(data)) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(data,)) for data in files]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert all(torch.equal(each, pipeline(by_pillow(data))) for data in files for each in results[data])


def test_batches_decode_all_that_they_read(backend, boxes, monkeypatch):
    monkeypatch.setattr("torch_tvcuda.drivers.batch.pillow._PIXELS_PER_THREAD", 30_000)
    for seed in range((20 if backend.name == "emulated" else 150) * ROUNDS):
        choose = random.Random(seed)
        steps = any_steps(choose, choose.choice([v1, v2]))
        files = [any_photo(choose) for _ in range(choose.choice([1, 3] if backend.is_gpu else [1, 3, 20]))]
        files += [photo(progressive=True), saved(picture(70, 70), format="PNG")][: choose.randrange(3)]
        choose.shuffle(files)
        images = list(map(open_image, files))
        images = pickle.loads(pickle.dumps(collate(images))) if seed % 2 else images
        on_host, there = (Compose(steps, per_sample=True, device=device) for device in (None, backend.device))
        wanted = seen(on_host, list(map(by_pillow, files)), seed)
        is_same = seen(lambda batch, there=there: to_host(there(batch)), images, seed) == wanted
        assert is_same, (seed, steps)
    assert sum(top > 0 for top, *_ in boxes) > 5


def to_host(value):
    if type(value) is list:
        return list(map(to_host, value))
    return value.cpu().as_subclass(type(value)) if torch.is_tensor(value) else value


def test_collate_carries_files_compressed(boxes):
    files = [FILES["plain"], FILES["tagged"], FILES["grey"]]
    images, labels = collate([(open_image(data), index) for index, data in enumerate(files)])
    metadata = pickle.dumps([by_pillow(data).info for data in files])
    assert len(pickle.dumps(images)) < sum(map(len, files)) + len(metadata) + 1000
    assert labels.tolist() == [0, 1, 2] and not boxes
    assert described(list(pickle.loads(pickle.dumps(images)))) == described(list(map(by_pillow, files)))
    assert described(list(images)) == described(list(map(by_pillow, files)))
    assert images.to("meta").buffer.shape == (3 * 3 * 150 * 200,)


def test_only_the_crops_go_to_the_device(boxes):
    moved, to = [], torch.Tensor.to

    def spy(tensor, *arguments, **keywords):
        moved.extend([tensor.nbytes] * (tensor.is_cpu and tensor.dtype == torch.uint8))
        return to(tensor, *arguments, **keywords)

    with mock.patch.object(torch.Tensor, "to", spy):
        pipeline = Compose([v2.RandomCrop(20), *TO_MODEL], per_sample=True, device="meta")
        result = pipeline(collate([open_image(FILES["plain"]) for _ in range(32)]))
    assert result.is_meta and result.shape == (32, 3, 20, 20) and {box[2:] for box in boxes} == {(20, 20)}
    assert len(moved) == 1 and moved[0] < 2 * 32 * 3 * 20 * 20


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "class").mkdir()
    for index, data in enumerate([*FILES.values(), photo(progressive=True)]):
        (tmp_path / "class" / f"{index}.jpg").write_bytes(data)
    return tmp_path


def test_image_folder_and_timm_need_only_enable(folder, boxes):
    from timm.data import ImageDataset, create_transform

    for dataset in (
        ImageFolder(folder, v2.Compose(TRAIN)),
        ImageDataset(str(folder), transform=create_transform(48, True)),
    ):
        boxes.clear()
        wanted = seen(lambda each: [image for image, _ in map(each.__getitem__, range(6))], dataset, 0)
        with torch_tvcuda.enable():
            assert seen(lambda each: [image for image, _ in map(each.__getitem__, range(6))], dataset, 0) == wanted
        assert len(boxes) == 5 and (0, 0, 150, 200) not in boxes


def test_a_loaders_workers_send_files(folder):
    pipeline = Compose([v2.Resize(60), v2.CenterCrop(48), *TO_MODEL], per_sample=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the number of workers
        loader = DataLoader(ImageFolder(folder, loader=open_image), 3, num_workers=1, collate_fn=collate)
        batches = [images for images, _ in loader]
    wanted = pipeline([image for image, _ in ImageFolder(folder)])
    assert all(each.holds_files() for each in batches) and torch.equal(torch.cat(list(map(pipeline, batches))), wanted)
