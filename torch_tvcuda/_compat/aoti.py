"""AOTInductor in torch 2.11 writes a dtype argument by torch.export's numbers, and reads it back by c10's.

Unmended, a package that asks one of our operators for float16 would get float32, and misread it.
"""

import copy
import functools
from typing import Any

import torch

_C10_NUMBERS = {"BYTE": 0, "HALF": 5, "FLOAT": 6, "BFLOAT16": 15}


@functools.cache
def mend_dtype_arguments() -> None:
    if not torch.__version__.startswith("2.11."):
        return
    from torch._export.serde.schema import Argument
    from torch._inductor import extern_node_serializer

    stock = extern_node_serializer.serialize_extern_kernel_node

    def serialize(extern: Any) -> Any:
        extern = copy.deepcopy(stock(extern))
        for each in extern.node.inputs:
            if extern.node.target.startswith("tvcuda::") and each.arg.type == "as_scalar_type":
                each.arg = Argument.create(as_scalar_type=_C10_NUMBERS[each.arg.value.name])
        return extern

    extern_node_serializer.serialize_extern_kernel_node = serialize  # type: ignore[assignment]
