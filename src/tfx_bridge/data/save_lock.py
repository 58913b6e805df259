"""Tells a save whether other saves are running in its folder.

Each holds a shared lock on the folder, which the system frees if it is killed. No save's safety
rests on this: where there is no lock, overlapping saves are refused instead of all succeeding.
"""

import contextlib
import os
import time
from collections.abc import Iterator

from tfx_bridge import storage

with contextlib.suppress(ImportError):
    import fcntl

_TRIES = 100


class SaveLock:
    def __init__(self, folder: str) -> None:
        self._descriptor: int | None = None
        if storage.is_remote(folder) or os.name != "posix":
            return
        with contextlib.suppress(OSError):
            self._descriptor = os.open(folder, os.O_RDONLY)
            # Another save keeps us out only while it lists the folder; `flock DIR ...` for good.
            for _ in range(_TRIES):
                if self._lock(fcntl.LOCK_SH):
                    return
                time.sleep(0.01)
        self._close()

    @contextlib.contextmanager
    def leave(self) -> Iterator[bool | None]:
        """Gives whether this was the last save (then none starts meanwhile), or None if unknown."""
        try:
            is_last = None
            if self._descriptor is not None:
                with contextlib.suppress(OSError):  # NFS gives a folder no exclusive lock.
                    self._lock(fcntl.LOCK_UN)
                    is_last = self._lock(fcntl.LOCK_EX)
            yield is_last
        finally:
            self._close()

    def _lock(self, operation: int) -> bool:
        assert self._descriptor is not None
        try:
            fcntl.flock(self._descriptor, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):  # Closing leaves the lock to a forked child.
                self._lock(fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None
