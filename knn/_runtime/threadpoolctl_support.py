"""Lets `threadpoolctl.threadpool_limits` set the default number of threads.

A library must be registered before a limit is set, but importing threadpoolctl would add half to
the time of `import knn`. So where it is not loaded yet, this waits for its import.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from knn._runtime import limits


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # It came with version 3.2.
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "knn"
        filename_prefixes, check_symbols = ("native_index",), ("PyInit_native_index",)
        get_num_threads = staticmethod(limits.available_cores)
        set_num_threads = staticmethod(limits.limit_cores)

        def get_version(self) -> str:
            return sys.modules["knn"].__version__

    threadpoolctl.register(Controller)


class _RegisterOnImport:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "threadpoolctl" else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_register(module: object) -> None:
                load(module)
                _register(module)

            spec.loader.exec_module = load_and_register
        return spec


if "threadpoolctl" in sys.modules:
    _register(sys.modules["threadpoolctl"])
else:
    sys.meta_path.insert(0, _RegisterOnImport())
