"""Something costly to load, such as a model, inside an object that Beam pickles."""

from collections.abc import Callable
from typing import Any

from apache_beam.utils.shared import Shared


class PerProcess:
    """Calls `load` at most once in each process, for this object and all its pickled copies."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load
        self._shared = Shared()
        self._value: Any = None

    def get(self) -> Any:
        if self._value is None:
            # Shared holds only a weak reference.
            self._value = self._shared.acquire(self._load)
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_value": None}
