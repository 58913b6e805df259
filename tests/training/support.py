"""A tiny data set, and short ways to run pipelines on it and to read their metadata."""

import dataclasses
import json
from pathlib import Path

import apache_beam as beam
import ml_metadata as mlmd
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from google.protobuf import text_format
from ml_metadata.proto import metadata_store_pb2
from tensorflow_transform import DatasetMetadata
from tensorflow_transform.tf_metadata import schema_utils
from tfx import v1 as tfx

from tfx_bridge import Bundle, TransformBundle
from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.executors import bridge
from tfx_bridge.labels import as_label_transforms, labels_to_json

types = tfx.types.standard_artifacts
USER_CODE = "tests.training.user_code"
_TEXTS = ("the cat", "the the dog sat", "the", "cat the cat")
_TRAIN_ANIMALS = ("cat", "cat", "cat", "dog", "dog", "owl")
_TOKENS = {"vocabulary": "tokens", "num_oov_buckets": 1}
_ANIMALS = {"vocabulary": "animals", "num_oov_buckets": 2}
LABEL_KINDS = {
    "label": {"key": "label"},
    "binary": {"key": "label", "encoding": "identity"},
    "regression": {"key": "x", "encoding": "identity"},
    "rare": {"key": "rare"},
    "skipping": {"key": "rare", "depth": 2, "on_unknown": "skip"},
    "wide": {"key": "wide"},
    "image": {"key": "wide", "shape": (4, 5)},
    "string": {"key": "animal", **_ANIMALS},
    "from_schema": {"key": "animal_id"},
    "padded": {"key": "padded", "id_offset": 1, "ignore_id": 0, **_TOKENS},
    "masked": {"key": "zero_based", "mask_key": "mask", **_TOKENS},
    "ragged": {"key": "ragged", **_TOKENS},
    "tags": {"key": "ragged", "encoding": "multi_hot", **_TOKENS},
}


def _row(index, label, split):
    return {
        "x": [label * 2.0 + index / 100],
        "label": [label],
        "rare": [2 if split == "eval" and index == 0 else label],
        "wide": list(range(index * 20, index * 20 + 20)),
        "group": [index % 7],
        "animal": ["emu" if split == "eval" and index < 5 else _TRAIN_ANIMALS[index % 6]],
        "text": [_TEXTS[index % 4]],
    }


ROWS = {
    "train": [_row(index, int(index >= 90), "train") for index in range(100)],
    "eval": [_row(index, int(index >= 10), "eval") for index in range(50)],
}


def serialize(row):
    example = tf.train.Example()
    for name, values in row.items():
        feature = example.features.feature[name]
        if not values:
            feature.Clear()
        elif isinstance(values[0], str | bytes):
            feature.bytes_list.value.extend(map(tf.compat.as_bytes, values))
        elif isinstance(values[0], float):
            feature.float_list.value.extend(values)
        else:
            feature.int64_list.value.extend(values)
    return example.SerializeToString()


def write_examples(folder, splits, shards=1):
    for split, rows in splits.items():
        (folder / f"Split-{split}").mkdir(parents=True, exist_ok=True)
        for shard in range(shards):
            path = folder / f"Split-{split}" / f"data-{shard}.gz"
            with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
                for row in rows[shard::shards]:
                    writer.write(serialize(row))
    return folder


def write_graph(folder, spec, preprocessing_fn=dict, rows=(), **context):
    """Writes the transform graph of `preprocessing_fn`, with no pipeline around it."""
    temp = tft_beam.Context(f"{folder}-temp", **context)
    with beam.Pipeline("FnApiRunner") as pipeline, temp:
        data = pipeline | beam.Create(rows), DatasetMetadata.from_feature_spec(spec)
        graph = data | tft_beam.AnalyzeDataset(preprocessing_fn)
        _ = graph | tft_beam.WriteTransformFn(str(folder))
    return folder


