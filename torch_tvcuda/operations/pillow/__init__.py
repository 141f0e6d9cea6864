"""Pillow's dialect: the operations on a PIL image, with Pillow's arithmetic.

These lowerings take only arguments that are plainly right. Any other call goes to torchvision or Pillow, whose errors
users therefore see.
"""

from . import colour, conversions, geometry, warps  # noqa: F401
