"""collate() carries ragged samples out of loader workers in one buffer each."""

import pytest
import torch
from drivers.test_targets import assert_samples_match, target_of
from replay import ragged
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from torch_tvcuda import Compose, Packed, collate


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_gives_one_buffer_that_a_pipeline_takes(workers, hardware):
    images = ragged(8)
    loader = DataLoader(
        list(zip(images, range(8))), 4, num_workers=workers, collate_fn=collate, pin_memory=hardware.is_gpu
    )
    pipeline = Compose([v2.Resize((8, 8))], per_sample=True)
    for packed, labels in loader:
        own = [images[label] for label in labels]
        assert isinstance(packed, Packed) and len(packed) == 4 and all(map(torch.equal, packed, own))
        assert {image.untyped_storage().data_ptr() for image in packed} == {packed.buffer.data_ptr()}
        assert packed.buffer.nbytes < sum(image.nbytes + 16 for image in own)
        assert packed.buffer.is_pinned() == hardware.is_gpu
        with hardware.must_launch(1):
            result, same_labels = pipeline([packed.to(hardware.device, non_blocking=True), labels])
        assert torch.equal(result, pipeline([image.to(hardware.device) for image in own])) and same_labels is labels


def test_a_loader_pins_it_through_its_own_method(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor + 1)
    packed = collate(ragged(3))
    assert torch.equal(torch.utils.data._utils.pin_memory.pin_memory(packed)[1], packed[1] + 1)


def test_targets_keep_their_types():
    samples = [(image, target_of(image, index)) for index, image in enumerate(ragged(3))]
    [(images, targets)] = DataLoader(samples, 3, num_workers=1, collate_fn=collate)
    flip = v2.RandomHorizontalFlip(1)
    images, targets = Compose([flip], per_sample=True)(images, targets)
    for index, sample in enumerate(samples):
        assert_samples_match((images[index], {key: part[index] for key, part in targets.items()}), flip(sample), 0)


def test_an_odd_sample_is_named():
    with pytest.raises(TypeError, match=r"item 1 of the samples\[0\] has dtype torch.float32"):
        collate([(torch.zeros(3, 2, 2, dtype=torch.uint8), 0), (torch.zeros(3, 2, 2), 1)])
