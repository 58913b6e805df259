"""Threads for work that releases Python's lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

# Unlike os.cpu_count, it follows the process's affinity and its container's quota.
from joblib import cpu_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], most: int | None = None
) -> list[_Result]:
    """Like `map`, with a thread for each core that this process may use, up to `most`."""
    count = min(cpu_count(), most or len(items)) if len(items) > 1 else 1
    if count == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, items))


def even_spans(count: int, longest: int, takers: int = 1) -> list[slice]:
    """Divides `count` things into spans of about one length, as many for each of the `takers`."""
    spans = -(-count // (longest * takers)) * takers
    size = -(-count // spans)
    return [slice(start, start + size) for start in range(0, count, size)]
