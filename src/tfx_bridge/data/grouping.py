"""The note that GroupExamples leaves beside its splits, to say that they are grouped and by what.

It is a file, not a property, so that it reaches every orchestrator and is never inherited by the
output of a component that reorders the rows.
"""

import dataclasses
import json
import os

from tfx_bridge.data import places
from tfx_bridge.errors import BridgeError

FILE_NAME = "grouping.json"
VERSION = 1


@dataclasses.dataclass(frozen=True)
class Grouping:
    """In each split, rows that agree on all of `keys` are adjacent and in one file."""

    keys: tuple[str, ...]
    source_uris: tuple[str, ...]

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **dataclasses.asdict(self)}, indent=1) + "\n"


def load_grouping(examples_uri: str) -> Grouping | None:
    """How an Examples artifact is grouped, or None if GroupExamples did not write it."""
    path = os.path.join(examples_uri, FILE_NAME)
    content = places.read_bytes(path)
    if content is None:
        return None
    try:
        fields = json.loads(content)
        if fields["version"] <= VERSION:
            return Grouping(tuple(fields["keys"]), tuple(fields["source_uris"]))
    except (ValueError, KeyError, TypeError):
        raise BridgeError(f"{path} is damaged. Run GroupExamples again.") from None
    raise BridgeError(
        f"{path} is in format version {fields['version']}, and this tfx-bridge reads up to "
        f"version {VERSION}. Upgrade tfx-bridge."
    )
