"""The rows that a demo pipeline starts from, and the TFRecord files that hold them."""

import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# Training stops, and the Tuner chooses, by the validation split. Only the Evaluator sees "eval".
SPLITS = ("train", "validation", "eval")

Row = Mapping[str, str | float]


def file_name(split: str) -> str:
    return f"{split}.tfrecord"


@dataclass(frozen=True)
class Records:
    """Rows for each of `SPLITS`. A row leaves out the features that it has no value for."""

    splits: Mapping[str, Sequence[Row]]

    @functools.cached_property
    def digest(self) -> str:
        """A short name for the content, the same however the source file was saved."""
        return short_digest(self.splits)

    def write(self, folder: str) -> None:
        """Writes one file of `tf.train.Example` for each split, to a local or remote folder."""
        import tensorflow as tf

        from tfx_bridge import storage
        from tfx_bridge.examples.example_format import FeatureValues
        from tfx_bridge.examples.tf_example import TFExample

        def stored(value: str | float) -> FeatureValues:
            is_text = isinstance(value, str)
            return (
                FeatureValues("string", [str(value).encode()])
                if is_text
                else FeatureValues("float32", [value])
            )

        storage.make_folder(folder := storage.location(folder))
        for split, rows in self.splits.items():
            path = storage.join(folder, file_name(split))
            with tf.io.TFRecordWriter(f"{path}.partial") as writer:
                for row in rows:
                    writer.write(TFExample().record({k: stored(v) for k, v in row.items()}))
            storage.rename(f"{path}.partial", path)


def short_digest(value: object) -> str:
    """Twelve hexadecimal digits that stand for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
