"""uint16 and int16 images, on which the kernels compute in float32, as torchvision does."""

import torch

from ..engine.families import Call
from ..engine.packing import Packer
from ..engine.plan import Plan
from ..engine.reach import box_read_by

SIXTEEN_BITS = (torch.uint16, torch.int16)


class SixteenBitPlan(Plan):
    """Converts the part of the source that it reads, and converts back at the end unless a step has made floats."""

    dtypes = SIXTEEN_BITS

    def calls(self, packer: Packer) -> list[Call]:
        dtype = self.spec.dtype
        if self.is_view():
            return super().calls(packer)
        only_moves = all(launch.core is None and not launch.steps for launch in self.launches)
        for launch in self.launches:
            if only_moves and launch.fill:
                launch.fill = packer.integers([int(value) & 0xFFFF for value in launch.fill])
            if launch.dtype in SIXTEEN_BITS:  # a plain gather keeps every bit of a half
                launch.dtype = torch.float16 if only_moves else torch.float32
        if only_moves:
            return [
                ("_as_bits_of", (torch.float16,), 0, None),
                *super().calls(packer),
                ("_as_bits_of", (dtype,), 0, None),
            ]
        widened: Call = "_as_floats", (box_read_by(self.launches[0]),), 0, None
        return [widened, *super().calls(packer), ("_as_dtype", (dtype,), 0, None)]
