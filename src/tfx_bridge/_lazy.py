"""Keeps imports light: TensorFlow takes seconds to load, and TFX may not be installed."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any


def lazy_exports(package: str, submodules: Mapping[str, str]) -> Callable[[str], Any]:
    """Returns a module `__getattr__` that imports each name from its submodule on first use."""

    def load(name: str) -> Any:
        if name not in submodules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{submodules[name]}"), name)

    return load


def require_tfx(needed_by: str) -> None:
    """Raises an ImportError that names the extra to install if the TFX stack is missing."""
    if importlib.util.find_spec("tfx") is None:
        raise ImportError(
            f"{needed_by} needs the TFX stack, which is not installed. Install tfx-bridge with "
            'its [tfx] extra: in a checkout, pip install -c constraints/tfx-1.21.txt ".[tfx]"'
        )
