"""The operations that torchvision lacks. Each is its named operator's implementation, on plain tensors.

Nothing stands behind them, so what the kernels do not cover is an error.
"""

from collections.abc import Callable
from typing import Any

from . import borders, remap, standardize, statistics, threshold

EXTRAS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        borders.copy_make_border,
        remap.remap,
        standardize.standardize,
        statistics.image_max,
        statistics.image_mean,
        statistics.image_min,
        statistics.image_statistics,
        statistics.image_stddev,
        statistics.image_sum,
        threshold.threshold,
    )
}
