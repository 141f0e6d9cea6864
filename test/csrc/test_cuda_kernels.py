"""What is particular to the CUDA kernels: they have several paths and many cuts, and all give the same bits."""

import os
import random

import emulator
import machine_code
import pytest
import torch
from operations.test_parity import assert_matches
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as stock

from torch_tvcuda import Compose, functional
from torch_tvcuda.check.cases import ALL, ARRANGEMENTS, FILTERS, Case, noise
from torch_tvcuda.check.pipelines import MEAN, STD
from torch_tvcuda.check.reference import expected, mismatch
from torch_tvcuda.engine import families

BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
EXAMPLES = int(os.environ.get("TVCUDA_EXAMPLES", 40))


@pytest.fixture(params=["fibers", "machine code"])
def on_card(request):
    """Gives the scope in which the kernels run as if on some card."""
    if request.param == "fibers":
        return lambda card: emulator.emulated(card=card)
    if not machine_code.built_cubins():
        pytest.skip("built without sm_90 code")
    return lambda card: machine_code.interpreted(card=card)


def shifted(images, offset):
    """The same pixels and strides, from so many elements into a buffer."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(images.shape, images.stride()))
    return images.new_zeros(offset + span).as_strided(images.shape, images.stride(), offset).copy_(images)


def draw_case(draw, height, width):
    def side(old):
        return max(2, min(round(old * 40 ** draw.uniform(-1, 0.4)), 500))

    taps = [2 * draw.randint(0, draw.choice([3, 12, 20])) + 1 for _ in "xy"]
    warp = {"interpolation": draw.choice([InterpolationMode.NEAREST, BILINEAR]), "fill": draw.choice([None, 0, 1])}
    return draw.choice(
        [
            Case("resize", {"size": [side(height), side(width)], **draw.choice(FILTERS)}),
            Case("resize", {"size": [side(height), side(width)], **draw.choice(FILTERS[3::2])}),
            Case("gaussian_blur", {"kernel_size": [min(each, 23 + 60 * (min(height, width) > 20)) for each in taps]}),
            Case("gaussian_blur", {"kernel_size": [23, 23], "sigma": [draw.uniform(0.1, 4)]}),
            Case("rotate", {"angle": draw.uniform(-180, 180), **warp}),
            Case("affine", {"angle": 5.0, "translate": [9, -3], "scale": draw.uniform(0.3, 3), "shear": [4.0], **warp}),
            Case("pad", {"padding": [draw.randint(0, 11) for _ in range(4)], "padding_mode": "reflect"}),
            Case("crop", {"top": draw.randint(-9, 9), "left": draw.randint(-9, -1), "height": height, "width": width}),
            Case(draw.choice(["horizontal_flip", "vertical_flip", "equalize", "autocontrast", "invert"]), {}),
            Case("adjust_hue", {"hue_factor": draw.uniform(-0.5, 0.5)}),
            Case("adjust_saturation", {"saturation_factor": draw.uniform(0, 2)}),
            Case("adjust_contrast", {"contrast_factor": draw.uniform(0, 2)}),
            Case("adjust_sharpness", {"sharpness_factor": draw.uniform(0, 2)}),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_result_depends_on_the_card_the_batch_or_the_memory(seed, on_card):
    draw = random.Random(seed)
    for _ in range(EXAMPLES // 4):
        height, width = draw.randint(12, draw.choice([40, 260])), draw.randint(12, draw.choice([40, 600]))
        case = draw_case(draw, height, width)
        images = noise((2, 3, height, width), draw.choice([*ALL, *[torch.uint8] * 8]), seed)
        with on_card(emulator.TINY):
            first = case.run(functional, images)
        assert mismatch(case, images, first, expected(case, images, True), True) is None, (case, images.shape)
        for card in (emulator.H100, emulator.Card(draw.randint(1, 4), 228 * 1024)):
            layout, offset = draw.choice(["planar", "interleaved", "cropped interleaved"]), draw.randrange(16)
            with on_card(card):
                other = case.run(functional, shifted(ARRANGEMENTS[layout](images[1:]), offset))
            assert torch.equal(other, first[1:]), (case, images.shape, images.dtype, card, layout, offset)


@pytest.mark.parametrize("seed", range(4))
def test_colour_steps_a_table_and_the_interpreter_agree(seed, on_card):
    """Which of them runs a step depends on the steps around it."""
    draw = random.Random(seed)
    cores = [
        v2.Identity(),
        v2.RandomHorizontalFlip(1),
        v2.RandomVerticalFlip(1),
        v2.Resize((41, 230)),
        v2.GaussianBlur(9),
        v2.RandomRotation(30, BILINEAR),
        v2.RandomEqualize(1),
    ]
    steps = [
        v2.ColorJitter(hue=0.5),
        v2.ColorJitter(0.5, 0.5, 0.5, 0.5),
        v2.ColorJitter(saturation=0.9),
        v2.RandomSolarize(99, 1),
        v2.ColorJitter(brightness=0.9),
        v2.RandomAutocontrast(1),
        v2.RandomChannelPermutation(),
        v2.RandomGrayscale(1),
    ]
    for _ in range(EXAMPLES // 8):
        chain = [draw.choice(cores), *draw.choices(steps, k=draw.randint(1, 7))]
        if draw.random() < 0.5:
            chain += [v2.ToDtype(draw.choice(ALL[1:]), scale=True), v2.Normalize(MEAN, STD)]
        layout = draw.choice(["planar", "interleaved", "cropped interleaved"])
        images = ARRANGEMENTS[layout](noise((2, 3, draw.randint(30, 90), draw.randint(30, 300)), torch.uint8, seed))
        with on_card(draw.choice([emulator.TINY, emulator.H100])):
            torch.manual_seed(seed)
            fused = Compose(chain)(images)
            torch.manual_seed(seed)
            for transform in chain:
                images = Compose([transform])(images)
        assert torch.equal(fused, images), (chain, layout, images.shape)


@pytest.mark.parametrize(
    "case",
    [
        Case("invert", {}),
        Case("horizontal_flip", {}),
        Case("equalize", {}),
        Case("resize", {"size": [5, 9]}),
        Case("gaussian_blur", {"kernel_size": [5, 5]}),
        Case("rotate", {"angle": 3.0, "interpolation": BILINEAR}),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_no_chunk_passes_a_tensors_first_or_last_byte(case, layout, emulated):
    """The emulator refuses any access outside the tensor, even within its storage."""
    for offset in range(16):
        for width in (3, 17 + offset):
            assert_matches(case, shifted(ARRANGEMENTS[layout](noise((3, 21, width), torch.uint8)), offset), emulated)


@pytest.mark.parametrize("scale", [1.7, 1.9, 2.9, 4.4, 4.9, 8.1, 8.44, 8.55, 8.9, 9.17, 9.9, 31, 127, 130])
@pytest.mark.parametrize("options", FILTERS[3:], ids=lambda options: str(Case("resize", options)))
def test_each_loop_of_a_reduction(scale, options, machine):
    height, width = (7, 230) if scale < 20 else (2, 60)
    case = Case("resize", {"size": [height, width], **options})
    for layout in ("planar", "interleaved"):
        for dtype in (torch.uint8, torch.float32):
            assert_matches(
                case, ARRANGEMENTS[layout](noise((3, round(height * scale), round(width * scale)), dtype)), machine
            )


@pytest.mark.parametrize("mode", [BILINEAR, BICUBIC])
@pytest.mark.parametrize("size", [(256, 341), (150, 200), (224, 224), (500, 700)], ids=str)
def test_integer_weights_rarely_move_a_level(size, mode, machine):
    actual, wanted = assert_matches(
        Case("resize", {"size": size, "interpolation": mode}), noise((3, 375, 500), torch.uint8), machine
    )
    assert (actual != wanted).float().mean() <= 0.004


@pytest.mark.parametrize("taps", [3, 9, 25])
@pytest.mark.parametrize("sigma", [0.1, 0.4, 1.0, 3.0, 50.0])
def test_a_flat_image_keeps_its_level_under_blur(sigma, taps, machine):
    images = torch.arange(256, dtype=torch.uint8).view(-1, 1, 1, 1).repeat(1, 1, 9, 9)
    with machine.must_launch():
        assert torch.equal(functional.gaussian_blur(images, [taps, taps], [sigma]), images)


def test_antialiasing_takes_its_positions_as_aten_does_on_cuda(emulated):
    """Far from the origin, rounding a window's centre would move the result by 1e-4."""
    inputs, outputs = 9001, 6000
    row = noise((1, 1, inputs), torch.float32)
    scale = (torch.tensor(float(inputs)) / outputs).double()
    centres = scale * (torch.arange(outputs, dtype=torch.float64) + 0.5)
    taps = centres.long()[:, None] + torch.arange(-2, 3)
    first, end = [((centres + reach).float() + 0.5).long().clamp(0, inputs)[:, None] for reach in (-scale, scale)]
    weights = (1 - (taps + 0.5 - centres[:, None]).abs() / scale).clamp(min=0) * ((taps >= first) & (taps < end))
    wanted = (row.flatten()[taps.clamp(0, inputs - 1)] * weights).sum(1) / weights.sum(1)
    with emulated.must_launch():
        assert (functional.resize(row, [1, outputs]).flatten() - wanted).abs().max() < 1e-6


