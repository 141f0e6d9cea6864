"""Turns the disassembler's text into the table that instruction.h describes."""

import functools
import re
import struct
from typing import NamedTuple

UNKNOWN, REGISTER, PREDICATE, INTEGER, FLOAT, CONSTANT, ADDRESS = range(7)
FIRST_UNIFORM, ZERO, SPECIAL = 256, 320, 324
MAX_OPERANDS = 8

_NAMED_REGISTERS = {
    **dict.fromkeys(
        ["RZ", "URZ", "SRZ", "PR", "SR_CgaCtaId", "SR_TID.Y", "SR_TID.Z", "SR_CTAID.Y", "SR_CTAID.Z"], ZERO
    ),
    **{name: SPECIAL + i for i, name in enumerate(["SR_TID.X", "SR_CTAID.X", "SR_LANEID", "SR_SWINHI", "SR_LTMASK"])},
}
# The shift to the chosen part, and to the upper half of a pair.
_PARTS = {
    **dict.fromkeys(["", ".H0", ".ROW", ".COL", ".SIGN"], (0, 16)),
    **{f".B{byte}": (8 * byte, 16) for byte in range(4)},
    **{".H1": (16, 16), ".H0_H0": (0, 0), ".H1_H1": (16, 16)},
}
_FLOAT = re.compile(r"[-+]?(\d[\d.]*(e[-+]\d+)?|INF|[QS]NAN)")


class Instruction(NamedTuple):
    text: str
    control: int  # stall:4, yield:1, write barrier:3, read barrier:3, wait mask:6
    immediate: int  # the bits of a float operand, whose text drops a NaN's payload

    @property
    def name(self) -> str:
        return self.text.split()[self.text.startswith("@")].split(".")[0]


class Operand(NamedTuple):
    kind: int = UNKNOWN
    register: int = ZERO
    second: int = ZERO
    bank: int = 0
    shift: int = 0
    high_shift: int = 16
    negated: bool = False
    inverted: bool = False
    absolute: bool = False
    wide: bool = False
    value: int = 0


def _register(name: str) -> int | None:
    if found := re.fullmatch(r"(U?)R(\d+)", name):
        return int(found[2]) + FIRST_UNIFORM * bool(found[1])
    return _NAMED_REGISTERS.get(name)


def _place(operand: Operand, text: str) -> Operand:
    """A register, a uniform register and an offset, each optional."""
    registers = []
    for term in text.split("+"):
        if re.fullmatch(r"-?0x\w+", term):
            operand = operand._replace(value=int(term, 16))
        elif (register := _register(term.removesuffix(".64"))) is not None:
            registers.append(register)
            operand = operand._replace(wide=operand.wide or term.endswith(".64"))
        else:
            return Operand()
    first, second, *_ = *registers, ZERO, ZERO
    return operand._replace(register=first, second=second)


@functools.cache
def _operand(text: str) -> Operand:
    if found := re.fullmatch(r"(!?)(U?)P([0-6T])", text):
        return Operand(PREDICATE, int(found[3].replace("T", "7")) + 8 * bool(found[2]), inverted=bool(found[1]))
    if re.fullmatch(r"-?0x\w+", text):
        return Operand(INTEGER, value=int(text, 16))
    if found := re.fullmatch(r"S?B(\d+)", text):
        return Operand(INTEGER, value=int(found[1]))
    if found := re.fullmatch(r"(?:desc\[\w+\])?\[(.*)\]", text):
        return _place(Operand(ADDRESS), found[1])
    signed = Operand(negated=text[0] == "-", inverted=text[0] in "~!", absolute="|" in text)
    body = text.lstrip("-~!").replace("|", "")
    name, dot, part = (body, "", "") if body in _NAMED_REGISTERS else body.partition(".")
    if dot + part not in _PARTS:
        return Operand()
    signed = signed._replace(shift=_PARTS[dot + part][0], high_shift=_PARTS[dot + part][1])
    if found := re.fullmatch(r"c\[(\w+)\]\[(.*)\]", name):
        return _place(signed._replace(kind=CONSTANT, bank=int(found[1], 16)), found[2])
    register = _register(name)
    return Operand() if register is None else signed._replace(kind=REGISTER, register=register)


def _encode(instruction: Instruction) -> bytes:
    words = instruction.text.replace(".reuse", "").replace("] [", "][").replace(",", " ").split()
    guard = words.pop(0)[1:] if words[0].startswith("@") else "PT"
    operands: list[Operand] = []
    for word in words[1:]:
        if not _FLOAT.fullmatch(word):
            operands.append(_operand(word))
        elif not operands or operands[-1].kind != FLOAT:  # two halves are one operand
            operands.append(Operand(FLOAT, value=instruction.immediate))
    if len(operands) > MAX_OPERANDS:
        operands = [Operand()]
    padded = [_operand(guard), *operands, *[Operand()] * (MAX_OPERANDS - len(operands))]
    head = struct.pack("63sx2i", words[0].encode(), instruction.control, len(operands))
    return head + b"".join(struct.pack("6i4?q", *operand) for operand in padded)


def encode(code: list[Instruction]) -> bytes:
    return b"".join(map(_encode, code))
