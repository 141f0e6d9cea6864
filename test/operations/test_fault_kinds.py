"""Each kind of input that has broken an image library, tried on every operation that it could affect."""

import pytest
import torch
from engine.test_operators import NAMED
from torch.utils._pytree import tree_leaves
from torchvision import transforms, tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional as v1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as stock

import torch_tvcuda
from torch_tvcuda import functional
from torch_tvcuda.check.cases import noise

every_operation = pytest.mark.parametrize("name", NAMED)


def run(name, images):
    return tree_leaves(getattr(torch.ops.tvcuda, name)(images, *NAMED[name]))


def dtype_for(name):
    return torch.uint8 if name == "jpeg" else torch.float16


def assert_as_if_dense(name, images):
    assert all(map(torch.equal, run(name, images), run(name, images.contiguous())))


@every_operation
@pytest.mark.parametrize("far", range(4), ids=["batch", "channel", "row", "column"])
def test_offsets_past_32_bits(far, name, backend):
    dense = backend.put(noise((2, 3, 12, 14), dtype_for(name)))
    strides = list(dense.stride())
    strides[far] = 2**32 // dense.itemsize // (dense.shape[far] - 1) + 1024
    memory = torch.empty(
        strides[far] * (dense.shape[far] - 1) + dense.numel(), dtype=dense.dtype, device=backend.device
    )
    assert_as_if_dense(name, memory.as_strided(dense.shape, strides).copy_(dense))


@every_operation
def test_leading_dimensions_that_do_not_flatten_and_zero_strides(name, backend):
    images = backend.put(noise((2, 3, 3, 12, 14), dtype_for(name)))
    for dim in (0, 2, 3, 4):
        assert_as_if_dense(name, images.narrow(dim, 0, 1).expand_as(images).transpose(0, 1))
    assert_as_if_dense(name, images.transpose(0, 1))


@pytest.mark.parametrize("name", sorted({*NAMED} - {"gaussian_noise", "copy_make_border"}))
def test_a_batch_past_65535(name, hardware):
    images = hardware.put(noise((2, 3, 12, 14), dtype_for(name) if name != "ten_crop" else torch.uint8))
    many = (
        images[:, None].expand(2, 33_000, 3, 12, 14) if name != "standardize" else images.repeat_interleave(33_000, 0)
    )
    for result, wanted in zip(run(name, many), run(name, images)):
        assert torch.equal(result.flatten(0, many.ndim - 4)[[0, -1]], wanted)


@every_operation
def test_an_empty_batch(name, backend):
    images = backend.put(noise((1, 3, 12, 14), dtype_for(name)))
    assert [each.shape for each in run(name, images[:0])] == [each[:0].shape for each in run(name, images)]


@pytest.mark.parametrize(
    "name", sorted({*NAMED} - {"elastic", "five_crop", "ten_crop", "image_statistics", "threshold"})
)
@pytest.mark.parametrize("size", [(1, 9), (9, 1), (1, 1)], ids=str)
def test_a_one_pixel_axis(size, name, backend):
    """It gives what the same pixels give in a wider tensor's memory, and reads none of that."""
    around = backend.put(noise((3, 20, 20), dtype_for(name)))
    arguments = {"copy_make_border": (1, 2, 30, 4, "reflect"), "standardize": ([1, 2],)}.get(
        name, () if name.startswith("image_") else NAMED[name]
    )
    view = around[:, 5 : 5 + size[0], 5 : 5 + size[1]]
    results = [getattr(torch.ops.tvcuda, name)(each, *arguments) for each in (view, view.clone())]
    assert torch.equal(*results) and results[0].isfinite().all()


@every_operation
def test_autocast_reaches_nothing(name, backend):
    images = backend.put(noise((2, 3, 12, 14), torch.uint8 if name == "jpeg" else torch.float32))
    with torch.autocast(backend.device.type, torch.bfloat16):
        results = run(name, images)
    torch.testing.assert_close(results, run(name, images), rtol=0, atol=0)


