"""Makes a bundle: check what is cheap to check, scan the examples, check again, publish."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow_transform as tft
from tensorflow_metadata.proto.v0 import statistics_pb2

from tfx_bridge import storage
from tfx_bridge.bundle import example_checks, provenance, scan
from tfx_bridge.bundle.bundle import Bundle
from tfx_bridge.bundle.sources import Sources
from tfx_bridge.bundle.statistics import parse_statistics, read_statistics
from tfx_bridge.errors import BridgeError, unwrapped
from tfx_bridge.examples.parquet import Parquet
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import BUNDLE

_ROWS_CHECKED = 64


def build_bundle(
    sources: Sources,
    labels: Sequence[LabelTransform],
    bundle_uri: str,
    statistics_uri: str,
    make_beam_pipeline: Callable[[], Any],
) -> Bundle:
    """Writes a bundle and each split's statistics, or raises a BridgeError and leaves no bundle."""
    origin = provenance.check_provenance(sources)
    transform_output = tft.TFTransformOutput(sources.graph_uri)
    schema = transform_output.transformed_metadata.schema
    shards = {split: sources.shards(split) for split in sources.splits}
    format = ExampleSource.of([path for paths in shards.values() for path in paths]).format
    if is_parquet := isinstance(format, Parquet):
        sources = dataclasses.replace(sources, format=format.as_written_by_transform(schema))
    # These rows only bring an error forward: the scan checks them all.
    for paths in shards.values():
        source = ExampleSource(list(paths), sources.format)
        if sample := next(source.record_blocks(_ROWS_CHECKED), None):
            example_checks.check_sample(sources, sample.records, schema)
    resolved = [resolve(label, schema, transform_output) for label in labels]
    given = read_statistics(sources.statistics_uri) if sources.statistics_uri else None

    reader = scan.ShardReader(sources, resolved, schema)
    summaries = _scan(shards, reader, bundle_uri, statistics_uri, make_beam_pipeline)
    statistics = {split: _whole_split(statistics_uri, split) for split in sources.splits}
    checks = [
        origin,
        example_checks.check_schema(sources, schema, statistics),
        example_checks.check_statistics(
            sources, given, schema, list(statistics.values()), origin.made
        ),
    ]

    manifest = bundle_pb2.BundleManifest(
        format_version=BUNDLE.version,
        payload_format=format.payload_format if is_parquet else "",
        uri=bundle_uri,
        transform_graph_uri=sources.graph_uri,
        examples_uris=[span.uri for span in sources.spans],
        labels=[
            _with_depth(label, [s.label_counts[index] for s in summaries]).to_resolved_proto()
            for index, label in enumerate(resolved)
        ],
        splits=summaries,
        checks=checks,
        grouped_by=sources.grouped_by,
    )
    storage.copy_folder(statistics_uri, storage.join(bundle_uri, layout.BUNDLE_STATISTICS))
    schema_text = storage.read(storage.join(sources.graph_uri, layout.GRAPH_SCHEMA))
    storage.write(storage.join(bundle_uri, layout.BUNDLE_SCHEMA), schema_text)
    BUNDLE.write(bundle_uri, manifest)
    return Bundle(bundle_uri, manifest)


def _scan(
    shards: Mapping[str, Mapping[str, bundle_pb2.ExampleShard]],
    reader: scan.ShardReader,
    bundle_uri: str,
    statistics_uri: str,
    make_beam_pipeline: Callable[[], Any],
) -> list[bundle_pb2.SplitSummary]:
    scratch = storage.join(bundle_uri, "scratch")
    with unwrapped(), make_beam_pipeline() as pipeline:
        for split, files in shards.items():
            paths = layout.statistics_path(statistics_uri, split), storage.join(scratch, split)
            _ = pipeline | f"Scan[{split}]" >> scan.scan_split(files, reader, *paths)
    summaries = []
    for split in shards:
        content = storage.read(storage.join(scratch, split))
        summaries.append(bundle_pb2.SplitSummary.FromString(content))
        summaries[-1].name = split
    storage.remove(scratch)
    return summaries


def _whole_split(statistics_uri: str, split: str) -> Any:
    datasets = parse_statistics(layout.statistics_path(statistics_uri, split)).datasets
    return datasets[0] if datasets else statistics_pb2.DatasetFeatureStatistics()


def _with_depth(
    label: ResolvedLabelTransform, counts: Sequence[bundle_pb2.LabelCounts]
) -> ResolvedLabelTransform:
    """Takes the depth from the counts, when neither vocabulary nor schema gave one."""
    if label.depth is not None or any(split.is_continuous for split in counts):
        return label
    if label.encoding == "identity":
        return label.with_depth(2)
    largest = max((split.ids[-1] for split in counts if split.ids), default=None)
    if largest is None:
        raise BridgeError(
            f"Label {label.key!r} has no position that counts in any split, so its depth is "
            "unknown. Check ignore_id and mask_key, and that there are examples."
        )
    return label.with_depth(largest + 1, is_lower_bound=True)
