import pickle

import pytest
import torch
from torchvision.transforms import v2

from torch_tvcuda import Compose, functional

IMAGES = torch.randint(0, 256, (48, 3, 256, 256), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
MAKERS = {
    "functional": lambda images: functional.to_dtype(images, torch.float32, scale=True),
    "per sample": Compose([v2.RandomHorizontalFlip(0), v2.ToDtype(torch.float32, scale=True)], per_sample=True),
}
each_maker = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def wanted(images):
    return v2.functional.to_dtype(images, torch.float32, scale=True)


@each_maker
def test_a_large_result_takes_the_memory_of_one_that_was_freed(make):
    address = make(IMAGES).data_ptr()
    others = [torch.empty(IMAGES.shape) for _ in range(3)]  # which would take it from malloc
    assert address not in [each.data_ptr() for each in others]
    result = make(~IMAGES)
    assert result.data_ptr() == address and torch.equal(result, wanted(~IMAGES))


@each_maker
@pytest.mark.parametrize("hold", [lambda result: result[5], torch.Tensor.numpy, torch.Tensor.__dlpack__])
def test_memory_that_is_still_held_is_never_reused(make, hold):
    result = make(IMAGES)
    address, held = result.data_ptr(), hold(result)
    del result
    later = [make(~IMAGES) for _ in range(4)]
    assert address not in [each.data_ptr() for each in later]
    held = torch.from_dlpack(held)
    assert torch.equal(held, wanted(IMAGES if held.dim() == 4 else IMAGES[5]))


@each_maker
def test_a_recycled_result_is_an_ordinary_tensor(make):
    result = make(IMAGES)
    assert result._base is None and torch.equal(pickle.loads(pickle.dumps(result)), wanted(IMAGES))
    assert torch.equal(result.resize_(49, 3, 256, 256)[:48], wanted(IMAGES))
    assert torch.equal(result.share_memory_()[:48], wanted(IMAGES))
