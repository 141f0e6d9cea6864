"""The numbers that mirror csrc/core: its codes and its limits. Exported programs store the codes, so only append."""

import torch

DTYPES = {torch.uint8: 0, torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}
BOX_UNIFORMS = 4  # the random numbers that draw_boxes takes for each box


class Dialect:
    """Whose arithmetic and strides a tensor follows. Where a kernel must know, this is added to its code.

    A PIL image follows Pillow's, in either API, and has codes of its own.
    """

    V2, V1 = 0, 64


class Border:
    CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(5)


class Filter:
    NEAREST, NEAREST_EXACT, NEAREST_EXACT_ROUNDED, BILINEAR, BICUBIC = range(5)
    ANTIALIASED_BILINEAR, ANTIALIASED_BICUBIC, ANTIALIASED_LANCZOS, BILINEAR_AT_ONCE = range(5, 9)
    BOX, HAMMING, MAGIC_2013, MAGIC_2021 = range(9, 13)


NEAREST_FILTERS = (Filter.NEAREST, Filter.NEAREST_EXACT, Filter.NEAREST_EXACT_ROUNDED)


class Opcode:
    ROUND, MULTIPLY, SUBTRACT, DIVIDE, BRIGHTNESS, GAMMA, INVERT, POSTERIZE, SOLARIZE = range(9)
    CONTRAST, SUBTRACT_MINIMUM, STRETCH, EQUALIZE, GREY, SATURATION, HUE, PERMUTE = range(9, 17)
    SIGNED, CLAMP, AT_LEAST, AT_MOST, DARKEST, LOOK_UP = range(17, 23)
    PILLOW_BRIGHTNESS, PILLOW_CONTRAST, PILLOW_STRETCH, PILLOW_GREY, PILLOW_SATURATION, PILLOW_HUE = range(23, 29)


class Reduction:
    GREY_MEAN, EXTREMA, HISTOGRAM, BRIGHTENED_MEAN, PILLOW_MEAN, PILLOW_STRETCH = range(1, 7)


class Statistic:
    SUM, MINIMUM, MAXIMUM, MEAN, DEVIATION, ALL = 1, 2, 4, 8, 16, 31


class Projection:
    AFFINE, PERSPECTIVE, DISPLACEMENT = range(3)


MAX_SIDE = 1 << 20
MAX_CHANNELS = 1024
MAX_PADDING = 1 << 28
MAX_BETWEEN_PASSES = 1 << 28  # pixels of a resize, where that is more than its source and its result
MAX_STEPS = 64
MAX_BLUR_RADIUS = 63
MAX_BOX_SIGMA = 8
MAX_PILLOW_WARP_SIDE = 1 << 14


class Unsupported(NotImplementedError):
    """A call that the kernels do not cover. Everything but torch.ops.tvcuda hands it to torchvision."""
