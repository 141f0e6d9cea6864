"""A batch on its way through a pipeline."""

from collections.abc import Callable, Sequence
from typing import Any

import PIL.Image
import torch
from torch import Tensor
from torchvision.transforms.v2.functional import get_size
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, TVTensor, Video

from ..._compat.tracing import is_compiling, is_traced
from ...engine.cards import why_no_kernels
from ...engine.constants import Dialect, Unsupported
from ...engine.each import Each, choose, same, varies
from ...engine.plan import PerImagePlan
from ...engine.spec import ImageSpec
from ...engine.stages import Copy, ForgetInfo, Stage
from ...inputs import structure
from ...inputs.columns import Column, read_columns
from ...inputs.packed import moved
from ...inputs.reading import IMAGE_RANK, TYPED_IMAGES, called, shape_of
from ...operations.pillow.records import PILLOW_OPERATIONS
from ...operations.records import OPERATIONS, Lowering
from ...sources.pillow import Picture
from ...sources.tensors import PLAIN_TYPES, plain
from ..checked import CheckedSample, copied
from ..generators import Randomness, is_capturing
from ..rules import RULES, Params, may_overwrite, nearest_rule, runs_other_code
from ..sample import Sample
from ..walk import run_sample
from .draws import BatchDraws
from .pillow import PillowColumn
from .pixels import PixelColumn, Unalike
from .points import PointColumn


