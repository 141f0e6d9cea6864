"""transformers and timm under enable(), with their published models."""

import functools
import subprocess
import sys
from unittest import mock

import PIL.Image
import pytest
import torch
from replay import ragged

import torch_tvcuda
from torch_tvcuda._compat import processors
from torch_tvcuda.check.pipelines import LEVEL

photos, timm, transformers = map(pytest.importorskip, ("skimage.data", "timm", "transformers"))
TorchvisionBackend = pytest.importorskip("transformers.image_processing_backends").TorchvisionBackend

MODELS = {
    "google/vit-base-patch16-224": 1,
    "facebook/dinov2-small": 1,
    "microsoft/resnet-50": 1,
    "facebook/detr-resnet-50": None,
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
    return downloaded(transformers.AutoImageProcessor.from_pretrained, name)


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
    class Doubling(transformers.ViTImageProcessor):
        def resize(self, image, **options):
            assert type(image) is torch.Tensor
            return super().resize(image, **options) // 2 + super().resize(image.flip(-1), **options) // 2

    assert_same(lambda: Doubling()(photographs(), return_tensors="pt"), cpu)


def test_a_release_that_we_do_not_know_is_left_alone(monkeypatch):
    before = dict(vars(TorchvisionBackend))
    with torch_tvcuda.enable():
        assert dict(vars(TorchvisionBackend)) != before
    monkeypatch.setattr(processors, "_KNOWN", {})
    with torch_tvcuda.enable():
        assert dict(vars(TorchvisionBackend)) == before


def test_enabling_first_works_and_imports_nothing():
    program = (
        "import sys, torch, torch_tvcuda\n"
        "torch_tvcuda.enable()\n"
        "assert not {'transformers', 'timm'} & set(sys.modules)\n"
        "from transformers import ViTImageProcessor\n"
        "with torch.profiler.profile() as profile: ViTImageProcessor()([torch.ones(3, 9, n) for n in (7, 8)])\n"
        "assert [each.name for each in profile.events() if 'tvcuda' in each.name].count('tvcuda::resample_into')\n"
        "torch_tvcuda.disable()\n"
        "assert 'torch_tvcuda' not in ViTImageProcessor._preprocess.__code__.co_filename\n"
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