MOVES = {
    "resize": lambda api, x: api.resize(x, [7, 9], Mode.NEAREST),
    "resized_crop": lambda api, x: api.resized_crop(x, -1, 1, 5, 3, [7, 9], Mode.NEAREST),
    "rotate": lambda api, x: api.rotate(x, 20.0),
    "affine": lambda api, x: api.affine(x, 20.0, [1, 0], 1.5, [0.0, 0.0]),
    "perspective": lambda api, x: api.perspective(
        x, [[0, 0], [5, 0], [5, 4], [0, 4]], [[1, 0], [5, 1], [4, 4], [0, 3]], Mode.NEAREST
    ),
    "pad": lambda api, x: api.pad(x, [1, 2], padding_mode="reflect"),
}


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("name", MOVES)
@pytest.mark.parametrize(
    ("api", "kind"),
    [(functional, tv_tensors.Mask), (stock, tv_tensors.Mask), (stock, torch.Tensor), (v1, torch.Tensor)],
    ids=["functional", "mask", "v2", "v1"],
)
def test_labels_never_pass_through_float32(api, kind, name, dtype, backend):
    small = backend.put(noise((2, 5, 6), torch.uint8) | 1)
    large = torch.iinfo(dtype).max - 255
    torch_tvcuda.enable()
    wanted = MOVES[name](api, small.as_subclass(kind)).to(dtype)
    result = MOVES[name](api, (small.to(dtype) + large).as_subclass(kind))
    assert type(result) is kind and torch.equal(result, torch.where(wanted > 0, wanted + large, 0))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int16, torch.int64], ids=str)
def test_a_wide_masks_fill(dtype, backend):
    mask, fill = tv_tensors.Mask(backend.put(torch.zeros(4, 4, dtype=dtype))), 1 if dtype == torch.bool else -100
    with backend.must_launch(2):
        results = functional.pad(mask, 1, fill), functional.rotate(mask, 45, expand=True, fill=fill)
    assert all(each[0, 0] == fill and each[2, 2] == 0 and each.dtype == dtype for each in results)


@pytest.mark.parametrize("api", [functional, stock], ids=["functional", "enabled"])
def test_the_rest_of_the_known_inputs(api, backend):
    torch_tvcuda.enable()
    assert (
        api.resize(tv_tensors.Mask(backend.put(torch.tensor([[16777217]], dtype=torch.int32))), [2, 2])
        .eq(16777217)
        .all()
    )
    assert api.normalize(backend.put(torch.ones(1, 1, 1)), [0.0, 1.0, 2.0], [1.0]).flatten().tolist() == [1, 0, -1]
    swapped = backend.put(noise((2, 3, 1, 8, 8), torch.uint8)).transpose(0, 1)
    assert torch.equal(api.jpeg(swapped, 50), api.jpeg(swapped.contiguous(), 50))
    for shape in [(0, 3, 4, 4), (2, 0, 4, 4)]:
        assert api.resize(backend.put(torch.empty(shape)), [2, 5]).shape == (*shape[:2], 2, 5)
    with pytest.raises(RuntimeError, match="size"):
        api.resize(backend.put(torch.ones(1, 4, 4)), [0, 3])
    many = backend.put(
        torch.tensor([1, 2, 3], dtype=torch.uint8).repeat(70_000 if backend.name != "emulated" else 9, 1, 1, 1)
    )
    assert api.pad(many, [1, 0], padding_mode="reflect")[-1].flatten().tolist() == [2, 1, 2, 3, 2]


def test_v1_has_the_right_values_too(backend):
    torch_tvcuda.enable()
    for dtype, top in ((torch.uint8, 255), (torch.int16, 32767)):
        assert v1.convert_image_dtype(backend.put(torch.ones(1, 1, 1, dtype=torch.float16)), dtype).item() == top
        assert v1.autocontrast(backend.put(torch.tensor([[[10, 20, 30]]], dtype=dtype))).max() == top
    stripes = backend.put((torch.arange(224) % 2).bfloat16().repeat(1, 9, 1))
    for each in (stripes, stripes.clone().requires_grad_()):
        assert torch.equal(v1.affine(each, 0.0, [0, 0], 1.0, [0.0, 0.0]), stripes)


@pytest.mark.parametrize("fill", [-1, 300, (-10, 2, 256.5)], ids=str)
@pytest.mark.parametrize("mode", [Mode.NEAREST, Mode.BILINEAR], ids=str)
@pytest.mark.parametrize("api", [v2, transforms], ids=["v2", "v1"])
def test_a_warps_fill_wraps_in_uint8(api, mode, fill, backend):
    images, turn = noise((2, 3, 20, 24), torch.uint8), api.RandomRotation((31, 31), mode, fill=fill)
    wanted, images = turn(images)[..., 0, 0], backend.put(images)
    with torch_tvcuda.enable(), backend.must_launch(int(mode == Mode.NEAREST)):
        assert torch.equal(turn(images)[..., 0, 0].cpu(), wanted)
    assert torch.equal(torch_tvcuda.Compose([turn], per_sample=True)(images)[..., 0, 0].cpu(), wanted)
