"""What a schema says about a feature."""

from typing import Any


def schema_depth(schema: Any, key: str) -> int | None:
    """Returns the class count that an integer domain gives `key`, if it has an upper end."""
    for feature in schema.feature:
        # Transform stores a ragged or sparse tensor's values under a name with a suffix.
        if feature.name in (key, f"{key}$ragged_values", f"{key}$sparse_values"):
            return feature.int_domain.max + 1 if feature.int_domain.HasField("max") else None
    return None
