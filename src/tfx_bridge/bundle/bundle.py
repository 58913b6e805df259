"""`Bundle`: reads what the Bridge published. TensorFlow is imported only where it is needed."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import text_format

from tfx_bridge import storage
from tfx_bridge.bundle.classes import balancing_weights, occurring
from tfx_bridge.bundle.files import SplitFiles, stale
from tfx_bridge.bundle.seeds import Seeds
from tfx_bridge.errors import BridgeError, positive_integer, unknown_name
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.labels.arguments import check_depth
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import BUNDLE


class Check(NamedTuple):
    """One check that Transform's outputs belong together. If it was `made`, it passed."""

    name: str
    made: bool
    detail: str


class Bundle:
    """One Transform run's outputs, with exact counts and the meaning of the label.

    Attributes:
        uri: The bundle's folder.
        splits: The names of the splits.
        train_splits: The splits that `class_weights` uses and `dataset` shuffles: a Trainer's
            or Tuner's `train_args.splits`, else "train".
        label_transforms: The resolved label transform of each model output.
        transform_graph_uri: Transform's graph.
        examples_uris: The transformed examples, one for each span.
        grouped_by: The features by which GroupExamples grouped the rows, if it did.
        payload_format: TFX's name for the format of the examples.
        checks: What the Bridge checked, and what it could not.
    """

    def __init__(self, uri: str, manifest: bundle_pb2.BundleManifest) -> None:
        self.uri = uri
        self._manifest = manifest
        self._label_indices = tuple(range(len(manifest.labels)))
        self._seeds = Seeds()
        self.splits = tuple(split.name for split in manifest.splits)
        self.train_splits: tuple[str, ...] = ("train",)
        self.label_transforms = tuple(
            map(ResolvedLabelTransform.from_resolved_proto, manifest.labels)
        )
        # The pipeline root may have been moved or downloaded, with the bundle in it.
        find = functools.partial(storage.follow_move, old=manifest.uri, new=uri)
        self.transform_graph_uri = find(manifest.transform_graph_uri)
        self.examples_uris = tuple(map(find, manifest.examples_uris))
        self.grouped_by = tuple(manifest.grouped_by)
        self.payload_format = manifest.payload_format or "FORMAT_TF_EXAMPLE"
        self.checks = tuple(Check(c.name, c.made, c.detail) for c in manifest.checks)

    @classmethod
    def load(cls, uri: Any) -> "Bundle":
        """Opens a bundle, given its path, its URI or its artifact."""
        uri = storage.location(uri)
        if not BUNDLE.is_in(uri):
            problem = f"has no {BUNDLE.name}" if storage.exists(uri) else "does not exist"
            raise BridgeError(
                f"There is no bundle at {uri}: it {problem}. Give the URI of a "
                "TransformedExampleBridge's `bundle` output. If its files were deleted, run the "
                "Bridge again with the cache off."
            )
        return cls(uri, BUNDLE.read_message(uri, bundle_pb2.BundleManifest()))

    def num_examples(self, split: str) -> int:
        """Returns the exact number of rows in a split, over all spans."""
        return sum(shard.num_examples for shard in self._split(split).shards)

    def steps(self, split: str, batch_size: int) -> int:
        """Returns the number of batches in one pass over a split; the last may be short."""
        return -(-self.num_examples(split) // positive_integer("batch_size", batch_size))

    @property
    def label_transform(self) -> ResolvedLabelTransform:
        """The bundle's only label transform."""
        if not self.label_transforms:
            raise BridgeError("This bundle has no label. Give the Bridge a label_transform=.")
        if len(self.label_transforms) > 1:
            names = [label.output_name for label in self.label_transforms]
            raise BridgeError(
                f"This bundle has a label for each of the outputs {names}. Choose one with "
                "bundle.for_output(name)."
            )
        return self.label_transforms[0]

    @property
    def has_classes(self) -> bool:
        """Whether the label has classes to count. A regression target, or text, has none."""
        index = self._only_label_index()
        return not any(split.label_counts[index].is_continuous for split in self._manifest.splits)

    @property
    def num_classes(self) -> int:
        """The label's depth; 2 for an identity label of 0s and 1s."""
        label = self.label_transform
        if not self.has_classes:
            raise BridgeError(
                f"Label {label.key!r} is a regression target, has values other than 0 and 1, or "
                "is text or items with no vocabulary, so it has no classes to count or weight."
            )
        return 2 if label.encoding == "identity" else label.depth or 0

    @property
    def class_names(self) -> list[str]:
        """A distinct name for each id."""
        label, count = self.label_transform, self.num_classes
        named = label if label.depth == count else label.with_depth(count)
        return list(named.class_names)

    def label_counts(self, split: str) -> np.ndarray:
        """Returns how often each class occurs in a split. Ignored positions are left out."""
        stored = self._counts(split)
        check_depth(self.label_transform.key, self.num_classes, "the bundle gives it")
        counts = np.zeros(self.num_classes, np.int64)
        counts[np.array(stored.ids, np.int64)] = stored.counts
        return counts

    def occurring_classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ids that occur in any split, and their counts with a row for each split."""
        return occurring(list(map(self._counts, self.splits)))

    def num_positions(self, split: str) -> int:
        """Returns how many positions count in a split: its real tokens, or its labelled rows."""
        return self._counts(split).num_positions

    def num_unknown(self, split: str) -> int:
        """Returns how many labels of a split `on_unknown="skip"` leaves out."""
        return self._counts(split).num_unknown

    def num_unlabelled(self, split: str) -> int | None:
        """Returns how many rows have no value for the label; None if the bundle does not say."""
        counts = self._counts(split)
        return counts.num_unlabelled if counts.HasField("num_unlabelled") else None

    def class_weights(self) -> np.ndarray:
        """Returns total / (classes present * count) on the train split, and 0 for absent ids."""
        if not set(self.train_splits) <= set(self.splits):
            raise BridgeError(
                f"Class weights come from the train split, but this bundle's splits are "
                f"{list(self.splits)}. Name it in train_args.splits, or with "
                "bundle.with_train_splits(name)."
            )
        return balancing_weights(np.sum(list(map(self.label_counts, self.train_splits)), axis=0))

    def for_output(self, output_name: str) -> "Bundle":
        """Returns this bundle with the label of one model output alone."""
        names = [label.output_name or "" for label in self.label_transforms]
        if output_name not in names:
            raise unknown_name("The output", output_name, "bundle's outputs", filter(None, names))
        view, position = copy.copy(self), names.index(output_name)
        view.label_transforms = (self.label_transforms[position],)
        view._label_indices = (self._label_indices[position],)
        return view

    def by_output(self) -> list["Bundle"]:
        """Returns `for_output` of each label."""
        return [self.for_output(label.output_name or "") for label in self.label_transforms]

    def with_train_splits(self, *splits: str) -> "Bundle":
        """Returns this bundle with other `train_splits`."""
        if not splits:
            raise BridgeError(f"Name at least one of the splits {list(self.splits)}.")
        view = copy.copy(self)
        view.train_splits = tuple(dict.fromkeys(self._split(split).name for split in splits))
        return view

    def statistics(self, split: str) -> Any:
        """Returns the `DatasetFeatureStatisticsList` of one split."""
        from tensorflow_metadata.proto.v0 import statistics_pb2

        folder = storage.join(self.uri, layout.BUNDLE_STATISTICS)
        path = self._require(layout.statistics_path(folder, self._split(split).name))
        return statistics_pb2.DatasetFeatureStatisticsList.FromString(storage.read(path))

    @functools.cached_property
    def schema(self) -> Any:
        """The `Schema` of the transformed examples."""
        from tensorflow_metadata.proto.v0 import schema_pb2

        text = storage.read(self._require(self.uri, layout.BUNDLE_SCHEMA))
        return text_format.Parse(text, schema_pb2.Schema())

    @functools.cached_property
    def transform_output(self) -> Any:
        """The `tft.TFTransformOutput` of the transform graph."""
        self._require(self.transform_graph_uri, layout.GRAPH_MODEL)
        import tensorflow_transform as tft

        return tft.TFTransformOutput(self.transform_graph_uri)

    def files(self, split: str) -> list[str]:
        """Returns a split's files, having checked that they are the ones counted."""
        return self._files(split).counted()

    def file_patterns(self, split: str) -> list[str]:
        """Returns a pattern for each span, as in `FnArgs.train_files`, that matches `files`."""
        return self._files(split).patterns()

    def check_files(self, *, allow_added: bool = False) -> None:
        """Raises a BridgeError if a file is gone, has changed, or was added to a split."""
        self._require(self.uri, layout.BUNDLE_SCHEMA)
        self._require(self.transform_graph_uri, layout.GRAPH_MODEL)
        for split in self.splits:
            self._files(split).check(allow_added)

    def dataset(
        self,
        split: str,
        batch_size: int | None = None,
        one_hot: bool = False,
        batch_by: str | Sequence[str] | Callable[[dict[str, Any]], Any] | None = None,
        shuffle: bool | None = None,
        *,
        features: str | Iterable[str] | None = None,
        class_weights: bool = False,
        seed: int | None = None,
        max_memory_bytes: int | None = None,
    ) -> Any:
        """Returns one pass over a split, as a `tf.data.Dataset` of `(features, label, weight)`.

        With several labels, `label` and `weight` are dicts by output name. With none, the
        elements are the features alone.

        Args:
            split: The split to read.
            batch_size: Rows in a batch. Not used with `batch_by`.
            one_hot: Whether to yield dense labels in place of ids.
            batch_by: Makes each batch one whole group. A feature's name, several names, or a
                function of one row's features.
            shuffle: Whether to shuffle, anew on each pass. By default, the train split only.
            features: The names of the features to yield. By default, all but the label.
            class_weights: Whether to multiply each position's weight by its class's weight.
            seed: Chooses the shuffled orders. Without one, too, workers agree on them.
            max_memory_bytes: With `batch_by`, the limit of `tfx_bridge.data.batch_by_key`.
        """
        from tfx_bridge.bundle.dataset import SplitReader, weights_by_output

        shuffle = split in self.train_splits if shuffle is None else shuffle
        seed = self._seeds.next(split) if shuffle and seed is None else seed
        sizes = self._split(split).record_sizes
        reader = SplitReader(
            self._files(split), self.payload_format, self.schema, sizes, shuffle, seed, features
        )
        if batch_by is not None:
            # Each span is grouped by itself, so a key may come again in the next.
            grouped_by = self.grouped_by if len(self.examples_uris) == 1 else ()
            records, batch_size = reader.groups(batch_by, grouped_by, max_memory_bytes), None
        elif batch_size is not None:
            records = reader.batches(batch_size, self.steps(split, batch_size))
        else:
            raise BridgeError("Bundle.dataset needs batch_size=, or batch_by= for whole groups.")
        weights = weights_by_output(self.by_output()) if class_weights else {}
        return reader.parse(records, batch_size, self.label_transforms, weights, one_hot=one_hot)

    def sample(self, splits: Sequence[str], most_rows: int, max_bytes: int) -> tuple[int, Any]:
        """Returns how many rows it drew evenly from the splits, and their parsed features."""
        from tfx_bridge.bundle.sample import sample_of

        files = [path for split in splits for path in self.files(split)]
        summaries = list(map(self._split, splits))
        return sample_of(files, summaries, self.payload_format, self.schema, most_rows, max_bytes)

    def __repr__(self) -> str:
        rows = {split: self.num_examples(split) for split in self.splits}
        labels = ", ".join(map(repr, self.label_transforms))
        return f"Bundle(uri={self.uri!r}, rows={rows}, labels=[{labels}])"

    def _repr_html_(self) -> str:
        from tfx_bridge.report.page.bundle_view import bundle_html

        return bundle_html(self)

    def _files(self, split: str) -> SplitFiles:
        return SplitFiles(self.uri, self.examples_uris, self._split(split))

    def _split(self, name: str) -> bundle_pb2.SplitSummary:
        if name not in self.splits:
            raise unknown_name("The split", str(name), "bundle's splits", self.splits)
        return self._manifest.splits[self.splits.index(name)]

    def _only_label_index(self) -> int:
        return self._label_indices[self.label_transforms.index(self.label_transform)]

    def _counts(self, split: str) -> bundle_pb2.LabelCounts:
        return self._split(split).label_counts[self._only_label_index()]

    def _require(self, *parts: str) -> str:
        if not storage.exists(path := storage.join(*parts)):
            raise stale(self.uri, path, "is gone")
        return path
