"""What this installation is and how it runs."""

import os

from knn import _dispatch
from knn._parallel import thread_count

__version__ = "0.1.0"


def get_include() -> str:
    """The folder that holds knn.h, for building an extension on the C API."""
    return os.path.join(os.path.dirname(__file__), "include")


def show_config() -> None:
    """Print the version, the instruction set in use and the default number of threads."""
    print(f"knn {__version__}")
    print(f"instruction set: {_dispatch.INSTRUCTION_SET} (of {', '.join(_dispatch.SUPPORTED)})")
    print(f"threads: {thread_count(None)}")
