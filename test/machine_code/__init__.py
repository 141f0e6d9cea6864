"""Runs the built library's sm_90 machine code on the CPU, through the real planner, binding and launch code.

It proves the compiler's arithmetic, and counts instructions. NVIDIA does not document this code: the evidence for our
reading of it is that the pixels come out right. MUFU and HMMA are exact here and approximate on a GPU. Warps run in
turn, so races are the emulator's to find. A new opcode is one OPCODE in the .cpp file of its kind.
"""

from .launches import Launch, built_cubins, interpreted
from .model import Measured, measure

__all__ = ["Launch", "Measured", "built_cubins", "interpreted", "measure"]
