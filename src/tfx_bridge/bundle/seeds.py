"""Seeds for datasets that were given none.

Workers share out a dataset by each taking every n-th element of their own copy. Unless all the
copies are in one order, rows are lost and repeated, so the seed cannot be random.
"""

import collections
import json
import os

# Away from the small seeds that users choose.
_FIRST = 1 << 30


class Seeds:
    def __init__(self) -> None:
        self._calls: collections.Counter[str] = collections.Counter()

    def next(self, split: str) -> int:
        """Returns a new seed on each call, in the same series in every process."""
        if _is_in_cluster():
            # One worker, such as the chief, may make more datasets than the others.
            return _FIRST
        self._calls[split] += 1
        return _FIRST + self._calls[split]


def _is_in_cluster() -> bool:
    cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
    return sum(map(len, cluster.values())) > 1
