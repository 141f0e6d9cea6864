"""Calls back when a module has been imported, so that a library can be adapted without importing it."""

import sys
from collections.abc import Callable, Collection
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatcher(MetaPathFinder):
    def __init__(self, names: Collection[str], notify: Callable[[ModuleType], None]) -> None:
        self._names, self._notify = names, notify

    def find_spec(self, name: str, *arguments: Any, **keywords: Any) -> ModuleSpec | None:
        for finder in sys.meta_path if name in self._names else ():
            spec = None if isinstance(finder, ImportWatcher) else finder.find_spec(name, *arguments, **keywords)
            if spec is not None and spec.loader is not None:
                spec.loader = _Notifying(spec.loader, self._notify)
                return spec
        return None


class _Notifying(Loader):
    def __init__(self, loader: Loader, notify: Callable[[ModuleType], None]) -> None:
        self._loader, self._notify = loader, notify

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._notify(module)
