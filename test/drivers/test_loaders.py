"""DataLoader workers, and pipelines that are copied to them."""

import copy
import os
import pickle
from unittest import mock

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose
from torch_tvcuda.check.cases import noise
from torch_tvcuda.check.pipelines import PIPELINES


class Reporting:
    """Gives two augmented images, whether our kernel made the first, and how many threads that started."""

    def __init__(self):
        self.image = noise((3, 900, 1200), torch.uint8)
        self.stock = v2.Compose([v2.RandomResizedCrop(500), v2.CenterCrop(4)])
        self.seeded = Compose([v2.RandomResizedCrop(4)], generator=torch.Generator().manual_seed(0))

    def __len__(self):
        return 4

    def __getitem__(self, index):
        threads, families = len(os.listdir("/proc/self/task")), torch_tvcuda.engine.families
        with mock.patch.object(families, "call_boxed", wraps=families.call_boxed) as operator:
            first = self.stock(self.image)
        resamples = sum(call.args[0] is families.resample._handle for call in operator.call_args_list)
        return first, self.seeded(self.image), resamples, len(os.listdir("/proc/self/task")) - threads


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_workers_run_our_kernels_on_one_thread_with_their_own_draws(start, persistent):
    dataset = Reporting()
    torch_tvcuda.functional.resize(dataset.image, 1000)  # so that the parent has used its threads
    is_inherited = persistent
    torch_tvcuda.enable() if is_inherited else None
    loader = DataLoader(
        dataset,
        num_workers=2,
        worker_init_fn=None if is_inherited else torch_tvcuda.enable,
        multiprocessing_context=start,
        persistent_workers=persistent,
        timeout=120,
    )
    first, second, launches, new_threads = map(torch.cat, zip(*loader, *loader))
    assert launches.tolist() == [1] * 8 and not new_threads[:2].any()  # later, the loader starts threads of its own
    assert len(first.unique(dim=0)) == len(second.unique(dim=0)) == 8


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))], ids=["deepcopy", "pickle"]
)
def test_a_copy_has_its_own_generator_in_the_same_state(duplicate):
    pipeline = Compose(PIPELINES["SimCLR"].transforms, per_sample=True, generator=torch.Generator(), layout="NHWC")
    images = noise((3, 40, 50, 3), torch.uint8)
    pipeline(images)
    with torch_tvcuda.enable():
        other, stock = duplicate((pipeline, PIPELINES["eval"]))
    assert other.generator is not pipeline.generator and torch.equal(other(images), pipeline(images))
    assert torch.equal(stock(images.movedim(3, 1)), PIPELINES["eval"](images.movedim(3, 1)))
    views = duplicate([Compose([v2.RandomCrop(4)], generator=pipeline.generator) for _ in range(2)])
    assert views[0].generator is views[1].generator
