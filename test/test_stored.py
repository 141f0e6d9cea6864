"""What users store. Every release must keep these schemas and numbers, and load and run the files in stored/.

Never make those files again: add new ones beside them, for what a release adds.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torch_tvcuda
from torch_tvcuda.check.cases import noise
from torch_tvcuda.engine import constants

expecttest = pytest.importorskip("expecttest")

STORED = Path(__file__).parent / "stored"
IMAGES = noise((2, 3, 24, 30), torch.uint8)


def test_the_schemas():
    names = sorted(name[8:] for name in torch._C._dispatch_get_all_op_names() if name.startswith("tvcuda::"))
    expecttest.assert_expected_inline(
        "\n".join(str(getattr(torch.ops.tvcuda, name).default._schema)[8:] for name in names if name != "draw_from"),
        """\
add_noise(Tensor images, Tensor noise, Tensor parameters, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
add_noise_into(Tensor(a!)[] out, Tensor[] images, Tensor[] noise, Tensor parameters, Tensor? programs) -> ()
adjust_brightness(Tensor images, float brightness_factor) -> Tensor
adjust_contrast(Tensor images, float contrast_factor) -> Tensor
adjust_gamma(Tensor images, float gamma, float gain=1.) -> Tensor
adjust_hue(Tensor images, float hue_factor) -> Tensor
adjust_saturation(Tensor images, float saturation_factor) -> Tensor
adjust_sharpness(Tensor images, float sharpness_factor) -> Tensor
affine(Tensor images, float angle, float[] translate, float scale, float[] shear, str interpolation="nearest", float[]? fill=None, float[]? center=None) -> Tensor
autocontrast(Tensor images) -> Tensor
blur(Tensor images, Tensor sigmas, int[2] radii, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
blur_into(Tensor(a!)[] out, Tensor[] images, Tensor sigmas, int[2] radii, Tensor? active, Tensor? programs) -> ()
box_blur(Tensor images, float[2] sigmas, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
center_crop(Tensor images, SymInt[] output_size) -> Tensor
compress(Tensor images, Tensor qualities, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
compress_into(Tensor(a!)[] out, Tensor[] images, Tensor qualities, Tensor? active, Tensor? programs) -> ()
copy_make_border(Tensor images, SymInt top, SymInt bottom, SymInt left, SymInt right, str border="constant", Scalar[]? value=None) -> Tensor
crop(Tensor images, SymInt top, SymInt left, SymInt height, SymInt width) -> Tensor
draw_boxes(Tensor uniforms, Tensor sizes, float[2] scale, float[2] ratio, bool erases) -> Tensor
elastic(Tensor images, Tensor displacement, str interpolation="bilinear", float[]? fill=None) -> Tensor
equalize(Tensor images) -> Tensor
erase(Tensor images, SymInt i, SymInt j, SymInt h, SymInt w, Tensor v) -> Tensor
erase_(Tensor(a!)[] images, Tensor boxes, Tensor values) -> ()
five_crop(Tensor images, SymInt[] size) -> Tensor[]
gather(Tensor images, Tensor windows, Tensor? fills, SymInt[2] size, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
gather_into(Tensor(a!)[] out, Tensor[] images, Tensor? windows, Tensor? fills, Tensor? programs) -> ()
gaussian_blur(Tensor images, int[] kernel_size, float[]? sigma=None) -> Tensor
gaussian_noise(Tensor images, float mean=0., float sigma=0.10000000000000001, bool clip=True, int? seed=None) -> Tensor
grayscale_to_rgb(Tensor images) -> Tensor
horizontal_flip(Tensor images) -> Tensor
image_max(Tensor images, Tensor? roi=None, str roi_format="xywh") -> Tensor
image_mean(Tensor images, Tensor? roi=None, str roi_format="xywh") -> Tensor
image_min(Tensor images, Tensor? roi=None, str roi_format="xywh") -> Tensor
image_statistics(Tensor images, Tensor? roi=None, str roi_format="xywh") -> (Tensor sum, Tensor min, Tensor max, Tensor mean, Tensor stddev)
image_stddev(Tensor images, Tensor? roi=None, str roi_format="xywh", Tensor? mean=None) -> Tensor
image_sum(Tensor images, Tensor? roi=None, str roi_format="xywh") -> Tensor
invert(Tensor images) -> Tensor
jpeg(Tensor images, int quality) -> Tensor
measure(Tensor images, Tensor? regions, bool inclusive, Tensor? means, int wanted) -> Tensor[]
normalize(Tensor images, float[] mean, float[] std) -> Tensor
pad(Tensor images, SymInt[] padding, float[]? fill=None, str padding_mode="constant") -> Tensor
paste_(Tensor(a!) images, Tensor values) -> ()
permute_channels(Tensor images, int[] permutation) -> Tensor
perspective(Tensor images, float[] coefficients, str interpolation="bilinear", float[]? fill=None) -> Tensor
pillow_resample(Tensor images, Tensor windows, Tensor? fills, SymInt[2] size, int filter, bool as_13, float[]? box, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
pillow_resample_into(Tensor(a!)[] out, Tensor[] images, Tensor windows, Tensor? fills, int filter, bool as_13, float[]? box, Tensor? programs) -> ()
pillow_warp(Tensor images, Tensor matrices, Tensor? fills, SymInt[2] size, int projection, int filter, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
pillow_warp_into(Tensor(a!)[] out, Tensor[] images, Tensor matrices, Tensor? fills, int projection, int filter, Tensor? active, Tensor? programs) -> ()
pixel(Tensor images, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
pixel_(Tensor(a!) images, Tensor programs) -> ()
posterize(Tensor images, int bits) -> Tensor
reduce(Tensor images, int reduction, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
reduce_into(Tensor(a!)[] out, Tensor[] images, Tensor reductions, Tensor? programs) -> ()
remap(Tensor images, Tensor map, str interpolation="bilinear", str border="constant", float[]? value=None, str coordinates="absolute", bool align_corners=False) -> Tensor
resample(Tensor images, Tensor windows, Tensor? fills, SymInt[2] size, int filter, bool fixed_point, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
resample_into(Tensor(a!)[] out, Tensor[] images, Tensor windows, Tensor? fills, Tensor filters, bool fixed_point, Tensor? programs) -> ()
resize(Tensor images, SymInt[]? size, str interpolation="bilinear", bool antialias=True, SymInt? max_size=None) -> Tensor
resized_crop(Tensor images, SymInt top, SymInt left, SymInt height, SymInt width, SymInt[] size, str interpolation="bilinear", bool antialias=True) -> Tensor
rgb_to_grayscale(Tensor images, int num_output_channels=1) -> Tensor
rotate(Tensor images, float angle, str interpolation="nearest", bool expand=False, float[]? center=None, float[]? fill=None) -> Tensor
select_channels(Tensor images, int[] order) -> Tensor
sharpen(Tensor images, Tensor amounts, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
sharpen_into(Tensor(a!)[] out, Tensor[] images, Tensor amounts, Tensor? active, Tensor? programs) -> ()
solarize(Tensor images, float threshold) -> Tensor
standardize(Tensor values, int[] dims, Tensor? mean=None, Tensor? std=None, float scale=1., float shift=0., Tensor? roi=None) -> Tensor
ten_crop(Tensor images, SymInt[] size, bool vertical_flip=False) -> Tensor[]
threshold(Tensor images, Tensor min, Tensor max, Tensor? roi=None, str roi_format="xywh") -> Tensor
to_dtype(Tensor images, ScalarType dtype, bool scale=False) -> Tensor
upload(Tensor like, Tensor host) -> Tensor
upload_regions(Tensor images, Tensor roi, str? roi_format) -> Tensor
vertical_flip(Tensor images) -> Tensor
warp(Tensor images, Tensor matrices, Tensor? displacement, Tensor? fills, SymInt[2] size, int projection, int filter, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
warp_by_map(Tensor images, Tensor maps, Tensor axes, Tensor? fills, int filter, int border, Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor
warp_into(Tensor(a!)[] out, Tensor[] images, Tensor matrices, Tensor? fills, int projection, int filter, Tensor? active, Tensor? programs) -> ()""",
    )


def test_the_numbers_in_rows():
    kinds = (
        constants.Border,
        constants.Filter,
        constants.Opcode,
        constants.Dialect,
        constants.Projection,
        constants.Reduction,
        constants.Statistic,
    )
    lines = [
        f"{kind.__name__}: {' '.join(f'{name}={code}' for name, code in vars(kind).items() if name.isupper())}"
        for kind in kinds
    ]
    expecttest.assert_expected_inline(
        "\n".join([*lines, str(list(constants.DTYPES.items()))]),
        """\
Border: CONSTANT=0 EDGE=1 REFLECT=2 SYMMETRIC=3 WRAP=4
Filter: NEAREST=0 NEAREST_EXACT=1 NEAREST_EXACT_ROUNDED=2 BILINEAR=3 BICUBIC=4 ANTIALIASED_BILINEAR=5 ANTIALIASED_BICUBIC=6 ANTIALIASED_LANCZOS=7 BILINEAR_AT_ONCE=8 BOX=9 HAMMING=10 MAGIC_2013=11 MAGIC_2021=12
Opcode: ROUND=0 MULTIPLY=1 SUBTRACT=2 DIVIDE=3 BRIGHTNESS=4 GAMMA=5 INVERT=6 POSTERIZE=7 SOLARIZE=8 CONTRAST=9 SUBTRACT_MINIMUM=10 STRETCH=11 EQUALIZE=12 GREY=13 SATURATION=14 HUE=15 PERMUTE=16 SIGNED=17 CLAMP=18 AT_LEAST=19 AT_MOST=20 DARKEST=21 LOOK_UP=22 PILLOW_BRIGHTNESS=23 PILLOW_CONTRAST=24 PILLOW_STRETCH=25 PILLOW_GREY=26 PILLOW_SATURATION=27 PILLOW_HUE=28
Dialect: V2=0 V1=64
Projection: AFFINE=0 PERSPECTIVE=1 DISPLACEMENT=2
Reduction: GREY_MEAN=1 EXTREMA=2 HISTOGRAM=3 BRIGHTENED_MEAN=4 PILLOW_MEAN=5 PILLOW_STRETCH=6
Statistic: SUM=1 MINIMUM=2 MAXIMUM=4 MEAN=8 DEVIATION=16 ALL=31
[(torch.uint8, 0), (torch.float16, 1), (torch.bfloat16, 2), (torch.float32, 3)]""",
    )


def assert_as_stored(results, name):
    """The widest gap between CPU builds is a level."""
    torch.testing.assert_close(results, torch.load(STORED / f"{name}.results.pt"), rtol=0, atol=1.01 / 255)


@pytest.mark.parametrize("name", ["families-0.1", "per-sample-0.2"])
def test_an_exported_program(name):
    program = torch.export.load(STORED / f"{name}.pt2").module()
    torch.manual_seed(0)
    assert_as_stored(program(IMAGES), name)


@pytest.mark.parametrize("name", ["pipeline-0.1", "pipeline-0.2", "pipeline-0.3", "own-transforms-0.3"])
def test_a_pickled_pipeline(name):
    pipeline = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    torch.manual_seed(0)
    assert_as_stored(pipeline(IMAGES), name)


def test_a_pickled_batch():
    images, boxes = pickle.loads((STORED / "packed-0.3.pickle").read_bytes())
    assert type(images) is type(boxes) is torch_tvcuda.Packed and len(images) == len(boxes) == 2
    for index, (image, box) in enumerate(zip(images, boxes)):
        assert torch.equal(image, IMAGES[index, :, : 9 + index, :7])
        assert (box.tolist(), box.format.name, box.canvas_size) == ([[1, 2, 3, 4 + index]], "XYWH", (9 + index, 7))


def test_a_pickled_batch_of_pil_images():
    packed = pickle.loads((STORED / "packed-pillow-0.3.pickle").read_bytes())
    assert [(image.mode, image.size, image.info, image.tobytes()) for image in packed] == [
        ("P", (2, 1), {"dpi": (72, 72)}, b"\0\1"),
        ("P", (1, 3), {}, b"\1\1\0"),
    ]
    assert [image.getpalette() for image in packed] == [[1, 2, 3, 4, 5, 6]] * 2


def test_a_pickled_batch_of_files():
    packed = pickle.loads((STORED / "packed-files-0.3.pickle").read_bytes())
    assert [(image.size, image.info.get("dpi"), image.getcolors()) for image in packed] == [
        ((72, 64), (72, 72), [(72 * 64, (200, 100, 50))]),
        ((2, 1), None, [(2, (1, 2, 3))]),
    ]


@pytest.mark.parametrize("name", ["packed-0.3", "own-transforms-0.3"])
def test_a_pickle_imports_us_itself(name):
    code = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
    subprocess.run([sys.executable, "-c", code, STORED / f"{name}.pickle"], check=True)
