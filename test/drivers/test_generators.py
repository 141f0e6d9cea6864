"""With generator=, its state decides every draw."""

import copy
import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import v2
from torchvision.tv_tensors import Mask

from torch_tvcuda import Compose
from torch_tvcuda.check.cases import noise

IMAGE = noise((3, 40, 50), torch.uint8)


class Reseeding:
    """Seeds the generator before an image, and again before its mask."""

    def __init__(self, per_sample):
        self.generator = torch.Generator().manual_seed(0)
        self.crop = Compose([v2.RandomCrop(8)], generator=self.generator, per_sample=per_sample)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        crops = []
        for picture in (IMAGE[None], Mask(IMAGE[None])):
            self.generator.manual_seed(index)
            crops.append(self.crop(picture if type(picture) is Mask or not self.crop.per_sample else picture[0]))
        return crops[0].reshape(3, 8, 8), crops[1].reshape(3, 8, 8)


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize("per_sample", [False, True])
def test_seeding_in_a_worker_decides_the_draws(per_sample, start):
    [(images, masks)] = DataLoader(Reseeding(per_sample), 8, num_workers=1, multiprocessing_context=start, timeout=120)
    assert torch.equal(images, masks) and len(images.unique(dim=0)) == 8
    assert torch.equal(images, next(iter(DataLoader(Reseeding(per_sample), 8)))[0])


def test_so_does_a_generator_that_is_made_there():
    def crop(seed):
        return Compose([v2.RandomCrop(8)], generator=torch.Generator().manual_seed(seed))(IMAGE)

    loader = DataLoader(range(3), None, num_workers=1, collate_fn=crop, multiprocessing_context="fork", timeout=120)
    assert all(torch.equal(ours, crop(seed)) for seed, ours in enumerate(loader))


@pytest.mark.parametrize("drawn", [0, 1, 623, 624, 700])
def test_the_mark_of_an_inherited_state_changes_no_draw(drawn):
    generator = torch.Generator().manual_seed(1)
    torch.rand(drawn, generator=generator)
    twin = generator.clone_state()
    Compose([v2.Identity()], generator=generator)._stream.mark_as_inherited()
    assert not torch.equal(generator.get_state(), twin.get_state())
    assert torch.equal(torch.rand(2000, generator=generator), torch.rand(2000, generator=twin))


def timm_training():
    return pytest.importorskip("timm.data").create_transform(16, is_training=True, re_prob=0.5)


OTHERS = {
    "timm": timm_training,
    "v1's choice": lambda: transforms.RandomChoice([transforms.Pad(2, fill / 9) for fill in range(9)]),
    "v1's order": lambda: transforms.RandomOrder([transforms.Pad(1, fill / 9) for fill in range(9)]),
    "dropout": torch.nn.Dropout,
    "dropout of channels": lambda: torch.nn.Sequential(torch.nn.Dropout1d(), torch.nn.AlphaDropout()),
    "NumPy": lambda: lambda image: image + np.random.rand(),
}


def global_states():
    return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()


@pytest.mark.parametrize("per_sample", [False, True])
@pytest.mark.parametrize("name", OTHERS)
def test_draws_that_take_no_generator(name, per_sample):
    generator, runs = torch.Generator(), []
    pipeline = Compose([OTHERS[name]()], generator=generator, per_sample=per_sample)
    for seed in range(2):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed), generator.manual_seed(7)
        random.gauss(0, 1), np.random.randn()  # each keeps a second value
        before = global_states()
        runs.append(torch.stack([pipeline(IMAGE[None] / 255 if per_sample else IMAGE / 255) for _ in range(8)]))
        assert global_states() == before
    assert torch.equal(*runs) and len(runs[0].unique(dim=0)) > 3


def test_a_step_that_draws_nothing_leaves_torchvisions_sequence():
    steps = [v2.RandomCrop(20), v2.Lambda(abs), v2.RandomCrop(4)]
    pipeline = Compose(steps, generator=torch.Generator().manual_seed(0))
    assert all(torch.equal(pipeline(IMAGE), v2.Compose(steps)(IMAGE)) for _ in range(3))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))], ids=["deepcopy", "pickle"]
)
def test_a_copy_of_both_has_one_generator(duplicate):
    dataset = Reseeding(False)
    other = duplicate(dataset)
    assert other.crop.generator is other.generator is not dataset.generator
    assert all(map(torch.equal, other[3], dataset[3]))


@pytest.mark.parametrize("step", [v2.RandomErasing(0.7, value="random"), v2.GaussianNoise()], ids=["erasing", "noise"])
def test_compiled_draws_what_eager_does(step, hardware):
    torch.compiler.reset()
    generator, images = torch.Generator(), hardware.put(noise((6, 3, 20, 24), torch.float32))
    pipeline, runs = Compose([step, v2.RandomCrop(16)], per_sample=True, generator=generator), []
    for function in (pipeline, torch.compile(pipeline, fullgraph=True, backend="aot_eager")):
        generator.manual_seed(3)
        runs.append(torch.stack([function(images) for _ in range(8)]))
    assert torch.equal(*runs)
