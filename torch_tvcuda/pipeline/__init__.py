"""Runs whole pipelines of v2 transforms as few launches."""