@pytest.mark.parametrize(
    "turn", [0.1, -0.5, 0.3719, *[random.Random(i).uniform(-0.5, 0.5) for i in range(EXAMPLES // 500)]]
)
def test_hue_is_exact_on_every_colour(turn, machine):
    colours = torch.arange(2**24, dtype=torch.int32).view(4096, 4096)
    image = torch.stack([colours >> 16, colours >> 8, colours]).to(torch.uint8)
    with machine.must_launch():
        actual = functional.adjust_hue(image, turn)
    for ours, part in zip(actual.split(64, 1), image.split(64, 1)):
        assert torch.equal(ours, stock.adjust_hue(part, turn))


@pytest.mark.parametrize("layout", ["planar", "interleaved", "cropped interleaved"])
@pytest.mark.parametrize("shape", [(1, 300, 300), (3, 300, 300), (3, 17000, 1), (3, 20, 2040)], ids=str)
@pytest.mark.parametrize("card", [emulator.TINY, emulator.Card(1, 228 * 1024)], ids=["one table", "one a lane"])
def test_a_histogram_outlasts_its_narrow_counters(card, shape, layout, on_card):
    images = noise((2, *shape), torch.uint8)
    images[..., shape[1] // 15 :, :] = 0
    with on_card(card):
        assert torch.equal(functional.equalize(ARRANGEMENTS[layout](images)), stock.equalize(images))


@pytest.mark.parametrize("layout", ["planar", "interleaved"])
@pytest.mark.parametrize(
    "transforms",
    [
        [v2.RandomAutocontrast(1)],
        [v2.ColorJitter(contrast=0.5)],
        [v2.ColorJitter(contrast=0.5), v2.ColorJitter(saturation=0.5)],
        [v2.RandomEqualize(1), v2.ToDtype(torch.float16, scale=True)],
    ],
    ids=["autocontrast", "contrast", "contrast and saturation", "equalize and cast"],
)
def test_a_table_for_each_lane_gives_what_one_table_does(transforms, layout, on_card):
    images, results = (
        ARRANGEMENTS[layout](noise((2, 3, 261, 203), torch.uint8) // torch.tensor([[[1]], [[2]], [[3]]]).byte()),
        [],
    )
    for card in (emulator.TINY, emulator.Card(1, 228 * 1024)):
        with on_card(card):
            torch.manual_seed(0)
            results.append(Compose(transforms)(images))
    assert torch.equal(*results)


@pytest.mark.parametrize("layout", ["planar", "interleaved"])
@pytest.mark.parametrize("pairs", range(1, 6))
def test_steps_between_colour_steps_outlast_their_tables(pairs, layout, emulated):
    chain = [v2.ColorJitter(brightness=(0.9, 0.9)), v2.ColorJitter(saturation=(1.3, 1.3))] * pairs + [
        v2.RandomInvert(1)
    ]
    images = ARRANGEMENTS[layout](noise((3, 30, 170), torch.uint8))
    with emulated.must_launch(1):
        fused = Compose(chain)(images)
    assert torch.equal(fused, v2.Compose(chain)(images))


@pytest.mark.parametrize("dtype", ALL, ids=str)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("factor", [0.0, 0.7, 1.9])
def test_brightness_before_contrast_needs_no_launch_of_its_own(factor, channels, dtype, backend):
    chain = [v2.ColorJitter(brightness=(factor, factor)), v2.ColorJitter(contrast=(0.6, 0.6))]
    images = backend.put(ARRANGEMENTS["interleaved"](noise((2, channels, 70, 151), dtype)))
    with backend.must_launch(1):
        fused = Compose(chain)(images)
    assert torch.equal(fused, Compose(chain[1:])(Compose(chain[:1])(images)))


@pytest.mark.parametrize("sigma", [0.3, 1.5])
def test_a_vast_blur_kernel_is_the_same_alone_and_beside_a_wider_sigma(sigma, emulated):
    """Its taps are cut to suit the sigma, which must not move it to the other kernel."""
    images = noise((3, 150, 150), torch.uint8)
    with emulated.must_launch():
        alone = functional.gaussian_blur(images, [201, 201], [sigma])
    assert torch.equal(alone, families.blur(images, torch.tensor([sigma] * 2), [40, 40], None, 3, torch.uint8, False))


def test_a_negative_mode_leaves_an_image_to_another_call(backend):
    images = backend.put(noise((3, 3, 20, 30), torch.uint8))
    modes = torch.tensor([[1], [-1], [0]], dtype=torch.int32)
    out = torch.full_like(images, 7)
    families.sharpen_into([out], [images], torch.tensor([-1.0]), modes, None)
    wanted = [stock.adjust_sharpness(images[0].cpu(), 2.0), torch.full((3, 20, 30), 7), images[2].cpu()]
    assert torch.equal(out.cpu(), torch.stack(wanted).byte())


@pytest.mark.parametrize(
    "transforms",
    [
        [v2.Resize(256), v2.CenterCrop(224)],
        [v2.RandomResizedCrop(224)],
        [v2.ColorJitter(0.4, 0.4, 0.4, 0.1)],
        [v2.GaussianBlur(23)],
        [v2.RandomRotation(20)],
    ],
    ids=lambda transforms: type(transforms[0]).__name__,
)
def test_one_image_reaches_nearly_every_multiprocessor(transforms, machine):
    Compose(transforms)(noise((3, 375, 500), torch.uint8))
    assert min(each.blocks for each in machine.interpreted) >= 0.65 * emulator.H100.multiprocessors


def test_a_kernel_asks_for_its_shared_memory_only_where_the_card_has_it():
    images = noise((16, 3, 150, 200), torch.uint8)
    if not machine_code.built_cubins():
        pytest.skip("built without sm_90 code")
    for card, limit in ((emulator.TINY, 48 * 1024), (emulator.Card(1, 100 * 1024), 49 * 1024)):
        with machine_code.interpreted(card=card) as launches:
            Compose([v2.Resize(99), v2.RandomEqualize(1), v2.GaussianBlur(23), v2.RandomRotation(9)])(images)
        assert 0 < max(each.shared_bytes for each in launches) <= limit
