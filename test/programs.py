"""Random torchvision programs, and all that their caller can see of a run."""

import contextlib
import math
import random
import warnings
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_flatten, tree_leaves
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

from torch_tvcuda.check.cases import noise

MOVES, EXACT, ROUNDS_ONCE, CLOSE = range(4)  # how a step treats values; the third is exact except in half precision


# An older torchvision ignores nearest-exact for masks, as the reference lists.
NEAREST = [Mode.NEAREST] + [Mode.NEAREST_EXACT] * ("interpolation" in signature(v2.functional.resize_mask).parameters)


def _size(r):
    return [r.randint(6, 40), r.randint(6, 110)]


def _filter(r, nearest=NEAREST):
    return {
        "interpolation": r.choice([*nearest, Mode.BILINEAR, Mode.BILINEAR, Mode.BICUBIC]),
        "antialias": r.random() < 0.7,
    }


def _warp(r):
    return {"interpolation": r.choice([Mode.NEAREST, Mode.BILINEAR]), "fill": r.choice([0, 1])}


def _border(r):
    return {"fill": r.choice([0, 1]), "padding_mode": r.choice(["constant", "edge", "reflect", "symmetric"])}


def _dtype(r):
    return r.choice([torch.uint8, torch.float32, torch.float32])


# Each takes v1 or v2, and a random.Random.
STEPS = {
    "Resize": (EXACT, lambda t, r: t.Resize(r.choice([_size(r), r.randint(8, 40)]), **_filter(r))),
    # torchvision ignores nearest-exact for this one's masks.
    "RandomResizedCrop": (EXACT, lambda t, r: t.RandomResizedCrop(_size(r), (0.3, 1), **_filter(r, [Mode.NEAREST]))),
    "CenterCrop": (MOVES, lambda t, r: t.CenterCrop(_size(r))),
    "RandomCrop": (MOVES, lambda t, r: t.RandomCrop(r.randint(6, 14), r.choice([None, 2]), r.random() < 0.8)),
    "Pad": (MOVES, lambda t, r: t.Pad([r.randint(0, 7) for _ in range(4)], **_border(r))),
    "RandomHorizontalFlip": (MOVES, lambda t, r: t.RandomHorizontalFlip(0.8)),
    "RandomVerticalFlip": (MOVES, lambda t, r: t.RandomVerticalFlip(0.8)),
    "RandomErasing": (
        EXACT,
        lambda t, r: t.RandomErasing(0.9, value=r.choice([1, "random"]), inplace=r.random() < 0.5),
    ),
    "ConvertImageDtype": (EXACT, lambda t, r: t.ConvertImageDtype(_dtype(r))),
    "Normalize": (EXACT, lambda t, r: t.Normalize([0.0], [1.25], r.random() < 0.5)),
    "Grayscale": (ROUNDS_ONCE, lambda t, r: t.Grayscale(r.choice([1, 3]))),
    "brightness": (ROUNDS_ONCE, lambda t, r: t.ColorJitter(brightness=0.5)),
    "saturation": (ROUNDS_ONCE, lambda t, r: t.ColorJitter(saturation=0.5)),
    "hue": (EXACT, lambda t, r: t.ColorJitter(hue=0.3)),
    "contrast": (CLOSE, lambda t, r: t.ColorJitter(contrast=0.5)),
    "RandomInvert": (EXACT, lambda t, r: t.RandomInvert(0.8)),
    "RandomPosterize": (EXACT, lambda t, r: t.RandomPosterize(r.randint(1, 8), 0.8)),
    "RandomSolarize": (EXACT, lambda t, r: t.RandomSolarize(r.choice([0.5, 100]), 0.8)),
    "RandomEqualize": (EXACT, lambda t, r: t.RandomEqualize(0.8)),
    "RandomAutocontrast": (CLOSE, lambda t, r: t.RandomAutocontrast(0.8)),
    "RandomAdjustSharpness": (CLOSE, lambda t, r: t.RandomAdjustSharpness(r.uniform(0, 2), 0.8)),
    "GaussianBlur": (CLOSE, lambda t, r: t.GaussianBlur(r.choice([3, 5]))),
    "RandomRotation": (CLOSE, lambda t, r: t.RandomRotation(40, expand=r.random() < 0.3, **_warp(r))),
    "quarter turns": (CLOSE, lambda t, r: t.RandomRotation([r.choice([0, 90, 180, 270])] * 2, expand=True)),
    "RandomAffine": (CLOSE, lambda t, r: t.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), 9, **_warp(r))),
    "RandomPerspective": (CLOSE, lambda t, r: t.RandomPerspective(0.3, 0.8, Mode.BILINEAR)),
    "ElasticTransform": (CLOSE, lambda t, r: t.ElasticTransform(3.0, 1.0)),
    "TrivialAugmentWide": (CLOSE, lambda t, r: t.TrivialAugmentWide(interpolation=Mode.BILINEAR)),
    "Lambda": (MOVES, lambda t, r: t.Lambda(lambda image: image[...] if type(image) is torch.Tensor else image)),
}
V2_STEPS = STEPS | {
    "GaussianNoise": (ROUNDS_ONCE, lambda t, r: t.GaussianNoise()),
    "RandomChannelPermutation": (EXACT, lambda t, r: t.RandomChannelPermutation()),
    "RandomZoomOut": (MOVES, lambda t, r: t.RandomZoomOut(side_range=(1, 1.5))),
    "RGB": (MOVES, lambda t, r: t.RGB()),
    "JPEG": (EXACT, lambda t, r: t.JPEG((30, 90))),
    "ToDtype": (EXACT, lambda t, r: t.ToDtype(_dtype(r), True)),
    "ToImage": (MOVES, lambda t, r: t.ToImage()),
    "ToPureTensor": (MOVES, lambda t, r: t.ToPureTensor()),
}
# In half precision torchvision's own warps are wrong, its convolutions crawl and its casts to integers wrap.
IN_HALVES = [name for name, (kind, _) in V2_STEPS.items() if kind != CLOSE and "type" not in name.lower()]
IN_HALVES.remove("RandomEqualize")


