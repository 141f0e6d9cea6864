"""Runs other libraries' tensor code without computing anything, so that each image is written once, into its place.

The code gets `Lazy` tensors. Kernels, views, pads and joins of those make a graph of nodes. Any other use computes
what it needs, and goes on with real tensors.
"""

from . import pixels, places  # noqa: F401
