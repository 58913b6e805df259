"""The note that GroupExamples leaves beside its splits, to say that they are grouped and by what.

It is a file, not a property, so that it reaches every orchestrator and is never inherited by the
output of a component that reorders the rows.
"""

import dataclasses

from tfx_bridge.storage.formats import GROUPING


@dataclasses.dataclass(frozen=True)
class Grouping:
    """In each split, rows that agree on all of `keys` are adjacent and in one file."""

    keys: tuple[str, ...]
    source_uris: tuple[str, ...]

    def write(self, examples_uri: str) -> None:
        GROUPING.write(examples_uri, dataclasses.asdict(self))


def load_grouping(examples_uri: str) -> Grouping | None:
    """How an Examples artifact is grouped, or None if GroupExamples did not write it."""
    if not GROUPING.is_in(examples_uri):
        return None
    fields = GROUPING.read(examples_uri)
    return Grouping(tuple(fields["keys"]), tuple(fields["source_uris"]))
