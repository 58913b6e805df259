"""The outputs of Transform that a bundle is made from, and the files in them."""

import dataclasses

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.storage import layout
from tfx_bridge.storage.shards import folder_problem


@dataclasses.dataclass(frozen=True)
class Span:
    """One artifact of transformed examples."""

    uri: str
    splits: tuple[str, ...]
    grouped_by: tuple[str, ...] = ()
    grouped_from: tuple[str, ...] = ()
    from_example_gen: bool = False


@dataclasses.dataclass(frozen=True)
class Sources:
    spans: tuple[Span, ...]
    graph_uri: str
    statistics_uri: str | None
    format: ExampleFormat = ExampleSource.format

    def __post_init__(self) -> None:
        for part in (layout.GRAPH_MODEL, layout.GRAPH_SCHEMA):
            if not storage.exists(storage.join(self.graph_uri, part)):
                raise BridgeError(
                    f"There is no transform graph at {self.graph_uri}: {part} is missing. If it "
                    "was deleted, run Transform again with the cache off."
                )
        for span in self.spans:
            if not span.splits:
                raise BridgeError(
                    f"There are no transformed examples at {span.uri}: it has no "
                    f"{layout.SPLIT_PREFIX}* folder."
                )
            if set(span.splits) != set(self.splits):
                raise BridgeError(
                    f"Every span needs the same splits, but {self.spans[0].uri} has "
                    f"{sorted(self.splits)} and {span.uri} has {sorted(span.splits)}."
                )
        grouped_from = {storage.location(uri) for span in self.spans for uri in span.grouped_from}
        for uri in sorted(grouped_from & {span.uri for span in self.spans}):
            raise BridgeError(
                f"The rows of {uri} are in 2 of the transformed_examples, as they are and "
                "grouped. Give the Bridge only one of those."
            )

    @property
    def splits(self) -> list[str]:
        # Transform lists them in the order of a set, which differs from run to run.
        return sorted(self.spans[0].splits, key=lambda split: (split != "train", split))

    @property
    def grouped_by(self) -> tuple[str, ...]:
        keys = {span.grouped_by for span in self.spans}
        return keys.pop() if len(keys) == 1 else ()

    @property
    def original_uris(self) -> list[str]:
        """Where the rows were before GroupExamples reordered them, if it did."""
        uris = (uri for span in self.spans for uri in span.grouped_from or [span.uri])
        return list(map(storage.location, uris))

    def shards(self, split: str) -> dict[str, bundle_pb2.ExampleShard]:
        """Returns a split's files by path, with their rows still to be counted."""
        shards = {}
        for index, span in enumerate(self.spans):
            folder = layout.split_folder(span.uri, split)
            paths = storage.files_in(folder)
            if not paths:
                raise BridgeError(
                    f"The transformed examples of split {split!r} are gone: {folder} has no "
                    "files. Run Transform again with the cache off."
                )
            if problem := folder_problem(folder):
                raise BridgeError(problem)
            for path in paths:
                shards[path] = bundle_pb2.ExampleShard(
                    span_index=index, name=storage.name_of(path), size_bytes=storage.size(path)
                )
        return shards

    def mismatch(self, problem: str, *, statistics: bool = False) -> BridgeError:
        """Returns the error for examples that do not belong with the graph or the statistics."""
        other = "post_transform_stats" if statistics else "transform_graph"
        examples = ", ".join(span.uri for span in self.spans)
        return BridgeError(
            f"transformed_examples ({examples}) and {other} "
            f"({self.statistics_uri if statistics else self.graph_uri}) do not belong together: "
            f"{problem}. Take them from one Transform run, as "
            "TransformedExampleBridge.from_transform and .from_latest_transform do."
        )
