"""Each vectorised sampler has the distribution of torchvision's own draw."""

import math
from unittest import mock

import emulator
import pytest
import torch
from replay import params_of
from torch.utils._pytree import tree_leaves
from torchvision.transforms import v2

from torch_tvcuda.drivers.batch.batch import Batch
from torch_tvcuda.drivers.batch.draws import BatchDraws
from torch_tvcuda.drivers.rules import RULES, Rule
from torch_tvcuda.engine.constants import BOX_UNIFORMS
from torch_tvcuda.transforms.policies import POLICY_OPERATIONS

COUNT = 3000
# Kolmogorov and Smirnov's bound, which two samples of one distribution pass once in a million.
BOUND = math.sqrt(math.log(2e6) / COUNT)

CASES = [
    (v2.RandomResizedCrop(8), (375, 500)),
    (v2.RandomResizedCrop(8), (40, 330)),  # most attempts are rejected
    (v2.RandomResizedCrop(8, (0.9, 1), (0.5, 0.8)), (50, 55)),  # the fallback for a wide image, mostly
    (v2.RandomResizedCrop(8, (0.9, 1), (1.5, 2)), (90, 55)),  # and for a tall one
    (v2.RandomResizedCrop(8, (0.01, 0.1)), (3, 4)),  # sides that round to zero
    (v2.RandomErasing(), (60, 80)),
    (v2.RandomErasing(scale=(0.3, 0.9)), (9, 80)),
    (v2.RandomCrop(8), (9, 30)),
    (v2.RandomCrop((20, 9), (1, 2, 3, 4), pad_if_needed=True), (9, 30)),
    (v2.RandomZoomOut(), (9, 30)),
    (v2.ScaleJitter((100, 60)), (37, 50)),
    (v2.RandomShortestSize([20, 33, 50], 60), (37, 50)),
    (v2.RandomResize(4, 9), (37, 50)),
    (v2.RandomRotation((-10, 50)), (9, 9)),
    (v2.RandomAffine(20, (0.1, 0.3), (0.5, 2), (-3, 5, 1, 9)), (37, 50)),
    (v2.RandomAffine(20, shear=4), (37, 50)),
    (v2.RandomPerspective(0.6), (37, 50)),
    (v2.ColorJitter(0.4, None, (0.1, 3), 0.2), (9, 9)),
    (v2.RandomPhotometricDistort(p=0.3), (9, 9)),
    (v2.RandomChannelPermutation(), (9, 9)),
    (v2.GaussianBlur(3), (9, 9)),
    (v2.JPEG((3, 7)), (9, 9)),
    (v2.RandomChoice([v2.Identity() for _ in range(3)], [5, 1, 3]), (9, 9)),
    (v2.RandomOrder([v2.Identity() for _ in range(3)]), (9, 9)),
    (v2.RandAugment(), (224, 331)),
    (v2.TrivialAugmentWide(), (37, 50)),
    *((v2.AutoAugment(policy), (37, 50)) for policy in v2.AutoAugmentPolicy),
]


def slots_of(slots):
    """As one number a slot, so that operation and magnitude are compared together."""
    slots = [(POLICY_OPERATIONS.index(slot[0]) if isinstance(slot[0], str) else slot[0], slot[1]) for slot in slots]
    numbers = [1000 * operation + round(magnitude, 2) for operation, magnitude in slots if operation]
    return {"slots": [*numbers, 0, 0][:2]}


def their_draw(transform, size):
    image = torch.empty(3, *size, device="meta")
    if hasattr(transform, "_AUGMENTATION_SPACE"):
        slots = []
        transform._apply_image_or_video_transform = lambda image, *slot, **_: (slots.append(slot), image)[1]
        transform(image)
        return slots_of(slots)
    if hasattr(transform, "transforms"):
        order = []
        type(transform)([lambda _, n=n: order.append(n) for n in range(3)], *filter(None, [vars(transform).get("p")]))(
            0
        )
        return {"index": order[0], "order": order}
    params = transform.make_params([image])
    if params.get("v", 0) is None:
        params.update(h=0, w=0)
    params["permutes"] = params.get("channel_permutation") is not None
    if params.get("channel_permutation", 0) is None:
        params["channel_permutation"] = [0, 1, 2]
    return {key: value.tolist() if isinstance(value, torch.Tensor) else value for key, value in params.items()}


SAMPLERS = {kind: rule.draw_many for kind, rule in RULES.items() if type(rule).draw_many is not Rule.draw_many}


def distance(transform, size, source, as_list=False):
    sides = [torch.full((COUNT,), side, dtype=torch.int32) if as_list else side for side in size]
    drawn = SAMPLERS[type(transform)](transform, source, *sides)
    ours = [params_of(drawn, index) for index in range(COUNT)]
    ours = [slots_of(each["slots"]) if "slots" in each else each for each in ours]
    theirs = [their_draw(transform, size) for _ in range(COUNT)]
    tables = []
    for draws in (ours, theirs):
        rows = [tree_leaves([draw[key] for key in ours[0]]) for draw in draws]
        table = torch.tensor([[-9 if value is None else value for value in row] for row in rows]).double()
        table = table.round(decimals=5)
        # Differences between parameters show whether they depend on each other.
        tables.append(torch.cat([table, table - table.roll(1, 1), table - table.roll(2, 1)], 1).T.contiguous())
    values = torch.cat(tables, 1)
    shares = [torch.searchsorted(table.sort().values, values, right=True) / COUNT for table in tables]
    return (shares[0] - shares[1]).abs().max()


def test_every_sampler_is_compared():
    assert {type(transform) for transform, _ in CASES} == set(SAMPLERS)


@pytest.mark.parametrize("index", range(len(CASES)), ids=[type(case[0]).__name__ for case in CASES])
def test_the_distribution_is_torchvisions(index):
    assert distance(*CASES[index], BatchDraws(COUNT), as_list=index % 2 == 1) < BOUND


class Loaded(BatchDraws):
    def unit(self, *each):
        unit = super().unit(*each)
        unit[..., :: 2 if each else 1] **= 1.8
        return unit


@pytest.mark.parametrize("kind", SAMPLERS, ids=lambda kind: kind.__name__)
def test_a_biased_sampler_is_caught(kind):
    transform, size = next(case for case in CASES if type(case[0]) is kind)
    assert distance(transform, size, Loaded(COUNT)) > BOUND


@pytest.mark.parametrize("bias", [{"scale": (0.15, 1)}, {"ratio": (1.1, 4 / 3)}], ids=str)
def test_a_crop_that_is_accepted_too_rarely_is_caught(bias):
    sampler = SAMPLERS[v2.RandomResizedCrop]
    biased = lambda _, *arguments: sampler(v2.RandomResizedCrop(8, **bias), *arguments)  # noqa: E731
    with mock.patch.dict(SAMPLERS, {v2.RandomResizedCrop: biased}):
        assert distance(*CASES[1], BatchDraws(COUNT)) > BOUND


def test_chances():
    assert abs(Batch.draw_whether(mock.Mock(draws=BatchDraws(100_000)), mock.Mock(p=0.3)).float().mean() - 0.3) < 0.007


@pytest.mark.parametrize("erases", [False, True])
def test_the_cuda_kernel_draws_the_hosts_boxes(erases):
    arguments = torch.rand(300, BOX_UNIFORMS), torch.randint(1, 90, (300, 2)).int(), (0.1, 1), (0.5, 2), erases
    assert torch.equal(emulator.operators().draw_boxes(*arguments), torch.ops.tvcuda.draw_boxes(*arguments))
