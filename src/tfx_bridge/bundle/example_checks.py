"""Checks that the examples' content fits the transform graph and Transform's statistics."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from tfx_bridge import storage
from tfx_bridge.bundle import provenance
from tfx_bridge.bundle.sources import Sources
from tfx_bridge.compat.schemas import feature_specs
from tfx_bridge.errors import BridgeError, tensorflow_message
from tfx_bridge.proto.bundle_pb2 import BundleCheck
from tfx_bridge.storage import layout, shards

_Statistics = statistics_pb2.FeatureNameStatistics
# The schema's name for each type of TensorFlow's and of Arrow's.
_STORED_TYPES: dict[str | None, str] = {
    "int64": "INT",
    "float32": "FLOAT",
    "float": "FLOAT",
    "string": "BYTES",
    "binary": "BYTES",
    "large_binary": "BYTES",
}
_MOST_NAMES_SHOWN = 10
# Transform sums the same values in another order.
_TOLERANCE = 1e-5


class _Values(NamedTuple):
    """A feature's values, summed up in a way that can be pooled over splits."""

    number: int
    mean: float | None = None
    minimum: float | None = None
    maximum: float | None = None


def stored_types(schema: Any) -> dict[str, str]:
    return {feature.name: schema_pb2.FeatureType.Name(feature.type) for feature in schema.feature}


def decode(sources: Sources, records: Sequence[bytes], types: Mapping[str, str]) -> Any:
    """Returns records as an Arrow batch, having checked their features' names and types."""
    try:
        batch = sources.format.to_arrow(records)
    except (RuntimeError, UnicodeDecodeError):
        # The decoder fails on a record of another kind, and on rows that disagree on a type.
        for row in map(sources.format.row, records):
            found = {name: _STORED_TYPES.get(values.dtype) for name, values in row.items()}
            _check_types(sources, found, types)
        raise sources.mismatch("a record cannot be read as an example") from None
    lists = {field.name: getattr(field.type, "value_type", None) for field in batch.schema}
    _check_types(sources, {name: _STORED_TYPES.get(str(of)) for name, of in lists.items()}, types)
    return batch


def check_sample(sources: Sources, records: Sequence[bytes], schema: Any) -> None:
    """Refuses a few records that do not fit the schema, before the whole pass is paid for."""
    decode(sources, records, stored_types(schema))
    try:
        sources.format.parse(tf.constant(records), feature_specs(schema))
    except tf.errors.InvalidArgumentError as error:
        problem = f"the examples do not fit the graph's output schema ({tensorflow_message(error)})"
        raise sources.mismatch(problem) from error


def check_schema(sources: Sources, schema: Any, splits: Mapping[str, Any]) -> BundleCheck:
    """Checks every row's sizes and id ranges against the schema. `decode` checked the rest."""
    for split, statistics in splits.items():
        features = _by_name(statistics)
        for feature in schema.feature:
            found = features.get(feature.name, _Statistics())
            for problem in _feature_problems(feature, found, statistics.num_examples):
                raise sources.mismatch(f"in split {split!r}, feature {feature.name!r} {problem}")
    detail = "Every row has the graph's feature names, types, sizes and id ranges."
    return BundleCheck(name="schema", made=True, detail=detail)


def check_statistics(
    sources: Sources, given: Any | None, schema: Any, splits: Sequence[Any], same_run: bool
) -> BundleCheck:
    """Checks that Transform's pooled statistics describe exactly these rows."""

    def not_made(why: str) -> BundleCheck:
        return BundleCheck(name="statistics", made=False, detail=why)

    if given is None:
        return not_made("There are no post_transform_stats to compare with.")
    if provenance.has_other_spans(sources):
        return not_made("post_transform_stats also cover spans that are not in this bundle.")
    whole = [d for d in given.datasets if len(given.datasets) == 1 or d.name == "All Examples"]
    if not whole:
        return not_made("post_transform_stats have no slice with all the examples.")
    pooled, rows = whole[0], sum(split.num_examples for split in splits)
    if pooled.num_examples != rows:
        problem = f"the examples have {rows} rows and the statistics {pooled.num_examples}"
        if not same_run or pooled.num_examples > rows:
            raise sources.mismatch(problem, statistics=True)
        # Transform can be told to sample, and records nowhere that it did.
        _check_files_are_transforms(sources, problem)
        return not_made(
            f"post_transform_stats cover {pooled.num_examples} of these {rows} rows, and do not "
            "say why. No shard is a stray or a copy."
        )

    stored = {feature.name for feature in schema.feature}
    features = [_by_name(split) for split in splits]
    for name, feature in _by_name(pooled).items():
        expected = _values(feature)
        # A ragged tensor has one name in the statistics, and several in the examples.
        column = next((n for n in (name, f"{name}$ragged_values") if n in stored), None)
        if column is None:
            if expected.number and not any(n.startswith(f"{name}$") for n in stored):
                raise sources.mismatch(f"only the statistics have {name!r}", statistics=True)
            continue
        found = _pool([_values(split[column]) for split in features if column in split])
        if difference := _difference(found, expected):
            raise sources.mismatch(f"feature {name!r} has {difference}", statistics=True)
    detail = f"post_transform_stats describe these {rows} rows: counts, ranges and means agree."
    return BundleCheck(name="statistics", made=True, detail=detail)