def write_schema(folder):
    dtypes = {float: tf.float32, int: tf.int64, str: tf.string}
    spec = {
        name: tf.io.FixedLenFeature([len(values)], dtypes[type(values[0])])
        for name, values in ROWS["train"][0].items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    schema = schema_utils.schema_from_feature_spec(spec)
    (folder / "schema.pbtxt").write_text(text_format.MessageToString(schema))
    return folder


def importer(name, uri, artifact_type, **properties):
    return tfx.dsl.Importer(str(uri), artifact_type, properties=properties).with_id(name)


@dataclasses.dataclass
class Workspace:
    """A folder with raw examples, a schema, and one metadata store for all its pipelines."""

    root: Path

    def __post_init__(self):
        self.raw = write_examples(self.root / "raw", ROWS)
        self.schema = write_schema(self.root / "schema")
        path = str(self.root / "metadata.sqlite")
        self.config = tfx.orchestration.metadata.sqlite_metadata_connection_config(path)

    @property
    def store(self):
        return mlmd.MetadataStore(self.config)

    def transform_nodes(self, function="small_preprocessing_fn", config=None, **arguments):
        """Returns importers of the raw data, and last a Transform of it."""
        examples = importer("Raw", self.raw, types.Examples, split_names=json.dumps(list(ROWS)))
        schema = importer("Schema", self.schema, types.Schema)
        transform = tfx.components.Transform(
            examples=examples.outputs["result"],
            schema=schema.outputs["result"],
            preprocessing_fn=f"{USER_CODE}.{function}",
            custom_config=config or {},
            disable_analyzer_cache=True,
            **arguments,
        )
        return [examples, schema, transform]

    def pipeline(self, name, nodes):
        return tfx.dsl.Pipeline(
            pipeline_name=name,
            pipeline_root=str(self.root / name),
            components=nodes,
            metadata_connection_config=self.config,
            beam_pipeline_args=local_beam_args(),
            enable_cache=True,
        )

    def run(self, name, nodes):
        tfx.orchestration.LocalDagRunner().run(self.pipeline(name, nodes))

    def executions(self, name, node_id):
        """Returns a node's executions, oldest first."""
        context = self.store.get_context_by_type_and_name("node", f"{name}.{node_id}")
        return sorted(self.store.get_executions_by_context(context.id), key=lambda e: e.id)

    def states(self, name, node_id):
        state_name = metadata_store_pb2.Execution.State.Name
        return [state_name(e.last_known_state) for e in self.executions(name, node_id)]

    def artifacts(self, name, node_id, direction="OUTPUT", run=-1):
        """Returns the first artifact under each input or output key of one execution."""
        store, execution = self.store, self.executions(name, node_id)[run]
        return {
            event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0]
            for event in reversed(store.get_events_by_execution_ids([execution.id]))
            if metadata_store_pb2.Event.Type.Name(event.type).endswith(direction)
        }


def artifact(artifact_type, uri):
    result = artifact_type()
    result.uri = str(getattr(uri, "uri", uri))
    return result


def run_bridge(folder, examples, graph, statistics=None, labels=None):
    """Runs the Bridge's executor alone, into folders that do not exist yet, as on Vertex AI."""
    spans = examples if isinstance(examples, list) else [examples]
    inputs = {
        "transformed_examples": [artifact(types.Examples, span) for span in spans],
        "transform_graph": [artifact(types.TransformGraph, graph)],
    }
    if statistics is not None:
        inputs["post_transform_stats"] = [artifact(types.ExampleStatistics, statistics)]
    outputs = {
        "bundle": [artifact(TransformBundle, folder / "bundle")],
        "statistics": [artifact(types.ExampleStatistics, folder / "statistics")],
    }
    properties = {"label_transform": labels_to_json(as_label_transforms(labels))}
    bridge.Executor().Do(inputs, outputs, properties)
    return Bundle.load(folder / "bundle")
