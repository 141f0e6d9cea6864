"""The record of a transform class, and what those records tell of a pipeline."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torchvision.transforms import v2

from .._compat.pytorch import has_hooks
from ..engine.each import Each

Params = dict[str, Any]
Transform = Callable[..., Any]


class Rule:
    """What we know of one exact class. A subclass may do anything, so only the flags of the first group hold for it.

    As it stands here, the transform runs as it is, on finished pixels.
    """

    needs_image = True  # it would pass an array, or anything else that it does not know, through in silence
    moves_pixels = False
    converts_arrays = False  # which it reads as (H, W, C)
    retypes = False  # it changes at most the types of a sample's items
    has_steps = False  # in `transforms`
    mixes_samples = False
    does_nothing = False
    runs_other_code = False

    draws = False  # on one sample, which a compiled graph then cannot hold
    may_skip = False  # it applies with the probability `p`
    is_fixed = False  # if it applies, its attributes and the image's type, size and strides decide all that it does
    draws_a_box = False  # and is otherwise fixed. It has `draw_box` and `can_remember`.
    resizes_its_box = False  # to a fixed size
    only_flips = False
    takes_pillow = False  # all of whose operations must then be in Pillow's dialect too
    converts_pillow = False  # to a tensor
    wraps = False  # a plain tensor, in a tv_tensor
    twin: type | None = None  # for a class of v1, that of v2 which draws for a batch in its place
    is_for_targets = False  # it leaves images alone
    is_traceable = True  # over a batch: it does not draw the size of its result
    entry: str | None = None  # the method in whose place enable() puts `run_whole`

    def __init__(self, kind: Any = None) -> None:
        self.methods = kind and self.methods_of(kind)
        self.records = type(self).record is not Rule.record
        self.vectorises = type(self).apply_many is not Rule.apply_many

    def methods_of(self, kind: Any) -> Any:
        """The methods whose replacement would make this rule wrong."""
        return None

    def record(self, transform: Any, sample: Any) -> None:
        """On one sample. It takes its random numbers exactly as the transform itself would."""
        sample.call(transform, "we cannot record it")

    def record_drawn(self, transform: Any, sample: Any, box: Sequence[int] | None) -> None:
        """In a pipeline that is about to be remembered, whose draws have been made."""
        self.record(transform, sample)

    def run_whole(self, transform: Any, inputs: tuple[Any, ...]) -> Any:
        """For a class with an `entry`. NotImplemented leaves the call to torchvision."""
        return NotImplemented

    def draw_many(self, transform: Any, draws: Any, height: Each, width: Each) -> Params:
        """torchvision's distribution, for a whole batch at once. The keys are those of its make_params."""
        return {}

    def apply_many(self, transform: Any, batch: Any) -> None:
        """If this raises Unsupported it must not have changed the batch, which then goes image by image."""
        raise NotImplementedError

    def varies_size(self, transform: Any) -> bool:
        """Whether images of one size may come out in several, when it goes image by image."""
        return False


RULES: dict[type, Rule] = {}
RULES_BY_NAME: dict[str, Rule] = {}  # for the classes of libraries that we do not import
REMEMBERED: set[type] = set()  # the classes of which a pipeline's plan may be remembered
UNKNOWN = Rule()
UNKNOWN.needs_image = False


def register(kind: type, rule: Rule) -> None:
    RULES[kind] = rule
    if rule.is_fixed or rule.draws_a_box:
        REMEMBERED.add(kind)


def nearest_rule(transform: Any) -> Rule:
    """The rule of its class, or of the nearest base class that has one."""
    for kind in type(transform).__mro__:
        if kind in RULES:
            return RULES[kind]
    return UNKNOWN


def why_opaque(transform: Any, rule: Rule) -> str | None:
    """Why a transform of a class that we know may yet do anything."""
    own = transform.__dict__
    if has_hooks(own):
        return "it has hooks"
    is_patched = "forward" in own or "transform" in own or "make_params" in own or "get_params" in own
    if is_patched or (rule.methods is not None and rule.methods != rule.methods_of(type(transform))):
        return "one of its methods was replaced"
    return None


def flattened(transforms: Iterable[Any]) -> list[tuple[Any, Rule]]:
    """Each step with its nearest rule. A container comes before its own steps."""
    steps = []
    for transform in transforms:
        rule = nearest_rule(transform)
        steps += [(transform, rule), *(flattened(transform.transforms) if rule.has_steps else ())]
    return steps


def converts(transforms: Iterable[Any]) -> bool:
    return any(rule.converts_arrays for _, rule in flattened(transforms))


def takes_arrays(transforms: Iterable[Any]) -> bool:
    """Whether a step converts them, or the first is the user's own."""
    rules = [rule for _, rule in flattened(transforms) if not rule.has_steps]
    starts_with_other_code = len(rules) > 0 and not (rules[0].needs_image or rules[0].does_nothing)
    return starts_with_other_code or any(rule.converts_arrays for rule in rules)


def runs_other_code(transforms: Iterable[Any]) -> bool:
    """Whether a step is neither v2's nor ours. Such code may change its input, and draw from any generator."""
    return any(
        rule.runs_other_code
        or not type(step).__module__.startswith((v2.__name__, "torch_tvcuda"))
        or has_hooks(vars(step))
        for step, rule in flattened(transforms)
    )


def may_overwrite(transforms: Iterable[Any]) -> bool:
    return runs_other_code(transforms) or any(getattr(step, "inplace", False) for step, _ in flattened(transforms))