def _check_types(
    sources: Sources, found: Mapping[str, str | None], types: Mapping[str, str]
) -> None:
    if extra := sorted(set(found) - set(types)):
        raise sources.mismatch(
            f"the examples have the features {extra[:_MOST_NAMES_SHOWN]}, which the graph does "
            "not produce, as raw examples would"
        )
    for name, stored in found.items():
        if stored not in (None, types[name]):
            problem = f"feature {name!r} has type {stored}, but the graph gives {types[name]}"
            raise sources.mismatch(problem)


def _check_files_are_transforms(sources: Sources, problem: str) -> None:
    """Refuses rows that the statistics lack, unless the files are as Transform wrote them."""
    for span, split in itertools.product(sources.spans, sources.splits):
        paths = storage.files_in(layout.split_folder(span.uri, split))
        if copy := shards.copy_problem(paths):
            raise BridgeError(copy)
        if not shards.is_one_set(paths):
            raise sources.mismatch(problem, statistics=True)


def _feature_problems(feature: Any, found: Any, rows: int) -> Iterator[str]:
    common, values = _common(found), _values(found)
    size = math.prod(dim.size for dim in feature.shape.dim)
    if feature.HasField("shape") and size > 0 and rows:
        if common.num_non_missing < rows:
            yield f"is missing from {rows - common.num_non_missing} of {rows} rows"
        if (common.min_num_values, common.max_num_values) != (size, size):
            sizes = f"{common.min_num_values} to {common.max_num_values}"
            yield f"has {sizes} values a row, but the graph gives {size}"
    domain = feature.int_domain
    if domain.HasField("max") and values.maximum is not None and values.maximum > domain.max:
        yield f"has the id {values.maximum:.0f}, but the graph gives ids up to {domain.max}"


def _by_name(statistics: Any) -> dict[str, Any]:
    return {f.name or ".".join(f.path.step): f for f in statistics.features}


def _common(feature: Any) -> Any:
    return getattr(feature, feature.WhichOneof("stats") or "num_stats").common_stats


def _values(feature: Any) -> _Values:
    common = _common(feature)
    # A nested list's own total counts its outermost level.
    number = (common.presence_and_valency_stats or [common])[-1].tot_num_values
    if not number:
        return _Values(0)
    if feature.HasField("num_stats"):
        stats = feature.num_stats
        # NaNs are left out of the mean, so the mean of a feature with any cannot be pooled.
        has_nan = any(histogram.num_nan for histogram in stats.histograms)
        return _Values(number) if has_nan else _Values(number, stats.mean, stats.min, stats.max)
    # Transform describes ids as categories, and lists them all unless there are too many.
    buckets = feature.string_stats.rank_histogram.buckets
    if feature.type == _Statistics.INT and sum(b.sample_count for b in buckets) == number:
        ids = [float(bucket.label) for bucket in buckets]
        total = sum(float(bucket.label) * bucket.sample_count for bucket in buckets)
        return _Values(number, total / number, min(ids), max(ids))
    return _Values(number)


def _pool(parts: Sequence[_Values]) -> _Values:
    number = sum(part.number for part in parts)
    known: list[Any] = [part for part in parts if part.number]
    if not known or any(part.mean is None for part in known):
        return _Values(number)
    mean = sum(part.mean * part.number for part in known) / number
    return _Values(number, mean, min(p.minimum for p in known), max(p.maximum for p in known))


def _difference(found: _Values, expected: _Values) -> str | None:
    if found.number != expected.number:
        return f"{found.number} values in the examples and {expected.number} in the statistics"
    scale = max(abs(found.minimum or 0), abs(found.maximum or 0))
    for name in ("minimum", "maximum", "mean"):
        ours, theirs = getattr(found, name), getattr(expected, name)
        if ours is not None and theirs is not None and abs(ours - theirs) > _TOLERANCE * scale:
            return f"{name} {ours:g} in the examples and {theirs:g} in the statistics"
    return None
