"""PIL images: a plan reads one where it lies, and may end in another."""

from typing import Any, NamedTuple

import PIL.Image
import torch
from torch import Tensor

from .._compat.pillow import bytes_of, copied_info, lies_in_one_block, pixels_of
from .._compat.tracing import can_wait
from ..engine import families
from ..engine.constants import MAX_SIDE, Opcode, Unsupported
from ..engine.library import set_own_threads
from ..engine.packing import EAGER
from ..engine.plan import Plan
from ..engine.reach import box_read_by
from ..engine.spec import ImageSpec
from ..engine.stages import Copy
from .files import file_to_crop, waiting_image
from .jpeg import JpegFile, decoded

MODES = ("RGB", "L", "P")
_ON_LEVELS = (Opcode.INVERT, Opcode.POSTERIZE, Opcode.SOLARIZE, Opcode.PILLOW_BRIGHTNESS)


class Extras(NamedTuple):
    """What a PIL image has beside its pixels."""

    info: dict[Any, Any]
    palette: tuple[bytes, str] | None  # its colours, and their mode


class Picture:
    """A PIL image whose pixels are a tensor, on any device. A batch holds these, and no user sees one.

    With a `file`, the tensor only stands for the pixels.
    """

    def __init__(self, pixels: Tensor, extras: Extras, file: JpegFile | None = None) -> None:
        self.pixels, self.extras, self.file = pixels, extras, file
        _, self.height, self.width = pixels.shape

    def image(self) -> PIL.Image.Image:
        if self.file is not None:
            return waiting_image(self.file, self.extras.info)
        return image_from(self.pixels.cpu(), self.extras)

    def without_file(self) -> "Picture":
        return self if self.file is None else Picture(pixels_of(self.file.whole_image()), self.extras)


class FilePlan(Plan):
    """Decodes only what its first launch reads."""

    def __init__(self, file: JpegFile) -> None:
        super().__init__(file.stand_in())
        self.file = file

    def run(self) -> Tensor:
        [self.source] = decoded([self.file], [box_read_by(self.launches[0])])
        return super().run()


def for_users(item: Any) -> Any:
    return item.image() if type(item) is Picture else item


def is_pillow(value: Any) -> bool:
    """A subclass from elsewhere may have methods of its own, which only torchvision's calls would reach."""
    kind = type(value)
    return kind is PIL.Image.Image or (issubclass(kind, PIL.Image.Image) and kind.__module__.startswith("PIL."))


def pixels_or_file(image: Any) -> tuple[Tensor, JpegFile | None]:
    """The pixels of a PIL image that the kernels cover, or its file and a stand-in; or Unsupported with the reason."""
    if not is_pillow(image):
        raise Unsupported(f"the input is a {type(image).__name__}")
    if not can_wait():
        raise Unsupported("a trace cannot hold a PIL image")
    if (file := file_to_crop(image)) is None:
        image.load()
    width, height = image.size
    if image.mode not in MODES or not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise Unsupported(f"the input is a PIL image of mode {image.mode} and size {image.size}")
    if "transparency" in image.info:
        raise Unsupported("the input is a PIL image with a transparent colour")
    return pixels_of(image) if file is None else file.stand_in(), file


def extras_of(image: PIL.Image.Image) -> Extras:
    if image.mode != "P":
        return Extras(image.info, None)
    mode = image.palette.mode if image.palette else "RGB"
    return Extras(image.info, (bytes(image.getpalette(mode) or ()), mode))


def picture_of(image: Any) -> Picture:
    if type(image) is Picture:
        return image
    pixels, file = pixels_or_file(image)
    return Picture(pixels, extras_of(image), file)


def as_pillow(spec: ImageSpec, has_palette: bool) -> ImageSpec:
    spec.is_pillow, spec.has_palette = True, has_palette
    return spec


def plan_for_pillow(image: PIL.Image.Image) -> Plan:
    pixels, file = pixels_or_file(image)
    plan = Plan(pixels) if file is None else FilePlan(file)
    plan.follows_strides = True
    as_pillow(plan.spec, image.mode == "P")
    return plan


def mode_of(channels: int, has_palette: bool) -> str:
    return "P" if has_palette else "RGB" if channels == 3 else "L"


def image_from(pixels: Tensor, extras: Extras) -> PIL.Image.Image:
    channels, height, width = pixels.shape
    image = PIL.Image.new(mode_of(channels, extras.palette is not None), (width, height), None)
    image.frombytes(pixels.permute(1, 2, 0).contiguous().numpy())
    image.info = copied_info(extras.info)
    if extras.palette is not None:
        image.putpalette(*extras.palette)
    return image


def finish_as_pillow(plan: Plan, source: PIL.Image.Image) -> PIL.Image.Image:
    launch = plan.launches[-1]
    if launch.core is None and not launch.crops and plan.is_view() and len(plan.launches) == 1:
        return source
    extras = extras_of(source)
    extras = extras._replace(info={}) if plan.forgets_info else extras
    # Pillow starts no threads. Ours would make torch hang in a process that is forked later.
    threads = torch.get_num_threads()
    set_own_threads(1)
    try:
        if _only_maps_levels(plan) and lies_in_one_block(source):
            return _mapped(plan, source, extras)
        plan.add([Copy(plan.spec.channels > 1)])
        return image_from(plan.run(), extras)
    finally:
        set_own_threads(threads)


def _only_maps_levels(plan: Plan) -> bool:
    launch = plan.launches[0]
    if len(plan.launches) > 1 or launch.family != "pixel" or launch.crops or launch.channels != launch.given_channels:
        return False
    return (
        4 * plan.spec.width <= MAX_SIDE
        and len(launch.steps) > 0
        and all(step.opcode in _ON_LEVELS for step in launch.steps)
    )


def _mapped(plan: Plan, source: PIL.Image.Image, extras: Extras) -> PIL.Image.Image:
    """From one image's bytes straight to another's, since it does not matter which channel each belongs to."""
    image = PIL.Image.new(source.mode, source.size, None)
    image.info = copied_info(extras.info)
    program = EAGER.program(plan.launches[0].steps)
    families.gather_into(
        [bytes_of(image).view(1, image.height, -1)], [bytes_of(source).view(1, image.height, -1)], None, None, program
    )
    return image
