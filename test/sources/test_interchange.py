"""Other libraries' arrays, and layout=."""

import mmap
from collections import UserString
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from engine.test_operators import NAMED
from torch.utils._pytree import tree_leaves
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import noise
from torch_tvcuda.engine import families


def read_only(array, tmp_path):
    """In pages whose every write is a segmentation fault."""
    (tmp_path / "array").write_bytes(array.tobytes())
    with open(tmp_path / "array", "rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), array.dtype).reshape(array.shape)


class Labelled:
    """Shaped like a cvcuda.Tensor: it has a layout, which is no string, and only its cuda() speaks DLPack."""

    def __init__(self, array, layout):
        self.shape, self.layout = array.shape, UserString(layout)
        shared = {name: getattr(array, name) for name in ("__dlpack__", "__dlpack_device__", "shape", "strides")}
        self.cuda = lambda: SimpleNamespace(**shared)


@pytest.mark.parametrize("layout", [None, "CHW", "NCHW", "HWC", "NHWC"])
@pytest.mark.parametrize("name", sorted({*NAMED} - {"standardize"}))
def test_every_function_takes_a_read_only_array_and_keeps_its_layout(name, layout, tmp_path):
    images = noise((2, 3, 12, 14)[-len(layout or "CHW") :], torch.uint8 if name == "jpeg" else torch.float32)
    last = layout in ("HWC", "NHWC")
    array = read_only((images.movedim(-3, -1) if last else images).numpy(), tmp_path)
    keywords = dict(
        zip([each.name for each in getattr(torch.ops.tvcuda, name).default._schema.arguments[1:]], NAMED[name])
    )
    keywords |= {"perspective": {"startpoints": None, "endpoints": None}}.get(name, {})
    keywords |= {"inplace": True} if name in ("erase", "normalize") else {}
    function = getattr(functional, name)
    results = function(array, **keywords, layout=layout)
    for result, wanted in zip(tree_leaves(results), tree_leaves(function(images, **keywords)), strict=True):
        is_image = not name.startswith("image_")
        assert torch.equal(result, wanted.movedim(-3, -1) if last and is_image else wanted)
        assert result.is_contiguous() or not last
    for result in tree_leaves(results):
        result.zero_()


def test_the_kernel_reads_the_arrays_own_memory():
    array = np.zeros((9, 9, 3), np.uint8)
    array.flags.writeable = False
    for function in (
        lambda: functional.resize(array, 5, layout="HWC"),
        lambda: Compose([v2.Resize(5)], layout="HWC")(array),
    ):
        with mock.patch.object(families, "call_boxed", wraps=families.call_boxed) as resample:
            assert function().shape == (5, 5, 3)
        assert resample.call_args.args[0] is families.resample._handle
        assert resample.call_args.args[1].data_ptr() == array.ctypes.data


def test_a_writable_array_is_changed_only_when_asked():
    array = np.ones((4, 4, 3), np.float32)
    functional.normalize(array, [1, 2, 3], [1], layout="HWC")
    assert (array == 1).all()
    functional.normalize(array, [1, 2, 3], [1], inplace=True, layout="HWC")
    assert array[3, 3].tolist() == [0, -1, -2]


def test_reversed_axes():
    array = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)[::-1, :, ::-1]
    assert np.array_equal(functional.horizontal_flip(array, layout="HWC"), array[:, ::-1])


def test_layout_is_carried_or_given_but_never_guessed():
    array = np.zeros((8, 6, 3), np.uint8)
    assert functional.resize(array, [4, 5]).shape == (8, 4, 5)
    assert functional.resize(Labelled(array, "HWC"), [4, 5]).shape == (4, 5, 3)
    assert Compose([v2.Resize((4, 5))])(Labelled(array, "HWC")).shape == (4, 5, 3)
    assert functional.standardize(array, (0, 1), layout="HWC").shape == (8, 6, 3)
    with pytest.raises(ValueError, match="the input says that it is 'HWC'"):
        functional.invert(Labelled(array, "HWC"), layout="CHW")


def test_a_cvcuda_tensor_serves_wherever_an_array_does():
    array, positions = noise((8, 6, 3), torch.uint8).numpy(), (noise((4, 5, 2), torch.float32) * 5).numpy()
    pipeline = Compose([v2.Resize((4, 5))], per_sample=True)
    for call in (
        lambda wrap, **layout: functional.image_sum(wrap(array), wrap(np.array([1, 2, 3, 4])), **layout),
        lambda wrap, **layout: functional.remap(wrap(array), wrap(positions), **layout),
        lambda wrap, **layout: functional.standardize(wrap(array), (0, 1), **layout),
        lambda wrap, **layout: pipeline([wrap(array), wrap(array[1:])], **layout),
    ):
        assert torch.equal(call(lambda each: Labelled(each, "HWC")), call(lambda each: each, layout="HWC"))
    assert len(torch_tvcuda.explain(pipeline, [Labelled(array, "HWC")]).launches) == 1


@pytest.mark.parametrize("per_sample", [False, True])
def test_compose_never_writes_a_read_only_array(per_sample, tmp_path):
    images = noise((2, 3, 8, 9), torch.float32)
    array = read_only(images.movedim(1, -1).numpy(), tmp_path)
    for transform in (
        v2.Normalize([1], [2], inplace=True),
        v2.Lambda(torch.neg_, torch.Tensor),
        v2.CenterCrop(4),
        v2.Identity(),
    ):
        result, label = Compose([transform], per_sample=per_sample)(array, 7, layout="NHWC")
        assert label == 7 and result.is_contiguous() and torch.equal(result.movedim(-1, 1), transform(images.clone()))
        result.zero_()


def test_a_list_of_arrays_becomes_one_batch_in_one_launch(cpu):
    arrays = [np.full((9 + index, 12, 3), index, np.uint8) for index in range(4)]
    pipeline = Compose([v2.RandomResizedCrop(5), v2.ToDtype(torch.float32)], per_sample=True, layout="HWC")
    with cpu.must_launch(1):
        batch = pipeline(arrays)
    assert batch.shape == (4, 5, 5, 3) and batch.is_contiguous() and batch[:, 0, 0, 0].tolist() == [0, 1, 2, 3]
    assert len(torch_tvcuda.explain(pipeline, arrays).launches) == 1


def test_a_pipeline_that_converts_arrays_itself_still_does():
    assert Compose([v2.ToImage(), v2.CenterCrop(4)])(np.zeros((8, 6, 3), np.uint8)).shape == (3, 4, 4)


@pytest.mark.parametrize(
    ("array", "layout", "error", "message"),
    [
        (np.zeros((4, 4), np.uint8), None, ValueError, "rank 2"),
        (np.zeros((2, 4, 4, 3), np.uint8), "HWC", ValueError, "rank 4 cannot have layout HWC"),
        (np.zeros((4, 4, 3), np.uint8), "WHC", ValueError, "got 'WHC'"),
        (Labelled(np.zeros((4, 4, 3), np.uint8), "NWC"), None, ValueError, "got 'NWC'"),
        (np.zeros((4, 4, 3), "datetime64[s]"), "HWC", TypeError, r"datetime64\[s\]"),
        (np.zeros((4, 4, 3), ">f4"), "HWC", TypeError, ">f4"),
        ("a path", "HWC", TypeError, "got str"),
    ],
)
def test_errors(array, layout, error, message):
    for function in (functional.invert, functional.image_sum, Compose([v2.RandomInvert()])):
        with pytest.raises(error, match=message):
            function(array, layout=layout)
