"""Every private name of another library that we use, and every workaround for one of its releases.

A new release of torch or torchvision should need changes only here. This package uses no other of ours.
"""
