"""One record for each operation: how its arguments become stages, and what runs when the kernels do not cover a call.

A lowering has the name and the parameters of torchvision's functional, with an ImageSpec for the image. It raises the
errors that users see. Single images and per-sample batches share it. This uses `engine` and `sources`.
"""

from . import borders, colour, effects, geometry, remap, resizes, standardize, statistics, threshold, values, warps  # noqa: F401
