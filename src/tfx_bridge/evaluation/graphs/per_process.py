"""Something costly to load, such as a model, inside an object that Beam pickles."""

from collections.abc import Callable
from typing import Any

from apache_beam.utils.shared import Shared


class PerProcess:
    """Calls `load` at most once in each process, for this object and all its pickled copies."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load
        self._shared = Shared()
        self._held: _Held | None = None

    def get(self) -> Any:
        if self._held is None:
            # Shared holds only a weak reference.
            self._held = self._shared.acquire(lambda: _Held(self._load()))
        return self._held.value

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": None}


class _Held:
    """It refers to itself, so that only the garbage collector frees its value.

    A lookup table's finalizer uses protobuf, which can crash if it runs deep inside the freeing of
    other objects, such as a Beam worker's.
    """

    def __init__(self, value: Any) -> None:
        self.value, self._itself = value, self
