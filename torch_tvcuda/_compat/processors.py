"""The methods of Hugging Face's processors whose source we know, and their private names."""

import functools
import hashlib
import inspect
from typing import Any

PREPROCESS = "_preprocess"
# From transformers 5.27.
_KNOWN = {
    "TorchvisionBackend._preprocess": "429ea3092cd7550d",
    "TorchvisionBackend.center_crop": "ccd42d674e0e6f54",
    "TorchvisionBackend.normalize": "d9dcbbfc660e944c",
    "TorchvisionBackend.process_image": "8262a0c69f186a02",
    "TorchvisionBackend.rescale": "4b172b4f49ce6b57",
    "TorchvisionBackend.rescale_and_normalize": "9b367e98d2224cb9",
    "TorchvisionBackend.resize": "e57d0d4f54562a49",
    "ConvNextImageProcessor._preprocess": "4749aacf378728e0",
    "ConvNextImageProcessor.resize": "4822942d764abe6d",
    "BaseVideoProcessor._preprocess": "f1067dac5af1e6c0",
}


@functools.cache
def fingerprint(method: Any) -> str | None:
    try:
        return hashlib.sha256("".join(inspect.getsource(method).split()).encode()).hexdigest()[:16]
    except (OSError, TypeError):
        return None


def knows(owner: Any, *names: str) -> bool:
    methods = [getattr(owner, name, None) for name in names]
    return all(fingerprint(getattr(method, "__func__", method)) in _KNOWN.values() for method in methods)


def rescaled_mean_and_std(processor: Any, mean: Any, std: Any, rescales: bool, factor: float) -> Any:
    return processor._fuse_mean_std_and_rescale_factor(True, mean, std, rescales, factor, "cpu")[:2]
