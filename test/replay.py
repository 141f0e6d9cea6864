"""Records what a per-sample pipeline draws, and gives each sample's draws to torchvision's own transforms."""

import contextlib
import copy
import math
import random
from unittest import mock

import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten
from torchvision.transforms import v2
from torchvision.transforms.v2._transform import _RandomApplyTransform

from torch_tvcuda.check.cases import ARRANGEMENTS, noise
from torch_tvcuda.drivers.batch.batch import Batch
from torch_tvcuda.drivers.batch.draws import BatchDraws
from torch_tvcuda.transforms.policies import POLICY_OPERATIONS

POLICIES = (v2.AutoAugment, v2.RandAugment, v2.TrivialAugmentWide)


def ragged(count, dtype=torch.uint8, frames=(), sides=(12, 40), seed=0):
    choose = random.Random(seed)
    shapes = [(*frames, 3, choose.randint(*sides), choose.randint(*sides)) for _ in range(count)]
    return [choose.choice(list(ARRANGEMENTS.values()))(noise(shape, dtype)) for shape in shapes]


@contextlib.contextmanager
def recorded():
    """Yields a dict from a transform's id and the kind of draw to its draws, in order."""
    log = {}

    def spy(function, key):
        def draw(batch, transform):
            result = function(batch, transform)
            log.setdefault((id(transform), key), []).append(result)
            return result

        return draw

    def normal(*arguments, draw=BatchDraws.normal):
        log.setdefault("normal", []).append(draw(*arguments))
        return log["normal"][-1]

    with (
        mock.patch.object(Batch, "draw", spy(Batch.draw, "params")),
        mock.patch.object(Batch, "draw_whether", spy(Batch.draw_whether, "applies")),
        mock.patch.object(BatchDraws, "normal", normal),
    ):
        yield log


def params_of(drawn, index):
    """One image's draw, in the form of make_params."""
    own = tree_map_only(torch.Tensor, lambda values: values[index].item(), drawn)
    return {key: None if isinstance(value, float) and math.isnan(value) else value for key, value in own.items()}


def replayed(transforms, sample, index, log):
    return _Replay(index, {key: iter(draws) for key, draws in log.items()}).walk(transforms, sample, True)


class _Replay:
    def __init__(self, index, draws):
        self.index, self.draws = index, draws

    def walk(self, transforms, sample, active):
        """A batch draws even for the samples that a transform leaves out."""
        for transform in transforms:
            applies = active
            if isinstance(transform, (v2.RandomApply, _RandomApplyTransform)) and transform.p < 1:
                if transform.p == 0:
                    continue
                applies &= bool(next(self.draws[id(transform), "applies"])[self.index])
            drawn = next(self.draws.get((id(transform), "params"), iter([{}])))
            params = params_of(drawn, self.index)
            if isinstance(transform, (v2.RandomChoice, v2.RandomOrder)):
                for chosen in params.get("order", [params.get("index")]):
                    for number, part in enumerate(transform.transforms):
                        sample = self.walk([part], sample, applies and number == chosen)
            elif isinstance(transform, (v2.Compose, v2.RandomApply)):
                sample = self.walk(transform.transforms, sample, applies)
            elif applies:
                sample = self.apply(transform, sample, params)
        return sample

    def apply(self, transform, sample, params):
        if isinstance(transform, POLICIES):
            for operation, magnitude in params["slots"]:
                name = POLICY_OPERATIONS[operation]
                sample = transform._apply_image_or_video_transform(
                    sample, name, magnitude, transform.interpolation, transform._fill
                )
            return sample
        leaves, tree = tree_flatten(sample)
        needed = transform._needs_transform_list(leaves)
        if isinstance(transform, v2.RandomCrop):
            size = dict(zip(("height", "width"), transform.size))
            params = {**params, **size, "needs_pad": any(params["padding"]), "needs_crop": True}
        elif isinstance(transform, v2.RandomErasing):
            params["v"] = torch.tensor(transform.value)[:, None, None]
        elif isinstance(transform, v2.RandomGrayscale):
            params = transform.make_params(leaves)
        elif type(transform).forward not in (v2.Transform.forward, _RandomApplyTransform.forward):
            return copy.copy(transform)(sample)
        if not params.pop("permutes", True):
            params["channel_permutation"] = None
        elif v2.functional.get_dimensions(leaves[0])[0] == 1:
            params.update({key: [0] for key in params if key.endswith("permutation")})
        return tree_unflatten([transform.transform(x, params) if on else x for x, on in zip(leaves, needed)], tree)
