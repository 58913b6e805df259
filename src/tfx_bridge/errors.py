"""The error for bad input, and how to find it again after Beam or TFX has wrapped it."""

import contextlib
import difflib
import numbers
import re
from collections.abc import Iterable, Iterator
from typing import Any

_MOST_NAMES_SHOWN = 50
_ARRAY = re.compile(r"\n|array\(|<?tf\.Tensor|\[\[|\[[^\]]{40}")


class BridgeError(ValueError):
    """Bad input or configuration. The message names the cause and the fix."""


def positive_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise BridgeError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def root_message(error: BaseException) -> str | None:
    """Returns the text of the BridgeError behind `error`, or None if there is none."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, BridgeError):
            return _without_beam_stage(str(cause))
        # Between processes an error travels as the text of its traceback.
        quoted = re.findall(r"^[\w.]*BridgeError: (.+)$", str(cause), re.MULTILINE)
        if quoted:
            return _without_beam_stage(quoted[-1])
        cause = cause.__cause__ or cause.__context__
    return None


@contextlib.contextmanager
def unwrapped() -> Iterator[None]:
    """Raises a BridgeError from inside a Beam pipeline as itself, without Beam's wrapping."""
    try:
        yield
    except Exception as error:
        if message := root_message(error):
            raise BridgeError(message) from None
        raise


def tensorflow_message(error: Any) -> str:
    """Returns the sentence in a `tf.errors.OpError`, without the stack and the node names."""
    lines = re.sub(r"\{\{.*?\}\}|\[\[.*|\[Op:.*", "", error.message).splitlines()
    return next((line.strip() for line in reversed(lines) if line.strip()), "")[:500]


def brief_message(error: BaseException) -> str:
    """Returns what the innermost error says, up to the first array that it prints."""
    while error.__cause__ is not None:
        error = error.__cause__
    if hasattr(error, "op") and hasattr(error, "message"):
        text = tensorflow_message(error)
    else:
        # AutoGraph puts the source of the user's function before the message.
        text = re.split(r"\n\s*\n\s*\w+Error: ", str(error))[-1].strip()
    return f"{_ARRAY.split(text, 1)[0].strip(' ,:=(')[:300].rstrip('.') or type(error).__name__}."


def _without_beam_stage(message: str) -> str:
    return re.sub(r" \[while running '.*'\]$", "", message)


def unknown_name(what: str, name: str, kind: str, valid: Iterable[str]) -> BridgeError:
    """Returns the error for a misspelled name, listing the valid ones, likeliest first."""
    names = sorted(set(valid))
    close = difflib.get_close_matches(name, names, n=3)
    shown = [*close, *(other for other in names if other not in close)][:_MOST_NAMES_SHOWN]
    listing = ", ".join(map(repr, shown)) or "none"
    if len(names) > len(shown):
        listing += f" and {len(names) - len(shown)} more"
    return BridgeError(f"{what} is {name!r}, which is not among the {kind}: {listing}.")
