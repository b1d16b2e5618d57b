"""What this installation is and how it runs."""

import os

from knn._runtime import threadpoolctl_support as threadpoolctl_support
from knn._runtime.dispatch import INSTRUCTION_SET, SUPPORTED
from knn._runtime.threads import thread_count

__version__ = "0.1.0"


def get_include() -> str:
    """Give the folder that holds knn.h, for building an extension on the C API.

    Returns
    -------
    folder : str
        The path to add to the compiler's include directories.

    Examples
    --------
    >>> import os
    >>> import knn
    >>> os.path.isfile(os.path.join(knn.get_include(), "knn.h"))
    True
    """
    return os.path.join(os.path.dirname(__file__), "include")


def show_config() -> None:
    """Print the version, the instruction set in use and the default number of threads.

    Examples
    --------
    >>> import knn
    >>> knn.show_config()  # doctest: +ELLIPSIS
    knn ...
    instruction set: ... (of ...)
    threads: ...
    """
    print(f"knn {__version__}")
    print(f"instruction set: {INSTRUCTION_SET} (of {', '.join(SUPPORTED)})")
    print(f"threads: {thread_count(None)}")
