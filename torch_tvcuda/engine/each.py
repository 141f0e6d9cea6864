"""Arithmetic on an Each: one number for all images, or in a per-sample pipeline a tensor with one for each image."""

from typing import Any, TypeAlias

import torch
from torch import Tensor

Each: TypeAlias = Any


def choose(condition: Each, chosen: Each, otherwise: Each) -> Each:
    if type(condition) is bool or not isinstance(condition, torch.Tensor):
        return chosen if condition else otherwise
    return chosen if same(chosen, otherwise) else torch.where(condition, chosen, otherwise)


def same(first: Each, second: Each) -> bool:
    """Whether two values are known to be equal, without reading a tensor."""
    return first is second if varies(first, second) else first == second


def larger(first: Each, second: Each) -> Each:
    if type(first) is type(second) is int:
        return max(first, second)
    if varies(first, second):
        return choose(first > second, first, second)
    # Dynamo makes max symbolic itself, and in torch 2.11 refuses sym_max on plain numbers.
    return max(first, second) if torch.compiler.is_dynamo_compiling() else torch.sym_max(first, second)


def smaller(first: Each, second: Each) -> Each:
    return -larger(-first, -second)


def varies(first: Each, second: Each) -> bool:
    """Whether either is a tensor. Testing for int first spares the slow isinstance."""
    return not type(first) is type(second) is int and (isinstance(first, Tensor) or isinstance(second, Tensor))
