"""Where pixels come from: tensors, other libraries' arrays, PIL images, JPEG files, and dtypes that the kernels lack.

Each source is presented to the engine as a tensor that the kernels can read in place. This uses `engine`.
"""
