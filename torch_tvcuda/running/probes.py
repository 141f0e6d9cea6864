"""Wraps the places through which work passes, so that a program without a report pays for no counting."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import PIL.Image
from PIL import ImageFile

from .._compat.pytorch import OPERATOR_TYPES, lend_handle, schema_of
from .._compat.tracing import is_compiling
from ..drivers.batch.batch import Batch
from ..drivers.sample import Sample
from ..engine import families
from ..operations.pillow.records import Probe
from ..operations.records import ARGUMENT_ERRORS, Operation
from ..sources import jpeg
from ..sources.files import why_not_waiting
from .tally import Label, Tally

Function = Callable[..., Any]
_OWN_CHECK = "", ""


class _Call:
    def __init__(self, label: Label | None) -> None:
        self.label, self.inner_seconds = label, 0.0


class _Thread(threading.local):
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.refusal: Label | None = None  # of the lowering that has just run


_thread = _Thread()


def _timed(tally: Tally, function: Function, label_of: Callable[..., Label | None]) -> Function:
    """A call's time leaves out that of the calls inside it that have a label too."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling():
            return function(*arguments, **keywords)
        calls, began = _thread.calls, time.perf_counter()
        calls.append(own := _Call(label_of(*arguments)))
        try:
            return function(*arguments, **keywords)
        finally:
            seconds = time.perf_counter() - began
            if own.label is not None and not any(each.label is _OWN_CHECK for each in calls):
                tally.add(own.label, seconds - own.inner_seconds)
            calls.pop()
            if calls:
                calls[-1].inner_seconds += own.inner_seconds if own.label is None else seconds

    return call


def _labelling(fall_back: Function) -> Function:
    def call(self: Any, what: Any, reason: str) -> None:
        if not is_compiling() and _thread.calls and _thread.calls[-1].label is None:
            name = what if isinstance(what, str) else getattr(what, "__name__", type(what).__name__)
            _thread.calls[-1].label = name, reason
        fall_back(self, what, reason)

    return call


def _noting_refusal(planned: Function) -> Function:
    def call(self: Operation, *arguments: Any) -> Any:
        try:
            return planned(self, *arguments)
        except ARGUMENT_ERRORS as error:
            if not is_compiling():
                _thread.refusal = self.name, str(error)
            raise

    return call


def _unless_explained(label: Label | None) -> Label | None:
    return None if any(each.label for each in _thread.calls) else label


def _refusal(operation: Operation, *arguments: Any) -> Label | None:
    label, _thread.refusal = _thread.refusal, None
    return _unless_explained(label) if label and label[0] == operation.name else None


def _pillows_call(name: str, image: Any, *arguments: Any) -> Label | None:
    reason = f"Pillow is as fast, or the kernels do not cover the call, on this image of mode {image.mode}"
    return _unless_explained((f"PIL.Image.Image.{name}", reason))


def _decoding(image: Any, *arguments: Any) -> Label | None:
    return (f"decoding {image.format}", why_not_waiting(image)) if image.tile else None


def _launch(operator: Any, *arguments: Any) -> Label:
    return operator.name.split("::")[1].removesuffix("_into"), ""


def count_into(tally: Tally) -> None:
    """Call this before enable(), so that it wraps what our routes fall back to."""

    def wrap(owner: Any, name: str, label_of: Callable[..., Label | None]) -> None:
        setattr(owner, name, _timed(tally, getattr(owner, name), label_of))

    wrap(families, "call_boxed", lambda handle, *arguments: _launch(handle.schema()))
    for name, operator in list(vars(families).items()):
        if isinstance(operator, OPERATOR_TYPES) and name != "draw_boxes":
            wrap(families, name, functools.partial(_launch, schema_of(operator)))
            lend_handle(operator, getattr(families, name))
    wrap(jpeg, "decode_regions", lambda *arguments: ("decoding JPEG", ""))
    wrap(
        jpeg.JpegFile, "decoded_by_pillow", lambda file: ("decoding JPEG", "it is irregular, or large and needed whole")
    )
    wrap(jpeg, "decodes_as_pillow", lambda: _OWN_CHECK)
    wrap(Probe, "agrees_on", lambda *arguments: _OWN_CHECK)

    for owner, names in (
        (Sample, ("call", "record", "record_on_pillow", "convert_pillow")),
        (Batch, ("call_on_each", "call_on_whole")),
    ):
        owner.fall_back = _labelling(owner.fall_back)  # type: ignore[method-assign]
        for name in names:
            wrap(owner, name, lambda *arguments: None)
    Operation.planned = _noting_refusal(Operation.planned)  # type: ignore[method-assign]
    wrap(Operation, "corrected", _refusal)
    wrap(ImageFile.ImageFile, "load", _decoding)
    for name in ("resize", "transform", "filter"):
        wrap(PIL.Image.Image, name, functools.partial(_pillows_call, name))