class Batch:
    """`active` picks the images that the present transform applies to, and is None for all.

    `height` and `width` are the sizes of those images, and mean nothing for the others.
    """

    mismatch: Exception | None = None  # between images, which a transform may yet make alike

    dialect = Dialect.V2  # of the present transform

    def __init__(
        self, inputs: tuple[Any, ...], randomness: Randomness | None, pipeline: Sequence[Any], device: Any = None
    ) -> None:
        self.device: torch.device | None = device  # to which its images and tensors move
        self.unpacks, self.randomness, self.pipeline = len(inputs) > 1, randomness, pipeline
        self.active: Tensor | None = None
        self.columns: list[Column] = []
        self.structure = structure.take_apart(inputs, self.columns)
        self.lead = self._find_lead()

    def _find_lead(self) -> Column | None:
        """The column that decides what the batch is."""
        for column in self.columns:
            if isinstance(column, PixelColumn) and not column.is_mask:
                return column  # whose plan has waited through a transform of the targets
        self.reading = read_columns(self.columns)
        if self.reading.image is not None:
            lead = self.columns[self.reading.image]
            if lead.is_list or issubclass(lead.kind, TYPED_IMAGES) or len(shape_of(lead.data)) >= IMAGE_RANK:
                return lead
        return next((column for column in self.columns if column.is_list or column.kind is Mask), None)

    def meet(self, transform: Any) -> None:
        """Arrays and PIL images go image by image, and are checked there."""
        doubt, lookalike = self.reading.doubt, self.reading.lookalike
        if (doubt or lookalike) and self.lead is not None and issubclass(self.lead.kind, Tensor):
            rule = nearest_rule(transform)
            if problem := rule.needs_image and ((rule.moves_pixels and lookalike) or doubt):
                raise ValueError(problem)

    def is_one_sample(self) -> bool:
        lead = self.lead
        if lead is None or lead.is_list:
            return lead is None
        return not lead.is_dense or lead.data.dim() < (5 if lead.kind is Video else 3 if lead.kind is Mask else 4)

    def is_empty(self) -> bool:
        return self.lead is not None and self.lead.is_list and not self.lead.data

    def is_traceable(self) -> bool:
        if any(column.is_list or column.kind in (BoundingBoxes, KeyPoints) for column in self.columns):
            return False
        assert self.lead is not None
        [lead] = plain([self.lead.data])
        return not (lead.is_cuda and why_no_kernels(lead.device))

    def begin(self) -> None:
        assert self.lead is not None
        if self.device is not None and self.device.type == "cuda" and not is_compiling() and is_capturing():
            raise ValueError("a CUDA graph cannot hold the copy to `device`; move the batch first, and leave it out")
        lead = self.lead.data
        self.count = len(lead) if self.lead.is_list else lead.size(0)
        if self.lead.is_list and isinstance(lead[0], Tensor):
            self.draws = BatchDraws(self.count, self.randomness, lead[0].device)
        elif self.lead.is_list:
            self.draws = BatchDraws(self.count, self.randomness)
        else:
            [lead] = plain([lead])
            self.draws = BatchDraws(self.count, self.randomness, lead.device, is_traced(lead))
        self._assign_roles(False)
        if self.draws.captured:
            on_host = [each.name for each in self.pixel_columns if each.device.type == "cpu"]
            on_host += [each.name for each in self.point_columns if each.rows.is_cpu]
            if on_host:
                raise ValueError(f"a CUDA graph cannot hold {on_host[0]}, which is on the CPU")

    def _assign_roles(self, fixed: bool) -> None:
        self.images: list[PixelColumn] = []
        self.pixel_columns: list[PixelColumn] = []  # images and masks
        self.point_columns: list[PointColumn] = []
        self.obstacle: str | None = None  # why every transform must go image by image
        earlier, self.mismatch = self.mismatch, None
        has_boxes = any(column.kind is BoundingBoxes for column in self.columns)
        for index, column in enumerate(self.columns):
            is_lead = column is self.lead
            if self.device is not None and not isinstance(column, PixelColumn):
                column = moved(column, self.device)
                self.lead = column if is_lead else self.lead
            try:
                column = self._with_role(column, fixed, has_boxes)
            except Unsupported as error:
                self.obstacle = error.args[0]
                self.mismatch = (earlier or error.args[1]) if isinstance(error, Unalike) else self.mismatch
                column.was_dense = fixed and (is_lead or not has_boxes) and column.kind is not KeyPoints
                column = structure.restacked(column) if column.is_list else column
            self.columns[index], self.lead = column, column if is_lead else self.lead
            if isinstance(column, PixelColumn):
                self.pixel_columns.append(column)
                self.images += [] if column.is_mask else [column]
            elif isinstance(column, PointColumn):
                self.point_columns.append(column)
        self.height: Each = 1
        self.width: Each = 1
        if not self.images and self.obstacle is None:
            self.obstacle = "the batch has no tensor of images"
        if self.obstacle is None:
            self._check_sizes()
            self.height, self.width = self.sides()
            for column in self.pixel_columns:
                if column is not self.images[0] and column.plan.is_view():
                    column.plan = PerImagePlan(column.plan.spec.sized(self.height, self.width))

    def _with_role(self, column: Column, fixed: bool, has_boxes: bool) -> Column:
        if isinstance(column, PixelColumn):
            return column
        kind = column.kind
        if kind in (BoundingBoxes, KeyPoints) and column.is_dense and column.data.dim() < 3:
            raise ValueError(f"{column.name} must be a list with one {kind.__name__} for each image")
        if column.is_list or column.is_dense:
            count = len(column.data) if column.is_list else column.data.size(0)
            if count != self.count:
                raise ValueError(f"{column.name} has {count} items, but there are {self.count} images")
        if kind in (BoundingBoxes, KeyPoints):
            return PointColumn(column)
        if kind in (Image, Video, Mask) or (column is self.lead and kind in PLAIN_TYPES):
            # Masks beside boxes have a plane for each object, and agree in number only by chance.
            return PixelColumn(column, fixed, not (kind is Mask and has_boxes))
        if column.is_list and issubclass(kind, (PIL.Image.Image, Picture)):
            return PillowColumn(column, fixed, self.device)
        if column is self.lead or issubclass(kind, (TVTensor, PIL.Image.Image)):
            raise Unsupported(f"the input is a {kind.__name__}")
        return structure.restacked(column)

    def _check_sizes(self) -> None:
        lead = self.images[0]
        for column in [*self.pixel_columns, *self.point_columns]:
            if column is lead:
                continue
            if isinstance(column, PixelColumn) and column.is_dense and lead.is_dense:
                pairs = [((column.plan.spec.height, column.plan.spec.width), self.sides())]
            else:
                pairs = list(zip(column.sizes(), lead.sizes()))
            for index, (own, wanted) in enumerate(pairs):
                if own != wanted:
                    raise ValueError(f"{column.name_of(index)} has size {own}, but its image has {wanted}")

    def sides(self) -> tuple[Each, Each]:
        """The height and width of every image, whether it is active or not."""
        spec = self.images[0].plan.spec
        return spec.height, spec.width

    def draw(self, transform: Any) -> Params:
        return RULES[type(transform)].draw_many(transform, self.draws, self.height, self.width)

    def draw_whether(self, transform: Any) -> Tensor:
        """The images to which a transform with a probability applies."""
        return self.draws.chance(transform.p)

    def has_pillow(self) -> bool:
        return any(column.kind is PIL.Image.Image for column in self.images)

    def spec(self, column: PixelColumn) -> ImageSpec:
        """What a lowering sees of a column's active images."""
        spec = column.spec(self.height, self.width)
        spec.dialect = self.dialect
        return spec

    def lower(self, spec: ImageSpec, name: str, *arguments: Any, **keywords: Any) -> list[Stage]:
        if not spec.is_pillow:
            return OPERATIONS[name].lower(spec, *arguments, **keywords)
        return PILLOW_OPERATIONS[name].lower(spec, *arguments, **keywords)

    def lowered(self, what: str | Lowering, *arguments: Any, **keywords: Any) -> list[list[Stage]]:
        """An operation's stages, for each column of images. Nothing has changed yet if this raises an error."""
        if isinstance(what, str):
            return [self.lower(self.spec(column), what, *arguments, **keywords) for column in self.images]
        return [what(self.spec(column), *arguments, **keywords) for column in self.images]

    def add_where(self, active: Tensor | None, lowered: list[list[Stage]]) -> None:
        """Adds stages that start with a core, which only the `active` images run."""
        for column, stages in zip(self.images, lowered):
            if active is not None:
                stages = [ForgetInfo(active) if isinstance(stage, ForgetInfo) else stage for stage in stages]
            if stages and not isinstance(stages[0], Copy):
                column.plan.add_where(active, stages)

    def either(self, value: Any, otherwise: Any) -> Any:
        """Gives `value` for the active images, and `otherwise` for the rest."""
        return value if self.active is None else choose(self.active, value, otherwise)

    def among_active(self, chosen: Any) -> Any:
        return chosen if self.active is None else self.active & chosen

    def require(self, holds: Any, message: str, error: type[Exception] = ValueError) -> None:
        """Raises an error that names the first image for which `holds` fails. A graph's draws go unchecked."""
        if isinstance(holds, Tensor):
            of_sizes_alone = self.draws.captured and holds.is_cpu and self.active is None
            if (self.draws.readable or of_sizes_alone) and (failed := self.among_active(~holds)).any():
                raise error(f"{self.images[0].name_of(int(failed.int().argmax()))} {message}")
        elif not holds:
            raise error(f"{self.images[0].name} {message}")

    def branch(self, branches: Sequence[tuple[Tensor, Callable[[], None]]], covers_all: bool) -> None:
        """Runs each branch on the active images that it has chosen."""
        outer, before = self.active, (self.height, self.width)
        outcomes = [] if covers_all else [before]
        for chosen, work in branches:
            self.active = chosen if outer is None else outer & chosen
            self.height, self.width = before
            work()
            outcomes.append((self.height, self.width))
        self.active = outer
        if self.obstacle is not None:
            return
        self.height, self.width = [
            outcomes[0][axis] if all(same(outcome[axis], outcomes[0][axis]) for outcome in outcomes) else side
            for axis, side in enumerate(self.sides())
        ]
        if outer is None:
            for column in self.pixel_columns:
                column.plan.settle(self.height, self.width)

    def run_plan(self, column: PixelColumn) -> None:
        column.run(self.draws)

    def _finish(self, columns: list[PixelColumn], stack: bool) -> None:
        for column in columns:
            self.run_plan(column)
            if stack and column.should_stack():
                column.plan.add([Copy(False)])
                self.run_plan(column)
        if self.obstacle is None:
            for points in self.point_columns:
                points.canvases = self.images[0].sizes()

    def value(self) -> Any:
        if self.mismatch is not None:
            raise self.mismatch
        self._finish(self.pixel_columns, True)
        return structure.put_together(self.structure, self.columns, self.count)

    def fall_back(self, transform: Any, reason: str) -> None:
        """Does nothing itself. explain() overrides it, to hear of each fallback."""

    def reload(self, value: Any) -> None:
        """Takes what a transform has made of the whole batch."""
        is_listed = self.lead is not None and not self.lead.is_dense
        self.columns = []
        self.structure = structure.take_apart(value if self.unpacks else (value,), self.columns, is_listed)
        self.lead = self._find_lead()
        self._assign_roles(False)

    def call_on_whole(self, transform: Callable[..., Any], reason: str) -> None:
        value = self.value()
        self.fall_back(transform, reason)
        if self.active is not None or not all(column.is_dense for column in self.images):
            raise ValueError(f"{type(transform).__name__} needs the whole batch, at one size")
        value = copied(value) if may_overwrite([transform]) else value
        with self.draws.lent(runs_other_code([transform])):
            self.reload(called(transform, value if self.unpacks else (value,)))

    def call_on_each(self, transform: Any, reason: str, needs_pixels: bool = True, may_differ: bool = False) -> None:
        """Runs a transform sample by sample. Without `needs_pixels`, images keep their plans and are not passed."""
        waiting = [] if needs_pixels or self.obstacle is not None else self.images
        self._finish([column for column in self.pixel_columns if column not in waiting], False)
        self.fall_back(transform, f"{reason}, so it goes image by image")
        old, count = self.columns, self.count
        sizes, was_fixed = self._lead_sizes()
        values = structure.samples(
            self.structure,
            lambda index: [old[index]] * count if old[index] in waiting else old[index].items(count),
            count,
        )
        overwrites = may_overwrite([transform])
        with self.draws.lent(runs_other_code([transform])):
            for index in range(count) if self.active is None else self.active.nonzero()[:, 0].tolist():
                inputs = tuple(values[index]) if self.unpacks else (values[index],)
                inputs = copied(inputs) if overwrites else inputs
                sample = Sample(inputs, (Unsupported,)) if waiting else CheckedSample(inputs, self.pipeline)
                values[index] = run_sample([transform], sample)
        self.columns = []
        self.structure = structure.of_samples(values, "the result", self.columns, self.structure, old)
        self.lead = self._find_lead()
        # One size out of a transform counts as fixed, unless it is only what a list happened to hold.
        self._assign_roles(not may_differ and (was_fixed or self._lead_sizes()[0] != sizes))

    def _lead_sizes(self) -> tuple[list[Any], bool]:
        """Each image's size, and whether the pipeline has fixed it."""
        lead = self.lead
        if isinstance(lead, PixelColumn):
            return lead.sizes(), not varies(lead.plan.spec.height, lead.plan.spec.width)
        if lead is None:
            return [], False
        sizes = [
            tuple(get_size(item)) if isinstance(item, (Tensor, PIL.Image.Image)) else None
            for item in lead.items(self.count)
        ]
        return sizes, lead.is_dense or lead.was_dense
