"""Ops that a library such as YDF or TensorFlow Text registers when it is imported."""

import contextlib
import importlib
import re
from collections.abc import Iterator

from tfx_bridge.errors import BridgeError

_UNREGISTERED = re.compile(r"Op type not registered '(.+?)'")


def import_custom_ops(modules: str) -> None:
    """Takes the option `custom_ops`: names with commas between them."""
    for name in filter(None, modules.split(",")):
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise BridgeError(
                f"custom_ops names the module {name!r}, which cannot be imported: {error}. Install "
                "it here, and on any workers."
            ) from None


@contextlib.contextmanager
def explaining_custom_ops() -> Iterator[None]:
    """TensorFlow raises several kinds of error for an unknown op, by where it meets it."""
    try:
        yield
    except Exception as error:
        if not (found := _UNREGISTERED.search(str(error))):
            raise
        raise BridgeError(
            f"A model or a transform graph uses the op {found[1]!r}, which TensorFlow does not "
            'have. Name the module that registers it, as in custom_ops="ydf_tf" or --custom-ops '
            "tensorflow_text."
        ) from None
