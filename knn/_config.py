"""What this installation is and how it runs."""

from knn import _core
from knn._parallel import thread_count

__version__ = "0.1.0"


def show_config() -> None:
    """Print the version, the instruction set in use and the default number of threads."""
    print(f"knn {__version__}")
    print(f"instruction set: {_core.INSTRUCTION_SET} (of {', '.join(_core.SUPPORTED)})")
    print(f"threads: {thread_count(None)}")
