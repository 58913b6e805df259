"""Random numbers that depend only on the data: not on its order, its files or the runner."""

import numpy as np

from tfx_bridge.examples.hashing import hashes

_NONE = np.zeros(0, np.uint64)


class RowDraws:
    """Draws for a row's digest and how often it has been met, so identical rows are independent.

    It keeps 8 bytes for each row. Other instances draw for the first `copies` of the rows with
    `digests`, which ascend.
    """

    def __init__(self, digests: np.ndarray = _NONE, copies: np.ndarray = _NONE) -> None:
        self._digests, self._copies_below = digests, np.append(0, np.cumsum(copies, dtype=int))
        self._seen: list[np.ndarray] = []  # Sorted runs, each over twice as long as the next.

    def __call__(self, digests: np.ndarray) -> np.ndarray:
        run = digests[order := np.argsort(digests)]
        earlier = np.arange(len(run)) - np.searchsorted(run, run)
        low, high = (np.searchsorted(self._digests, run, side) for side in ("left", "right"))
        earlier += self._copies_below[high] - self._copies_below[low]
        for seen in self._seen:
            earlier += np.searchsorted(seen, run, "right") - np.searchsorted(seen, run)
        draws = np.empty_like(digests)
        draws[order] = hashes(run + earlier.astype(run.dtype))
        while self._seen and len(self._seen[-1]) <= 2 * len(run):
            run = np.concatenate([self._seen.pop(), run])
            run.sort(kind="stable")
        self._seen.append(run)
        return draws
