"""Random numbers that depend only on the data: not on its order, its files or the runner."""

import numpy as np

from tfx_bridge.examples.hashing import hashes


class RowDraws:
    """Draws for a row's digest and how often it has been met, so identical rows are independent.

    All copies of a row must pass through one instance. It keeps 8 bytes for each row.
    """

    def __init__(self) -> None:
        self._seen: list[np.ndarray] = []  # Sorted runs, each over twice as long as the next.

    def __call__(self, digests: np.ndarray) -> np.ndarray:
        run = digests[order := np.argsort(digests)]
        earlier = np.arange(len(run)) - np.searchsorted(run, run)
        for seen in self._seen:
            earlier += np.searchsorted(seen, run, "right") - np.searchsorted(seen, run)
        draws = np.empty_like(digests)
        draws[order] = hashes(run + earlier.astype(run.dtype))
        while self._seen and len(self._seen[-1]) <= 2 * len(run):
            run = np.concatenate([self._seen.pop(), run])
            run.sort(kind="stable")
        self._seen.append(run)
        return draws
