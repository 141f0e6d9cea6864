"""Programs that work without enable() work with it, in corners that the random ones do not reach."""

import pickle
import subprocess
import sys
import threading

import pytest
import torch
from torchvision import models, transforms
from torchvision.transforms import _functional_tensor as v1_kernels
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as stock
from traced_programs import Model

import torch_tvcuda
from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.engine import families

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGES = noise((2, 3, 20, 30), torch.uint8)


def test_a_preset_gives_contiguous_memory_for_a_decoded_image(cpu):
    image = ARRANGEMENTS["interleaved"](noise((3, 375, 500), torch.uint8))
    with torch_tvcuda.enable(), cpu.must_launch(2):
        assert models.ResNet50_Weights.DEFAULT.transforms()(image).stride() == (50176, 224, 1)
        assert transforms.Resize(100)(image).is_contiguous()


@pytest.mark.parametrize(
    "steps",
    [
        [v2.GaussianBlur(3), v2.GaussianNoise()],
        [v2.Resize(16), v2.GaussianBlur(3), v2.GaussianNoise()],
        [v2.RandomEqualize(1), v2.CenterCrop(8), v2.RandomErasing(1)],
        [v2.Pad(0)],
        [v2.CenterCrop(40), v2.RandomErasing(1), v2.Resize(16)],
    ],
    ids=str,
)
def test_strides_and_so_noise_are_torchvisions(steps, cpu):
    images = ARRANGEMENTS["interleaved"](noise((1, 3, 60, 80), torch.uint8))
    torch.manual_seed(0)
    wanted, state = v2.Compose(steps)(images), torch.get_rng_state()
    torch.manual_seed(0)
    with torch_tvcuda.enable(), cpu.must_launch():
        actual = v2.Compose(steps)(images)
    assert actual.stride()[1:] == wanted.stride()[1:] and torch.equal(torch.get_rng_state(), state)
    assert (actual.int() - wanted).abs().max() <= 1


def test_v1s_one_level_does_not_grow(cpu):
    pipeline = transforms.Compose(
        [transforms.RandomResizedCrop(224), transforms.RandomEqualize(), transforms.RandomSolarize(99)]
    )
    image = noise((3, 375, 500), torch.uint8)
    wanted = [pipeline(image) for _ in range(10)]
    torch.manual_seed(0)
    with torch_tvcuda.enable(), cpu.must_launch():
        assert all(torch.equal(pipeline(image), each) for each in wanted)


def test_another_thread_may_be_compiling(cpu):
    inside, done = threading.Event(), threading.Event()

    def backend(graph, inputs):
        inside.set(), done.wait(60)
        return graph

    def results():
        torch.manual_seed(0)
        crop = [v2.RandomCrop(8), v2.RandomInvert()]
        pipelines = v2.Compose(crop), Compose(crop, per_sample=True), Compose(crop, generator=torch.Generator())
        with cpu.must_launch():
            return [pipeline(IMAGES) for pipeline in pipelines]

    torch_tvcuda.enable()
    wanted = results()
    compiling = threading.Thread(target=torch.compile(lambda x: x + 1, backend=backend), args=(torch.ones(1),))
    compiling.start()
    try:
        assert inside.wait(60)
        torch.testing.assert_close(results(), wanted, rtol=0, atol=0)
    finally:
        done.set(), compiling.join()


@pytest.mark.parametrize("kind", [v2.Compose, Compose])
def test_a_random_transform_that_torchvision_can_export(kind):
    torch_tvcuda.enable()
    program = torch.export.export(Model(kind([v2.RandomChannelPermutation()])), (IMAGES,)).module()
    assert torch.equal(program(IMAGES).sort(1).values, IMAGES.sort(1).values)


