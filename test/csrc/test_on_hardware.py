"""What only a GPU can show: a full card's races, its approximate reciprocals, and real CUDA graphs."""

import random

import pytest
import torch
from conftest import needs_gpu
from csrc.test_cuda_kernels import draw_case, shifted
from jpeg_files import by_pillow, photo
from test_cuda_graphs import IN_A_REGION, WITH_HOST_TENSORS
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as stock

from torch_tvcuda import Compose, functional, open_image
from torch_tvcuda.check.cases import ALL, ARRANGEMENTS, noise
from torch_tvcuda.check.pipelines import PIPELINES
from torch_tvcuda.check.reference import expected, mismatch

pytestmark = needs_gpu


def batch(*shape, dtype=torch.uint8):
    images = torch.randint(256, shape, dtype=torch.uint8, device="cuda")
    return images if dtype == torch.uint8 else (images / 255).to(dtype)


@pytest.mark.parametrize("hardware", ["cuda"], indirect=True)
@pytest.mark.parametrize("seed", range(8))
def test_a_batch_that_fills_the_card_equals_its_images_alone(seed, hardware):
    draw = random.Random(seed)
    for _ in range(25):
        height, width = draw.randint(24, 400), draw.randint(24, 600)
        case = draw_case(draw, height, width)
        images = batch(draw.randint(20, 400), 3, height, width, dtype=draw.choice([*ALL, *[torch.uint8] * 8]))
        with hardware.must_launch():
            whole = case.run(functional, images)
        few = images[-2:].cpu()
        assert mismatch(case, few, whole[-2:], expected(case, few, True), True) is None, (case, images.shape)
        layout = draw.choice(["planar", "interleaved", "cropped interleaved"])
        moved = shifted(ARRANGEMENTS[layout](images), draw.randrange(16))
        for size in (len(images), 7):
            parts = torch.cat([case.run(functional, part) for part in moved.split(size)])
            assert torch.equal(parts, whole), (case, images.shape, images.dtype, layout, size)


@pytest.mark.parametrize("name", PIPELINES)
def test_a_large_batch_with_its_own_draws_is_the_same_in_any_memory(name):
    pipeline, images, results = Compose(PIPELINES[name].transforms, per_sample=True), batch(300, 3, 341, 477), []
    for each in (images, ARRANGEMENTS["interleaved"](images), [image.clone() for image in images]) * 3:
        torch.manual_seed(0)
        results.append(pipeline(each))
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("seed", range(4))
def test_hue_is_exact_on_every_colour(seed):
    colours = torch.arange(2**24, dtype=torch.int32, device="cuda").view(4096, 4096)
    image = torch.stack([colours >> 16, colours >> 8, colours]).to(torch.uint8)
    draw = random.Random(seed)
    for turn in (0.1, -0.5, *(draw.uniform(-0.5, 0.5) for _ in range(20))):
        assert torch.equal(functional.adjust_hue(image, turn), stock.adjust_hue(image, turn)), turn


def replayed(function):
    """The third call and those after it replay a CUDA graph."""
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, mode="reduce-overhead")
    return lambda *inputs: torch.utils._pytree.tree_map(torch.clone, compiled(*inputs))


@pytest.mark.parametrize("has_generator", [False, True])
def test_a_compiled_graph_draws_afresh_at_each_replay(has_generator):
    generator, images = torch.Generator() if has_generator else None, batch(6, 3, 40, 50)
    pipeline = Compose(PIPELINES["train"].transforms, per_sample=True, generator=generator)
    runs = []
    for function in (replayed(pipeline), pipeline):
        (generator or torch).manual_seed(3)
        runs.append(torch.stack([function(images) for _ in range(5)]))
    assert len({each.sum().item() for each in runs[0]}) == 5
    assert torch.equal(*runs) or not has_generator


@pytest.mark.parametrize("name", ["displacement", "map", "roi", "standardize", "erase", "a family operator"])
def test_a_compiled_graph_reads_the_hosts_arguments_at_each_replay(name):
    (function, first), images = WITH_HOST_TENSORS[name], batch(4, 3, 40, 50)
    compiled = replayed(lambda images, given: function(images, given))
    for step in range(5):
        given = first + (step / 2 if first.is_floating_point() else step)
        torch.testing.assert_close(compiled(images, given), function(images, given), rtol=0, atol=0)


def test_a_compiled_graph_refuses_an_empty_region():
    (function, full, empty), images = IN_A_REGION["image_mean"], batch(4, 3, 40, 50)
    compiled = replayed(function)
    for _ in range(3):
        compiled(images, torch.tensor(full))
    with pytest.raises(ValueError, match="holds no pixel"):
        compiled(images, torch.tensor(empty))


@pytest.mark.parametrize("count", [3, 300], ids=["a table in the launch", "a table in pinned memory"])
@pytest.mark.parametrize("name", ["eval", "SimCLR", "RandAugment"])
def test_a_captured_list_reads_new_pixels_and_draws_afresh(name, count):
    pipeline, graph = Compose(PIPELINES[name].transforms, per_sample=True), torch.cuda.CUDAGraph()
    images = [batch(3, 260 + index % 50, 300 - index % 30) for index in range(count)]
    pipeline(images)
    with torch.cuda.graph(graph):
        result = pipeline(images)
    for image in images:
        image.bitwise_not_()
    wanted = pipeline(images)  # which also takes any pinned memory that the capture let go
    results = [(graph.replay(), result.clone())[1] for _ in range(2)]
    assert results[0].isfinite().all()
    assert torch.equal(*results) == torch.equal(results[0], wanted) == (name == "eval")


def test_a_real_cvcuda_tensor_is_taken_with_its_layout():
    cvcuda = pytest.importorskip("cvcuda")
    frames = noise((2, 30, 40, 3), torch.uint8).cuda()
    pipeline = Compose([v2.Resize((11, 13))])
    assert torch.equal(pipeline(cvcuda.as_tensor(frames, "NHWC")), pipeline(frames.movedim(-1, 1)).movedim(1, -1))


def test_a_batch_of_files_does_not_wait_for_the_card_or_reuse_its_pinned_memory():
    steps, files = [v2.Resize(100), v2.CenterCrop(90), v2.PILToTensor()], [photo(seed=seed) for seed in range(12)]
    there, on_host = Compose(steps, per_sample=True, device="cuda"), Compose(steps, per_sample=True)
    there([open_image(files[0])] * 2)
    torch.cuda._sleep(4 * 10**9)
    results = [there([open_image(data), open_image(data)]) for data in files]
    assert not torch.cuda.current_stream().query()
    assert all(torch.equal(each.cpu(), on_host([by_pillow(data)] * 2)) for each, data in zip(results, files))
