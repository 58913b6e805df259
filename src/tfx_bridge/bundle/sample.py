"""A random sample of a bundle's rows. It is the same each time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.bundle.record_sizes import RecordSizes
from tfx_bridge.compat.schemas import feature_specs
from tfx_bridge.examples.source import FORMATS, ExampleSource
from tfx_bridge.proto import bundle_pb2

# With more rows than this, only some files are read, but never only a few.
_MOST_ROWS_READ, _FEWEST_FILES = 20_000_000, 200


def sample_of(
    files: Sequence[str],
    splits: Sequence[bundle_pb2.SplitSummary],
    payload_format: str,
    schema: Any,
    most_rows: int,
    max_bytes: int,
) -> tuple[int, dict[str, Any]]:
    """`files` are those of the `splits`, each split's in the order of its spans."""
    shards = [s for split in splits for s in sorted(split.shards, key=lambda s: s.span_index)]
    rows, random = np.array([each.num_examples for each in shards]), np.random.default_rng(0)
    wanted = max(_FEWEST_FILES, int(len(files) * _MOST_ROWS_READ / rows.sum()))
    chosen = np.sort(random.permutation(np.flatnonzero(rows))[:wanted])
    format = FORMATS[payload_format].as_written_by_transform(schema)
    source = ExampleSource([files[at] for at in chosen], format)

    sizes = RecordSizes.of((each for s in splits for each in s.record_sizes), source.records())
    total = int(rows[chosen].sum())
    size = min(total, most_rows, max(1, max_bytes * int(rows.sum()) // sizes.total_bytes))
    places = set(random.choice(total, size, replace=False).tolist())
    records = [record for place, record in enumerate(source.records()) if place in places]
    return len(records), format.parse(tf.constant(records), feature_specs(schema))
