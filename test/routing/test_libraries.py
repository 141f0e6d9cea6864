"""transformers and timm under enable(), with their published models."""

import contextlib
import functools
import io
import random
import subprocess
import sys
from unittest import mock

import numpy as np
import PIL.Image
import pytest
import torch
from jpeg_files import photo
from pictures import ROUNDS
from replay import ragged
from torch.utils._pytree import tree_leaves

import torch_tvcuda
from torch_tvcuda.check.pipelines import LEVEL

photos, timm, transformers = map(pytest.importorskip, ("skimage.data", "timm", "transformers"))

SUFFIX = "Fast" * transformers.__version__.startswith("4.")  # of the processors that use torchvision
MODELS = {
    "google/vit-base-patch16-224": 1,
    "facebook/dinov2-small": 1,
    "microsoft/resnet-50": 1,
    "facebook/detr-resnet-50": 1,
}


def downloaded(function, *arguments, **keywords):
    hub = pytest.importorskip("huggingface_hub.constants")
    try:
        # The hub's client overflows on a timeout of several weeks, which an environment may set to mean "never".
        with mock.patch.object(hub, "HF_HUB_ETAG_TIMEOUT", min(hub.HF_HUB_ETAG_TIMEOUT, 86_400)):
            return function(*arguments, **keywords)
    except OSError as error:
        pytest.skip(f"needs a download: {error}")


@functools.cache
def load(name):
    return downloaded(transformers.AutoImageProcessor.from_pretrained, name, **{"use_fast": True} if SUFFIX else {})


def made(name):
    return getattr(transformers, f"{name}ImageProcessor{SUFFIX}")()


@functools.cache
def photographs():
    arrays = photos.astronaut(), photos.chelsea(), photos.coffee(), photos.rocket()
    return [torch.from_numpy(array).permute(2, 0, 1) for array in arrays]


def assert_same(call, backend, launches=None):
    wanted = call()
    with torch_tvcuda.enable(), backend.must_launch(launches):
        actual = call()
    assert type(actual) is type(wanted)
    # On the CPU, uint8 resize is exact. On a GPU a sum's order may cost a level.
    exact = not backend.is_gpu and torch.backends.cpu.get_cpu_capability() != "DEFAULT"
    torch.testing.assert_close(dict(actual), dict(wanted), rtol=0, atol=0 if exact else 1.05 * LEVEL)


@pytest.mark.parametrize("name", MODELS)
def test_a_processor_gives_the_same_result(name, hardware):
    images = [hardware.put(image.contiguous()) for image in [*photographs(), photographs()[0][:, :224, :224]]]
    assert_same(lambda: load(name)(images, return_tensors="pt"), hardware, MODELS[name])


