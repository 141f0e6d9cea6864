"""Random shapes, strides, dtypes, arguments and pipelines.

TVCUDA_EXAMPLES=45000 is the long mode: that many for each test of a function, a share of it for the slower tests.
"""

import functools
import os

import emulator
import torch
from conftest import Backend
from drivers.test_per_sample import OTHERS, TRANSFORMS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from replay import recorded, replayed
from torch._subclasses.fake_tensor import FakeTensorMode
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import torch_tvcuda
from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import FILTERS, Case, noise
from torch_tvcuda.check.reference import expected, mismatch
from torch_tvcuda.engine.constants import DTYPES

EXAMPLES = int(os.environ.get("TVCUDA_EXAMPLES", 1000))


def often(share=1):
    return settings(
        max_examples=EXAMPLES // share,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def strided(shape, dtype, order, steps, offset, seed):
    """Noise in memory whose dimensions come in any order, with gaps, from any offset."""
    strides, span = [0] * len(shape), 1
    for dim in order:
        step, gap = steps[dim]
        strides[dim] = span * step
        span = strides[dim] * shape[dim] + gap
    return torch.zeros(offset + span, dtype=dtype).as_strided(shape, strides, offset).copy_(noise(shape, dtype, seed))


def images(dtypes=tuple(DTYPES), channels=(1, 3), least=1):
    def build(random):
        shape = (*random.choice([(), (), (2,), (2, 1)]), random.choice(channels))
        shape += tuple(random.choice([random.randint(least, least + 8), random.randint(least, 150)]) for _ in "yx")
        planar = list(range(len(shape)))[::-1]
        order = random.choice([planar, [planar[2], *planar[:2], *planar[3:]], random.sample(planar, len(planar))])
        steps = [random.choice([(1, 0)] * 6 + [(2, 0), (1, 3), (1, 16)]) for _ in shape]
        return strided(shape, random.choice(dtypes), order, steps, random.randint(0, 17), random.randint(0, 99))

    return st.randoms(use_true_random=True).map(build)


sides, offsets, factors = st.integers(1, 170), st.integers(-20, 40), st.floats(0, 3, width=32, allow_subnormal=False)
sizes = st.lists(sides, min_size=2, max_size=2)
fills = st.sampled_from([None, [0.0], [1.0]])
warping = {"interpolation": st.sampled_from([Mode.NEAREST, Mode.BILINEAR]), "fill": fills}


def case(name, **arguments):
    return st.fixed_dictionaries(arguments).map(lambda drawn: Case(name, drawn))


def filtered(name, **arguments):
    return st.builds(
        lambda drawn, options: Case(name, drawn | options), st.fixed_dictionaries(arguments), st.sampled_from(FILTERS)
    )


# Copies and arithmetic that are the same on every backend.
SHARED = st.one_of(
    case(
        "crop",
        top=st.integers(-20, 0),
        left=st.integers(-20, 0),
        height=st.integers(21, 170),
        width=st.integers(21, 170),
    ),
    case("center_crop", output_size=sizes),
    case("pad", padding=st.lists(st.integers(0, 40), min_size=4, max_size=4), fill=fills),
    case("pad", padding=st.lists(st.integers(0, 40), min_size=2, max_size=2), padding_mode=st.just("edge")),
    *map(case, ["horizontal_flip", "vertical_flip", "invert", "autocontrast", "equalize", "rgb_to_grayscale"]),
    case("to_dtype", dtype=st.sampled_from(list(DTYPES)), scale=st.just(True)),
    case("adjust_brightness", brightness_factor=factors),
    case("adjust_saturation", saturation_factor=factors),
    case("adjust_sharpness", sharpness_factor=factors),
    case("adjust_hue", hue_factor=st.floats(-0.5, 0.5, width=32)),
    case("posterize", bits=st.integers(0, 8)),
    case("solarize", threshold=st.floats(0, 1, width=16)),
    case("erase", i=offsets, j=offsets, h=sides, w=sides, v=st.just(torch.ones(1, 1, 1))),
    case(
        "rotate",
        angle=st.integers(-4000, 4000).map(lambda tenths: tenths / 10 + 0.013),
        expand=st.booleans(),
        **warping,
    ),
    case(
        "affine",
        angle=st.floats(-180, 180),
        translate=st.lists(offsets, min_size=2, max_size=2),
        scale=st.floats(0.5, 3),
        shear=st.lists(st.floats(-30, 30), min_size=2, max_size=2),
        interpolation=st.just(Mode.BILINEAR),
        fill=fills,
    ),
)
ANY = SHARED | st.one_of(
    # torchvision is wrong at a width of 1.
    filtered("resize", size=st.lists(st.integers(2, 170), min_size=2, max_size=2)),
    filtered(
        "resized_crop",
        top=st.integers(-5, 0),
        left=st.integers(-5, 0),
        height=st.integers(6, 99),
        width=st.integers(6, 99),
        size=st.just([9, 31]),
    ),
    case("adjust_contrast", contrast_factor=factors),
    case("adjust_gamma", gamma=factors),
    case(
        "gaussian_blur",
        kernel_size=st.sampled_from([[1, 3], [3, 3], [3, 1]]),
        sigma=st.lists(st.floats(0.1, 5), min_size=2, max_size=2),
    ),
)


@often()
@given(ANY, images(least=2))
def test_each_function_is_within_its_promise_of_torchvision(case, images):
    before = images.clone()
    with Backend("cpu").launches() as called:
        actual = case.run(functional, images)
    assert called or actual.untyped_storage() is images.untyped_storage()
    assert mismatch(case, images, actual, expected(case, images, False), False) is None
    assert torch.equal(images, before)


@often(20)
@given(SHARED, images())
def test_the_emulated_kernels_equal_the_cpus(case, images):
    with emulator.emulated():
        actual = case.run(functional, images)
    assert torch.equal(actual, case.run(functional, images))


@often()
@given(ANY, images())
def test_a_fake_has_the_shape_and_strides_of_the_result(case, images):
    real = case.run(functional, images)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = getattr(functional, case.name)(mode.from_tensor(images), **case.arguments)
    kept = lambda each: [stride for size, stride in zip(each.shape, each.stride()) if size > 1]  # noqa: E731
    assert (fake.shape, fake.dtype, kept(fake)) == (real.shape, real.dtype, kept(real))


# Those that take any size from 12 x 12 and leave one.
STEPS = [row[0] for row in TRANSFORMS if min(getattr(row[0], "size", None) or [12]) >= 8 and "Scale" not in str(row[0])]
STEPS += OTHERS[:2]
pipelines = st.lists(st.integers(0, len(STEPS) - 1).map(STEPS.__getitem__), min_size=1, max_size=5)


def outcome(run):
    torch.manual_seed(0)
    try:
        return run(), torch.get_rng_state()
    except (ValueError, RuntimeError, IndexError) as error:  # a crop or a reflection that no longer fits
        return type(error)


@often(7)
@given(pipelines, images(channels=(3,), least=12))
def test_fused_equals_unfused(transforms, images):
    with torch_tvcuda.enable():
        fused, unfused = (
            outcome(lambda: Compose(transforms)(images)),
            outcome(lambda: torch.nn.Sequential(*transforms)(images)),
        )
    assert fused is unfused if isinstance(unfused, type) else all(map(torch.equal, fused, unfused))


@often(7)
@given(pipelines, images(channels=(3,), least=12), st.integers(0, 7))
def test_per_sample_equals_each_image_alone(transforms, images, cut):
    batch = [images, images[..., cut:, 1:].mT]

    def run(steps):
        return outcome(lambda: Compose(steps or [v2.Identity()], per_sample=True)(batch))

    with recorded() as log:
        results = run(transforms)
    if isinstance(results, type):  # then torchvision must refuse that step for one of the images too
        failed = next(index for index in range(len(transforms)) if isinstance(run(transforms[: index + 1]), type))
        before, _ = run(transforms[:failed])
        assert any(isinstance(outcome(functools.partial(transforms[failed], image)), type) for image in before)
        return
    with torch_tvcuda.enable():
        for index, image in enumerate(batch):
            assert torch.equal(results[0][index], replayed(transforms, image, index, log))
