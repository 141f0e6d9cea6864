"""Which pixels of its source a launch reads."""

from torch import Tensor

from .constants import Filter
from .each import Each, choose, larger, smaller
from .launch import Launch, Range
from .stages import PillowResize

# How many pixels a filter reaches to each side when it enlarges.
_REACHES, _LONGEST_REACH = {Filter.ANTIALIASED_BILINEAR: 1, Filter.ANTIALIASED_BICUBIC: 2}, 5


def box_read_by(launch: Launch) -> tuple[Each, Each, Each, Each]:
    """A top, left, height and width outside which no pixel counts for the result."""
    core, y, x = launch.core, launch.source_y, launch.source_x
    if launch.pads or launch.alternatives:
        return launch.box
    if type(core) is not PillowResize or core.box is not None:
        return y.start, x.start, y.length, x.length
    reach = _REACHES.get(core.filter, _LONGEST_REACH)
    (top, height), (left, width) = _under(launch.y, core.height, y, reach), _under(launch.x, core.width, x, reach)
    return top, left, height, width


def _under(kept: Range, outputs: Each, inputs: Range, reach: int) -> tuple[Each, Each]:
    """The start and the count of the inputs from which a resize makes the outputs that are kept."""
    if kept.length is outputs:
        return inputs.start, inputs.length
    count = inputs.length.long() if isinstance(inputs.length, Tensor) else inputs.length
    start = kept.start.long() if isinstance(kept.start, Tensor) else kept.start
    margin = reach * (count // outputs + 1)
    first = larger(start * count // outputs - margin, 0)
    end = smaller((start + kept.length) * count // outputs + margin + 1, count)
    return inputs.start + choose(inputs.flip != 0, count - end, first), end - first
