"""Keeps imports light: TensorFlow takes seconds to load, and TFX may not be installed."""

import ast
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_exports(package: str) -> Callable[[str], Any]:
    """Returns a `__getattr__` that makes the package's `TYPE_CHECKING` imports on first use."""

    def load(name: str) -> Any:
        module = sys.modules[package]
        if name in module.__all__:
            for node in ast.walk(ast.parse(inspect.getsource(module))):
                if isinstance(node, ast.ImportFrom) and any(n.name == name for n in node.names):
                    vars(module)[name] = getattr(importlib.import_module(str(node.module)), name)
                    return vars(module)[name]
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load


def require_extra(extra: str, needed_by: str) -> None:
    """Raises an ImportError that says how to install an extra, if it is missing."""
    if importlib.util.find_spec(module := {"onnx": "onnxruntime"}.get(extra, extra)) is None:
        extras = "tfx" if extra == "tfx" else f"tfx,{extra}"
        raise ImportError(
            f"{needed_by} needs {module}, which is not installed. Install tfx-bridge with its "
            f'[{extra}] extra: in a checkout, pip install -c constraints/tfx-1.21.txt ".[{extras}]"'
        )
