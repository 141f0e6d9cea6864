"""Walks a pipeline, and records what its transforms ask for on plans. `batch` does so for per_sample=True.

The drivers know no class of transform. `transforms` gives them a Rule for each. They use `inputs` and `operations`.
"""