@pytest.mark.parametrize(
    "options",
    [
        {"return_tensors": None},
        {"return_tensors": "np"},
        {"do_normalize": False},
        {"do_rescale": False},
        {"do_resize": False, "do_center_crop": False, "return_tensors": None},
        {"do_center_crop": False, "do_pad": True},
        {"crop_size": {"height": 300, "width": 280}},
        {"resample": 0, "disable_grouping": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["tensor", "array", "PIL"])
def test_every_option_and_kind_of_input(kind, options, cpu):
    arrays = [image.permute(1, 2, 0).numpy() for image in photographs()]
    images = {"tensor": photographs(), "array": arrays, "PIL": list(map(PIL.Image.fromarray, arrays))}[kind]
    assert_same(lambda: load("facebook/dinov2-small")(images, **{"return_tensors": "pt", **options}), cpu)


def test_a_video_processor(cpu):
    processor = transformers.VideoMAEVideoProcessor()
    videos = [video.contiguous() for video in ragged(3, frames=(4,), sides=(230, 300))]
    assert_same(lambda: processor(videos, do_sample_frames=False, return_tensors="pt"), cpu, 1)


def test_a_processor_that_we_do_not_know_runs_its_own_code(cpu):
    class Doubling(type(made("ViT"))):
        def resize(self, image, **options):
            assert type(image) is torch.Tensor
            return super().resize(image, **options) // 2 + super().resize(image.flip(-1), **options) // 2

    assert_same(lambda: Doubling()(photographs(), return_tensors="pt"), cpu)


@pytest.mark.parametrize(("name", "launches"), [("Sam", 1), ("Siglip2", 4), ("Qwen2VL", 4), ("LlavaNext", None)])
def test_padded_and_patched_results(name, launches, hardware):
    images = [hardware.put(image.contiguous()) for image in photographs()]
    assert_same(lambda: made(name)(images, return_tensors="pt"), hardware, launches)


def test_a_jpeg_file_that_is_waiting(cpu):
    assert_same(lambda: made("ViT")([PIL.Image.open(io.BytesIO(photo())).convert("RGB")], return_tensors="pt"), cpu, 1)


def every_processor():
    for name in sorted(dir(transformers)):
        if name.endswith((f"ImageProcessor{SUFFIX}", "VideoProcessor")) and not name.startswith(("Auto", "Base")):
            with contextlib.suppress(Exception):  # it needs arguments, or another package
                yield name, getattr(transformers, name)()


def outcome(processor, inputs):
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    try:
        result = processor(inputs, return_tensors="pt")
    except Exception as error:
        return [type(error)]
    leaves = tree_leaves(dict(result) if hasattr(result, "keys") else result)
    return [each if torch.is_tensor(each) else repr(each) for each in leaves]


def is_same(actual, wanted):
    if type(actual) is not type(wanted) or not torch.is_tensor(wanted):
        return type(actual) is type(wanted) and actual == wanted
    strides = [[stride for stride, size in zip(each.stride(), each.shape) if size > 1] for each in (actual, wanted)]
    return strides[0] == strides[1] and actual.dtype == wanted.dtype and torch.equal(actual, wanted)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="exact only with AVX2")
def test_every_processor_that_has_defaults_is_unchanged(cpu):
    tensors = [image[:, : 150 + 31 * index, :200].contiguous() for index, image in enumerate(photographs()[:2])]
    originals, changed, fused = [each.clone() for each in tensors], [], 0
    for number, (name, processor) in enumerate(every_processor()):
        arrays = [each.permute(1, 2, 0).contiguous().numpy() for each in tensors]
        inputs = [tensors, arrays, list(map(PIL.Image.fromarray, arrays))][(number + ROUNDS) % 3]
        inputs = [torch.stack([each] * 4) for each in tensors[:1]] if "VideoProcessor" in name else inputs
        wanted = outcome(processor, inputs)
        with torch_tvcuda.enable(), cpu.launches() as launches:
            actual = outcome(processor, inputs)
        changed += [name] * (len(actual) != len(wanted) or not all(map(is_same, actual, wanted)))
        fused += any(launch.endswith("_into") for launch in launches)
    assert changed == [] and fused > 50 and all(map(torch.equal, tensors, originals))


def test_enabling_first_works_and_imports_nothing():
    program = (
        "import sys, torch, torch_tvcuda\n"
        "torch_tvcuda.enable()\n"
        "assert not {'transformers', 'timm'} & set(sys.modules)\n"
        f"from transformers import ViTImageProcessor{SUFFIX} as ViTImageProcessor\n"
        "with torch.profiler.profile() as profile: ViTImageProcessor()([torch.ones(3, 9, n) for n in (7, 8)])\n"
        "assert [each.name for each in profile.events() if 'tvcuda' in each.name].count('tvcuda::resample_into')\n"
        "torch_tvcuda.disable()\n"
        "assert 'torch_tvcuda' not in ViTImageProcessor.preprocess.__code__.co_filename\n"
        "assert not [each for each in sys.meta_path if 'torch_tvcuda' in type(each).__module__]"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_timms_resnet_gives_the_same_top_five(hardware):
    model = downloaded(timm.create_model, "resnet18.a1_in1k", pretrained=True).eval()
    pipeline = timm.data.create_transform(**timm.data.resolve_model_data_config(model), use_prefetcher=False)
    images = [hardware.put(image / 255) for image in photographs()]

    def top_five():
        with torch.inference_mode():
            return model(torch.stack([pipeline(image) for image in images]).cpu()).topk(5).indices

    wanted = top_five()
    with torch_tvcuda.enable(), hardware.must_launch(len(images)):
        assert torch.equal(top_five(), wanted)
    assert 281 <= wanted[1, 0] <= 285  # a cat


def test_timms_training_pipeline_is_fused(cpu):
    pipeline, results = timm.data.create_transform(64, is_training=True, color_jitter=None), []
    for enabled in (False, True):
        timm.utils.random_seed(1)
        torch_tvcuda.enable() if enabled else None
        with cpu.must_launch(int(enabled)):
            results.append(pipeline(photographs()[1] / 255))
    torch.testing.assert_close(*results, rtol=0, atol=2e-4)
