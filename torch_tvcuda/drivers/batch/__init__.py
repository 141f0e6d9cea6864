"""Compose(per_sample=True): each image of a batch gets its own parameters, and the batch shares its launches.

Nothing here loops over images or branches on a draw. A value that differs between images is a tensor with an
element for each, and an image that a draw leaves out takes part with parameters that change nothing.
"""