def test_the_first_compiled_call_on_a_tv_tensor():
    program = """
import torch, torch_tvcuda
from torchvision import tv_tensors
from torchvision.transforms import v2
x = torch.rand(3, 20, 30)
for kind in (tv_tensors.Image, tv_tensors.Mask, tv_tensors.Video):
    wanted, given = v2.Resize(8)(kind(x[None])), kind(x[None])
    for call in (v2.Resize(8), v2.Compose([v2.Resize(8)]), lambda x: torch_tvcuda.functional.resize(x, [8])):
        torch.compiler.reset()
        with torch_tvcuda.enable():
            result = torch.compile(call, backend="aot_eager")(given)
        assert type(result) is kind and torch.equal(result, wanted)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "call",
    [
        v2.Resize((8, 9), antialias=False),
        transforms.Resize((8, 9), antialias=False),
        Compose([v2.Resize((8, 9), antialias=False)]),
        Compose([v2.Resize((8, 9), antialias=False)], per_sample=True),
        lambda images: functional.resize(images, [8, 9], antialias=False),
        lambda images: torch.ops.tvcuda.resize(images, [8, 9], "bilinear", False),
    ],
    ids=["v2", "v1", "Compose", "per sample", "functional", "operator"],
)
def test_onnx_gets_torchvisions_graph(call):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    images = IMAGES / 255
    with torch_tvcuda.enable():
        model = torch.onnx.export(Model(call).eval(), (images,), dynamo=True, verbose=False).model_proto
    [result] = ReferenceEvaluator(model).run(None, {model.graph.input[0].name: images.numpy()})
    torch.testing.assert_close(torch.from_numpy(result), stock.resize(images, [8, 9], antialias=False))


@pytest.mark.parametrize("example", [(375, 500), (256, 256)], ids=str)
@pytest.mark.parametrize(
    "steps", [[v2.Resize(256), v2.CenterCrop(224)], [v2.CenterCrop(260)], [v2.Resize((256, 341))]], ids=str
)
def test_an_exported_program_takes_every_size_that_eager_does(steps, example):
    model = Model(Compose([*steps, v2.ToDtype(torch.float32, scale=True)]))
    sides = {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}
    program = torch.export.export(model, (noise((1, 3, *example), torch.uint8),), dynamic_shapes=[(sides,)])
    assert sum("tvcuda" in str(node.target) for node in program.graph.nodes) == 1
    for size in [(256, 256), (256, 341), (341, 256), (224, 224), (261, 259), (30, 900), (2, 3)]:
        images = noise((1, 3, *size), torch.uint8)
        assert torch.equal(program.module()(images), model(images)), size


@pytest.mark.parametrize(
    "step", [v2.RandomErasing(1, inplace=True), v2.Normalize([1], [2], inplace=True), v2.RandomResizedCrop(5)], ids=str
)
def test_a_lazily_negated_view(step, cpu):
    runs = []
    for pipeline in (v2.Compose([step]), Compose([step])):
        torch.manual_seed(0)
        numbers = torch.randn(2, 3, 9, 9, dtype=torch.complex64)
        runs.append((pipeline(numbers.conj().imag).resolve_neg(), numbers))
    torch.testing.assert_close(*runs, rtol=0, atol=0)
    assert torch.equal(Compose([v2.RandomInvert(1)], per_sample=True)(numbers.conj().imag), 1 + numbers.imag)
    families.paste_(numbers.conj().imag, torch.ones(2, 3, 9, 9))
    assert numbers.imag.eq(-1).all()


@pytest.mark.parametrize("odd", [float("nan"), float("inf")])
def test_v1s_autocontrast_beside_a_value_that_is_not_finite(odd, backend):
    images = noise((2, 3, 5, 6), torch.float32) / 2
    images[0, 1, 2, 3] = odd
    wanted = transforms.functional.autocontrast(images)
    with torch_tvcuda.enable(), backend.must_launch():
        actual = transforms.functional.autocontrast(backend.put(images)).cpu()
    torch.testing.assert_close(actual, wanted, rtol=0, atol=2e-7, equal_nan=True)


def test_v1s_grey_of_one_channel_stays_one():
    with torch_tvcuda.enable():
        assert torch.equal(transforms.Grayscale(3)(IMAGES[:, :1]), IMAGES[:, :1])


def test_a_hook_on_a_timm_transform_keeps_real_pixels():
    pipeline = pytest.importorskip("timm.data").create_transform(16, is_training=True)
    kept = []
    for step in pipeline.transforms:
        if isinstance(step, torch.nn.Module):
            step.register_forward_hook(lambda module, inputs, output: kept.append(output))
    pipeline.transforms.insert(0, own := sys.modules["timm.data.transforms"].CenterCropOrPad(18))
    own.register_forward_hook(lambda module, inputs, output: kept.append(output))
    with torch_tvcuda.enable():
        pipeline(IMAGES[0] / 255)
    assert {type(each) for each in kept} == {torch.Tensor} and torch.equal(kept[0], IMAGES[0, :, 1:19, 6:24] / 255)


def test_a_kernel_pickles_whenever_it_was_imported():
    before = stock.resize_image, v1_kernels.resize
    with torch_tvcuda.enable():
        during = stock.resize_image, v1_kernels.resize
        stored = [pickle.dumps(before + during)]
    stored.append(pickle.dumps(before + during))
    assert before[0].__module__.startswith("torchvision") and pickle.loads(stored[1]) == before + during
    program = """
import pickle, sys, torch
print({kernel(torch.ones(1, 4, 4), [2, 2]).shape for _ in range(2) for kernel in pickle.load(sys.stdin.buffer)})
"""
    report = subprocess.run([sys.executable, "-c", program], input=b"".join(stored), capture_output=True, check=True)
    assert report.stdout == b"{torch.Size([1, 2, 2])}\n"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize("api", [stock, transforms.functional], ids=["v2", "v1"])
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_hue_is_finite_where_the_largest_channel_is_zero(needs_gradient, api, dtype):
    pixel = torch.tensor([0, -0.25, -0.5], dtype=dtype).view(3, 1, 1).requires_grad_(needs_gradient)
    with torch_tvcuda.enable():
        assert api.adjust_hue(pixel, 0.1).flatten().tolist() == [0, 0, 0]


def test_a_resize_with_a_vast_middle_is_refused():
    image = torch.zeros(1, 300_000, 2, dtype=torch.uint8)
    with pytest.raises(NotImplementedError, match="pixels between its passes"):
        torch.ops.tvcuda.resize(image, [2, 300_000])
    for batch in (image[None], [image]):
        with pytest.raises(ValueError, match="pixels between the passes"):
            Compose([v2.Resize((2, 300_000))], per_sample=True)(batch)
    assert functional.resize(image, [2, 300_000], "nearest").shape == (1, 2, 300_000)
    assert functional.resize(image.mT, [300_000, 2]).shape == (1, 300_000, 2)


def test_explain_hears_the_launches_of_other_code(cpu):
    picture = stock.to_pil_image(IMAGES[0])
    v1 = transforms.Compose([transforms.PILToTensor(), transforms.Resize(8), transforms.ConvertImageDtype(torch.float)])
    processor = pytest.importorskip("transformers").ViTImageProcessor()
    torch_tvcuda.enable()
    for pipeline, example in ((v1, picture), (processor, list(IMAGES)), (lambda x: functional.resize(x, 8), IMAGES)):
        with cpu.launches() as called:
            pipeline(example)
        heard = [each.family for each in torch_tvcuda.explain(pipeline, example).launches]
        assert heard == [name.removesuffix("_into") for name in called] == ["resample"]