def _interleaved(images):
    return images.movedim(-3, -1).contiguous().movedim(-1, -3)


def _cropped(arrange):
    return lambda images: arrange(torch.nn.functional.pad(images, [2, 3, 1, 0]))[..., 1:, 2:-3]


ARRANGEMENTS = {
    "planar": lambda images: images,
    "interleaved": _interleaved,
    "cropped": _cropped(lambda images: images),
    "cropped interleaved": _cropped(_interleaved),
    "decoded": lambda images: _interleaved(images[0])[None] if images.shape[:-3] == (1,) else _interleaved(images),
    "transposed": lambda images: images.mT.contiguous().mT,
    "channels outermost": lambda images: images.movedim(-3, 0).contiguous().movedim(0, -3),
    "stepped": lambda images: images.repeat_interleave(2, -1)[..., ::2],
}


class Program(NamedTuple):
    api: Any
    steps: list[Any]
    kinds: list[int]
    layout: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    container: str
    seed: int

    def inputs(self):
        images = ARRANGEMENTS[self.layout](noise(self.shape, self.dtype, self.seed))
        sides = self.shape[-2:]
        if self.container in ("Image", "Video"):
            return (images.as_subclass(getattr(tv_tensors, self.container)),)
        if self.container == "pair":
            return images, 3
        if self.container == "dict":
            boxes = tv_tensors.BoundingBoxes([[1.0, 2, 5, 6]], format="XYXY", canvas_size=sides)
            mask = tv_tensors.Mask(noise(sides, torch.uint8).to([torch.uint8, torch.int64][self.seed % 2]))
            return ({"name": "a", "image": tv_tensors.Image(images), "targets": [mask, boxes]},)
        return (images,)

    def whole(self):
        return self.api.Compose(self.steps)

    def step_by_step(self):
        def run(*inputs):
            for step in self.steps:
                result = step(*inputs)
                inputs = result if len(inputs) > 1 else (result,)
            return result

        return run

    def repeats_a_plane_of_a_lone_image(self):
        """There torchvision has a stride of 0 beside a batch of one, and its next step may take any order of memory."""
        repeats = any(type(step) is v2.Grayscale and step.num_output_channels == 3 for step in self.steps[:-1])
        return repeats and len(self.shape) > 3 and math.prod(self.shape[:-3]) == 1

    def tolerance(self, dtype):
        """From torchvision's values; or None, where a later step may widen a difference."""
        inexact = [kind == CLOSE or (kind == ROUNDS_ONCE and self.dtype.itemsize == 2) for kind in self.kinds]
        if not any(inexact):
            return 0
        if any(kind != MOVES for kind in self.kinds[inexact.index(True) + 1 :]):
            return None
        return {torch.uint8: 1, torch.float16: 2e-3, torch.bfloat16: 2.4e-2}.get(dtype, 1e-4)


def program_for(seed, names=None, most_steps=4):
    r = random.Random(seed)
    api = r.choice([v1, v2, v2])
    table = V2_STEPS if api is v2 else STEPS
    dtype = r.choice([torch.uint8] * 4 + [torch.float32] * 4 + [torch.float16, torch.bfloat16, torch.float64])
    known = [name for name in names or table if name in table and (dtype.itemsize != 2 or name in IN_HALVES)]
    chosen = r.choices(known, k=r.randint(1, most_steps))
    leading = r.choice([(), (), (), (1,), (2,), (2,), *[(2, 3), (1, 1)] * (api is v2)])
    shape = (*leading, r.choice([3, 3, 3, 3, 1, 4]), *_size(r))
    container = r.choice(["tensor", "tensor", "Image", "Video", "pair", "dict"]) if api is v2 else "tensor"
    layout = r.choice([*ARRANGEMENTS, "planar", "interleaved"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        steps = [table[name][1](api, r) for name in chosen]
    return Program(api, steps, [table[name][0] for name in chosen], layout, shape, dtype, container, seed)


class Run(NamedTuple):
    seen: dict[str, Any]  # all but the values
    tensors: list[torch.Tensor]  # the results, then the inputs as they are afterwards


def run_of(function, program, scope=contextlib.nullcontext):
    inputs = program.inputs()
    given = [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor)]
    torch.manual_seed(program.seed)
    try:
        with scope():
            leaves, tree = tree_flatten(function(*inputs))
    except Exception as error:
        return Run({"error": type(error), "message": str(error)}, [])
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    seen = {
        "tree": tree,
        "types": [(type(leaf), getattr(leaf, "dtype", leaf), getattr(leaf, "canvas_size", None)) for leaf in leaves],
        "shapes": [each.shape for each in tensors],
        "strides": [[stride for side, stride in zip(each.shape, each.stride()) if side > 1] for each in tensors],
        "aliases": [[each.untyped_storage() is other.untyped_storage() for other in given] for each in tensors],
        "generator": torch.get_rng_state().numpy().tobytes(),
    }
    return Run(seen, tensors + given)


def largest_difference(ours, theirs):
    apart = (ours.double() - theirs.double()).abs().nan_to_num(math.inf)
    return apart.masked_fill((ours == theirs) | (ours.isnan() & theirs.isnan()), 0).max().item()
