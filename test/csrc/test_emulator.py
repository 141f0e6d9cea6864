"""The emulator catches what it claims to, and counts what the CUDA kernels move."""

import emulator
import pytest
import torch
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.check.pipelines import PIPELINES

WORDS = torch.arange(64, dtype=torch.int32)


def test_asynchronous_copies_land_at_their_wait_and_are_counted():
    emulator.take_counts()
    assert torch.equal(emulator.operators().reverse_words(WORDS, "copied"), WORDS.flip(0))
    assert emulator.take_counts() == emulator.Counts(1, 8, 8, 256, 512)


def test_a_sound_kernel_runs_and_is_counted():
    emulator.take_counts()
    assert torch.equal(emulator.operators().reverse_words(WORDS, ""), WORDS.flip(0))
    assert emulator.take_counts() == emulator.Counts(1, 8, 8, 0, 512)


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("empty grid", "grid is empty or too large"),
        ("large block", "block is empty or too large"),
        ("large shared", "too much shared memory"),
        ("large parameters", "parameters are too large"),
        ("misaligned global", "misaligned global"),
        ("misaligned shared", "misaligned shared"),
        ("shared read overrun", "past the end of shared"),
        ("shared write overrun", "past the end of shared"),
        ("read overrun", "read outside the input"),
        ("write to input", "write outside the output"),
        ("skipped shuffle", "skipped a shuffle"),
        ("skipped vote", "skipped a vote"),
        ("skipped mma", "skipped a matrix product"),
        ("shuffle outside mask", "outside its mask"),
        ("misaligned pair", "misaligned shared"),
        ("global atomic", "outside shared memory"),
        ("async read overrun", "read outside the input"),
        ("async write overrun", "past the end of shared"),
        ("misaligned async", "misaligned shared"),
        ("copied without wait", "unwritten memory"),
        ("copied over readers", "thread order"),
        ("skipped barrier", "skipped a barrier"),
        ("missing barrier", "thread order"),
        ("racing blocks", "thread order"),
        ("unwritten shared", "unwritten memory"),
        ("unwritten output", "unwritten memory"),
    ],
)
def test_a_broken_kernel_is_caught(fault, report):
    with pytest.raises(RuntimeError, match=report):
        emulator.operators().reverse_words(WORDS, fault)


@pytest.mark.parametrize("name", ["eval", "eval bicubic", "train"])
@pytest.mark.parametrize("layout", ["planar", "interleaved"])
@pytest.mark.parametrize("size", [(375, 500), (1080, 1920)], ids=str)
def test_headline_pipelines_are_one_launch_near_the_minimum_bytes(name, layout, size, emulated):
    images, transforms = ARRANGEMENTS[layout](noise((3, *size), torch.uint8)), PIPELINES[name].transforms
    [planned] = torch_tvcuda.explain(transforms, images).launches
    emulator.take_counts()
    torch_tvcuda.Compose(transforms)(images)
    counts = emulator.take_counts()
    assert counts.launches == 1
    assert counts.bytes_moved <= 1.3 * (planned.bytes_read + planned.bytes_written)
    assert counts.bytes_in_chunks >= 0.99 * counts.bytes_accessed


def test_large_batches_take_taller_strips_with_the_same_result(emulated):
    images = noise((1024, 1, 50, 3), torch.uint8)
    pipeline = torch_tvcuda.Compose([v2.Resize((33, 2)), v2.Pad(1)])
    assert torch.equal(pipeline(images)[-2:], pipeline(images[-2:]))


@pytest.mark.parametrize("layout", ["planar", "interleaved"])
@pytest.mark.parametrize(("angle", "mode"), [(17, "bilinear"), (45, "bilinear"), (-80, "nearest")])
def test_a_warp_fetches_its_taps_in_chunks(angle, mode, layout, emulated):
    result = torch_tvcuda.functional.rotate(ARRANGEMENTS[layout](noise((3, 150, 300), torch.uint8)), angle, mode)
    counts = emulator.take_counts()
    assert counts.bytes_in_chunks >= 0.95 * (counts.bytes_accessed - result.nbytes)


@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_jpeg_moves_bytes_in_chunks(layout, emulated):
    torch_tvcuda.functional.jpeg(ARRANGEMENTS[layout](noise((3, 160, 300), torch.uint8)), 75)
    counts = emulator.take_counts()
    assert counts.bytes_in_chunks >= 0.8 * counts.bytes_accessed
