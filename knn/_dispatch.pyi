from typing import Any

SUPPORTED: tuple[str, ...]
INSTRUCTION_SET: str

def build_of(module: str, bits: int = 64) -> Any: ...
