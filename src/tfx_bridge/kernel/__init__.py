"""A C kernel that reduces many classes' scores, or a last layer's without ever storing them.

It is optional. Where `INSTRUCTIONS` is None, its callers use NumPy, and `WHY_NOT` is the reason.
This file imports no other package, so that `doctor` works when they are broken.
"""

import importlib
import zlib
from pathlib import Path
from typing import Any

INSTRUCTION_SETS = ("AVX-512", "AVX2")


def _load() -> tuple[Any, str | None, str | None]:
    # Python imports only a file that is named for its own version and platform. So a copy that
    # was staged for Beam's workers from another kind of machine is never run.
    try:
        compiled = importlib.import_module(f"{__name__}._compiled")
    except ModuleNotFoundError:
        return None, None, "it was not built for this Python and platform"
    except ImportError as error:
        return None, None, f"it cannot be loaded ({error})"
    # A checkout keeps its built file when the source changes.
    sources = sorted(Path(__file__).parent.glob("*.[ch]"))
    if zlib.crc32(b"".join(map(Path.read_bytes, sources))) != compiled.SOURCE_CHECKSUM:
        return None, None, "it was built from another version of its source"
    best = next(filter(compiled.supports, INSTRUCTION_SETS), None)
    return compiled, best, None if best else "this processor has no AVX2"


COMPILED, INSTRUCTIONS, WHY_NOT = _load()
