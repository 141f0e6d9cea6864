"""Turns stages, which say what to do to an image, into as few calls of the compiled kernels as give the same pixels.

It knows nothing of torchvision's arguments or classes, and uses only `_compat`.
"""
