"""What the kernels cover, as in csrc/core."""

MAX_SIDE = 1 << 20
MAX_CHANNELS = 1024
MAX_PADDING = 1 << 28
MAX_BETWEEN_PASSES = 1 << 28  # pixels of a resize, where that is more than its source and its result
MAX_STEPS = 64
MAX_BLUR_RADIUS = 63


class Unsupported(NotImplementedError):
    """A call that the kernels do not cover. Everything but torch.ops.tvcuda hands it to torchvision."""
