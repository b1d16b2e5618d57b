from types import ModuleType

SUPPORTED: tuple[str, ...]
INSTRUCTION_SET: str

def build_of(name: str, bits: int = 64) -> ModuleType: ...
