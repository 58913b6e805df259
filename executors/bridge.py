"""The executor of TransformedExampleBridge."""

import json
from typing import Any

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle
from tfx_bridge.bundle.build import build_bundle
from tfx_bridge.bundle.sources import Sources, Span
from tfx_bridge.compat.components import Artifacts
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.grouping_note import load_grouping
from tfx_bridge.executors.beam import BeamExecutor
from tfx_bridge.labels import labels_from_json
from tfx_bridge.storage.layout import splits_in
from tfx_bridge.storage.shards import real_path


class Executor(BeamExecutor):
    """Checks Transform's outputs, counts rows and labels, and publishes the bundle."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        self._log_startup(input_dict, output_dict, exec_properties)
        self._require_reachable(input_dict, output_dict)
        (bundle_artifact,), (statistics,) = output_dict["bundle"], output_dict["statistics"]
        examples = input_dict.get("transformed_examples", [])
        bundle = build_bundle(
            _sources(input_dict),
            labels_from_json(exec_properties.get("label_transform")),
            storage.location(bundle_artifact),
            storage.location(statistics),
            self._make_beam_pipeline,
        )
        statistics.split_names = json.dumps(bundle.splits)
        statistics.span = max(artifact.span for artifact in examples)
        _describe(bundle_artifact, bundle)


def _sources(input_dict: Artifacts) -> Sources:
    examples, graphs, statistics = (
        input_dict.get(key, [])
        for key in ("transformed_examples", "transform_graph", "post_transform_stats")
    )
    if not examples or len(graphs) != 1 or len(statistics) > 1:
        raise BridgeError(
            "The Bridge takes the outputs of one Transform run, but its channels hold "
            f"{len(examples)} transformed_examples, {len(graphs)} transform_graph and "
            f"{len(statistics)} post_transform_stats. Run Transform first, or use "
            "TransformedExampleBridge.from_latest_transform."
        )
    # Resolvers give no order, and the same folder may have been imported twice.
    spans = {real_path(span.uri): span for span in map(_span, examples)}
    return Sources(
        spans=tuple(sorted(spans.values(), key=lambda span: (len(span.uri), span.uri))),
        graph_uri=storage.location(graphs[0]),
        statistics_uri=storage.location(statistics[0]) if statistics else None,
    )


def _span(examples: Any) -> Span:
    uri = storage.location(examples)
    grouping = load_grouping(uri)
    return Span(
        uri=uri,
        splits=tuple(json.loads(examples.split_names or "[]")) or splits_in(uri),
        grouped_by=grouping.keys if grouping else (),
        grouped_from=grouping.source_uris if grouping else (),
        from_example_gen=examples.has_custom_property("input_fingerprint"),
    )


def _describe(artifact: Any, bundle: Bundle) -> None:
    """Puts the headline facts where a metadata browser shows them."""
    for split in bundle.splits:
        artifact.set_int_custom_property(f"num_examples_{split}", bundle.num_examples(split))
    if len(bundle.label_transforms) == 1 and bundle.has_classes:
        artifact.set_int_custom_property("num_classes", bundle.num_classes)
    made = [check.name for check in bundle.checks if check.made]
    artifact.set_string_custom_property("checks_made", ", ".join(made))
