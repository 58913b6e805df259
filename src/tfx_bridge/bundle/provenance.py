"""Checks that outputs come from one execution.

An executor has no metadata store, and an artifact does not name its producer. But TFX names an
output's folder after its execution, and an importer keeps that URI.
"""

import re
from typing import NamedTuple

from tfx_bridge import storage
from tfx_bridge.bundle.sources import Sources
from tfx_bridge.errors import BridgeError
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.storage.layout import TASK_UUID
from tfx_bridge.storage.shards import real_path

_KEY = "(?P<key>transformed_examples|transform_graph|post_transform_stats|pre_transform_stats)"
_SPAN = r"(?:/(?P<span>\d+))?"
_LAYOUTS = (
    # Kubeflow: <task>/<uuid>/<key>. What comes before differs between a bucket and a pod's copy.
    re.compile(rf".*/(?P<node>[^/]+)/(?P<id>{TASK_UUID})/{_KEY}{_SPAN}"),
    # Vertex AI: <job>/<node>_<task id>/<key>
    re.compile(rf"(?P<node>.+)_(?P<id>-?\d{{8,}})/{_KEY}{_SPAN}"),
    # The local runners: <root>/<node>/<key>/<execution id>
    re.compile(rf"(?P<node>.+)/{_KEY}/(?P<id>\d+){_SPAN}"),
)
_EXAMPLE_GEN_OUTPUT = re.compile(
    rf".*(ExampleGen[^/]*|examplegen[^/]*/{TASK_UUID})/examples(/\d+)?"
)


class Origin(NamedTuple):
    node: str
    execution: str
    key: str
    span: str | None

    def same_execution(self, other: "Origin") -> bool:
        return (self.node, self.execution) == (other.node, other.execution)

    def __str__(self) -> str:
        return f"execution {self.execution} of {self.node}"


def check_provenance(sources: Sources) -> bundle_pb2.BundleCheck:
    """Raises a BridgeError if the outputs are known to come from different places."""
    graph = origin_of(sources.graph_uri)
    origins = [graph]
    from_example_gen = any(span.from_example_gen for span in sources.spans)
    for uri in sources.original_uris:
        if from_example_gen or _EXAMPLE_GEN_OUTPUT.fullmatch(uri):
            raise sources.mismatch("the examples are raw ones, from an ExampleGen")
        origin = origin_of(uri)
        if origin and graph and not origin.same_execution(graph):
            raise sources.mismatch(f"the examples come from {origin} and the graph from {graph}")
        origins.append(origin)

    if sources.statistics_uri is not None:
        origin = origin_of(sources.statistics_uri)
        if origin and origin.key == "pre_transform_stats":
            raise BridgeError(
                f"post_transform_stats was given Transform's pre_transform_stats "
                f"({sources.statistics_uri}). Wire transform.outputs['post_transform_stats']."
            )
        for other in filter(None, origins):
            if origin and not origin.same_execution(other):
                problem = f"the statistics come from {origin} and the rest from {other}"
                raise sources.mismatch(problem, statistics=True)
        origins.append(origin)

    made = None not in origins
    detail = f"All inputs come from {graph}." if made else "An input's URI names no execution."
    return bundle_pb2.BundleCheck(name="provenance", made=made, detail=detail)


def has_other_spans(sources: Sources) -> bool:
    """Whether Transform wrote spans beside those given, which its statistics then include."""
    uris = sources.original_uris
    origin = origin_of(uris[0])
    if origin is None or origin.span is None:
        return False
    siblings = storage.names_in(storage.parent(uris[0]))
    return sum(name.isdigit() for name in siblings) > len(uris)


def origin_of(uri: str) -> Origin | None:
    """Returns the Transform execution that a URI names, if it is laid out as TFX does it."""
    path = real_path(uri)
    for layout in _LAYOUTS:
        if match := layout.fullmatch(path):
            return Origin(match["node"], match["id"], match["key"], match["span"])
    return None
