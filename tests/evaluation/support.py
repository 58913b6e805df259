"""Small real inputs for the Evaluator's executor, and readers of what it writes."""

import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from google.protobuf import json_format
from tensorflow_transform.tf_metadata import schema_utils
from tfx import v1 as tfx
from tfx_bsl.public import tfxio

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.executors.evaluator import Executor
from tfx_bridge.labels import as_label_transforms, labels_to_json

TYPES = tfx.types.standard_artifacts
OVERALL = ()
_SAVED = {}


def artifact(kind, uri):
    made = kind()
    made.uri = str(uri)
    return made


def serialize(row):
    example = tf.train.Example()
    for name, value in row.items():
        values = np.ravel(value)
        feature = example.features.feature[name]
        if values.dtype.kind == "U":
            feature.bytes_list.value.extend(text.encode() for text in values)
        elif values.dtype.kind == "f" and values.size:
            feature.float_list.value.extend(values)
        elif values.size:
            feature.int64_list.value.extend(values.astype(int))
    # A record's bytes choose its resample, and the order of its features varies between processes.
    return example.SerializeToString(deterministic=True)


def rows_of(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_examples(folder, rows, *, shards=1, split="eval"):
    (folder / f"Split-{split}").mkdir(parents=True)
    for shard in range(shards):
        with tf.io.TFRecordWriter(str(folder / f"Split-{split}/part-{shard}.gz"), "GZIP") as writer:
            for row in rows[shard::shards]:
                writer.write(serialize(row))
    examples = artifact(TYPES.Examples, folder)
    examples.split_names = json.dumps([split])
    return examples


def save_model(folder, *, tracked=None, **signatures):
    """Saves functions of serialized examples, or `tf.function`s with a signature of their own."""
    module = tf.Module()
    module.tracked = tracked
    spec = [tf.TensorSpec([None], tf.string, name="examples")]
    functions = {
        name: tf.function(each, input_signature=spec, autograph=False)
        if not hasattr(each, "input_signature")
        else each
        for name, each in signatures.items()
    }
    tf.saved_model.save(module, str(folder / "Format-Serving"), functions)
    return artifact(TYPES.Model, folder)


def echo_model(folder, **shapes):
    """A model whose outputs are the examples' features of the same names, so tests choose them."""
    specs = {name: tf.io.FixedLenFeature(shape, tf.float32) for name, shape in shapes.items()}
    return _parsing_model(folder, specs)


def ids_model(folder, feature="given", dtype=tf.int64, shape=None):
    """A model whose output is a feature of ids or strings. With no `shape`, it is ragged."""
    spec = tf.io.RaggedFeature(dtype) if shape is None else tf.io.FixedLenFeature(shape, dtype)
    return _parsing_model(folder, {feature: spec})


def _parsing_model(folder, specs):
    """Saving takes as long as a small evaluation, so each of these is saved once and copied."""
    if (key := repr(specs)) not in _SAVED:
        _SAVED[key] = tempfile.TemporaryDirectory()
        save_model(
            Path(_SAVED[key].name),
            serving_default=lambda examples: tf.io.parse_example(examples, specs),
        )
    shutil.copytree(_SAVED[key].name, folder, dirs_exist_ok=True)
    return artifact(TYPES.Model, folder)


def confident(ids, depth, p=0.9):
    """Probabilities that put `p` on each of `ids`."""
    return np.where(np.eye(depth, dtype=bool)[np.array(ids)], p, (1 - p) / (depth - 1))


@dataclasses.dataclass
class Transformed:
    raw: object
    examples: object
    graph: object

    @property
    def output(self):
        return tft.TFTransformOutput(self.graph.uri)


def transform(folder, preprocessing_fn, specs, rows, analyzed=None):
    """Runs Transform's own Beam stages: analyzes `analyzed` (by default `rows`), maps `rows`."""
    reader = tfxio.TFExampleBeamRecord("memory", [], schema_utils.schema_from_feature_spec(specs))
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(str(folder / "temp")):

        def read(name, chosen):
            records = pipeline | name >> beam.Create(map(serialize, chosen), reshuffle=False)
            return records | f"Parse{name}" >> reader.BeamSource(), reader.TensorAdapterConfig()

        graph = read("Train", analyzed or rows) | tft_beam.AnalyzeDataset(preprocessing_fn)
        _ = graph | tft_beam.WriteTransformFn(str(folder / "graph"))
        _ = (
            (read("Eval", rows), graph)
            | tft_beam.TransformDataset(output_record_batches=True)
            | tft_beam.EncodeTransformedDataset()
            | beam.io.WriteToTFRecord(str(folder / "out/Split-eval/transformed_examples"))
        )
    raw_metadata = tft.DatasetMetadata.from_feature_spec(specs)
    tft.tf_metadata.metadata_io.write_metadata(raw_metadata, str(folder / "graph/metadata"))
    return Transformed(
        write_examples(folder / "raw", rows),
        artifact(TYPES.Examples, folder / "out"),
        artifact(TYPES.TransformGraph, folder / "graph"),
    )


def metric(class_name, /, *, module="", at_least=None, **arguments):
    made = config_pb2.MetricConfig(class_name=class_name, module=module)
    if arguments:
        made.config = json.dumps(arguments)
    if at_least is not None:
        made.threshold.value_threshold.lower_bound.value = at_least
    return made


def config(*metrics, slices=(), **model_spec):
    metrics = [metric(each) if isinstance(each, str) else each for each in metrics]
    return config_pb2.EvalConfig(
        model_specs=[config_pb2.ModelSpec(**model_spec)],
        metrics_specs=[config_pb2.MetricsSpec(metrics=metrics)],
        slicing_specs=[config_pb2.SlicingSpec(feature_keys=keys) for keys in ((), *slices)],
    )


@dataclasses.dataclass
class Result:
    uri: str
    blessing: object

    @property
    def blessed(self):
        """True, False, or None if no verdict was written."""
        written = [path.name for path in Path(self.blessing.uri).glob("*")]
        return {(): None, ("BLESSED",): True, ("NOT_BLESSED",): False}[tuple(written)]

    @property
    def messages(self):
        return list(tfma.load_metrics(self.uri))

    @property
    def details(self):
        return json.loads(Path(self.uri, "details.json").read_text())

    @property
    def worst_examples(self):
        return json.loads(Path(self.uri, "worst_examples.json").read_text())["outputs"]

    def slices(self, model="", output="", diff=False):
        """Returns {slice key: {metric name: value}}, with any sub-key in the name."""
        found = {}
        for message in self.messages:
            if message.HasField("cross_slice_key"):
                continue
            values = found[tfma.slicer.deserialize_slice_key(message.slice_key)] = {}
            for entry in message.metric_keys_and_values:
                key = tfma.metrics.MetricKey.from_proto(entry.key)
                if (key.model_name, key.output_name, key.is_diff) == (model, output, diff):
                    name = f"{key.name} {key.sub_key}" if key.sub_key else key.name
                    values[name] = _value(entry.value)
        return found

    def __getitem__(self, name):
        return self.slices()[OVERALL][name]


def _value(value):
    kind = value.WhichOneof("type")
    if kind == "bytes_value" and value.bytes_value.startswith(b"{"):
        return json.loads(value.bytes_value)
    return value.double_value.value if kind == "double_value" else getattr(value, kind)


def arguments_of(eval_config, label, properties, inputs):
    """Returns an executor's inputs and execution properties."""
    properties = {"eval_config": json_format.MessageToJson(eval_config), **(properties or {})}
    if label is not None:
        properties["label_transform"] = labels_to_json(as_label_transforms(label))
    return {k: v if isinstance(v, list) else [v] for k, v in inputs.items()}, properties


def evaluate(folder, eval_config, label=None, *, executor=Executor, properties=None, **inputs):
    """Runs an Evaluator's executor. `inputs` are artifacts, or lists of them, by input name."""
    root = Path(tempfile.mkdtemp(dir=folder))
    outputs = {
        "evaluation": [artifact(TYPES.ModelEvaluation, root / "evaluation")],
        "blessing": [artifact(TYPES.ModelBlessing, root / "blessing")],
    }
    inputs, properties = arguments_of(eval_config, label, properties, inputs)
    arguments = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
    # With one worker, ours would never pickle or merge a state.
    arguments += ["--direct_num_workers=2"] if executor is Executor else []
    result = Result(str(root / "evaluation"), outputs["blessing"][0])
    try:
        executor(executor.Context(beam_pipeline_args=arguments)).Do(inputs, outputs, properties)
    except Exception:
        assert result.blessed is None, "a failed run left a verdict"
        raise
    return result


def evaluate_scores(
    folder, eval_config, label, scores, *, shards=1, properties=None, run=evaluate, **columns
):
    """Evaluates an echo model with these scores against the features `columns`."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    scores = np.asarray(scores, np.float32)
    examples = write_examples(folder / "rows", rows_of(scores=scores, **columns), shards=shards)
    model = echo_model(folder / "model", scores=scores.shape[1:])
    return run(folder, eval_config, label, examples=examples, model=model, properties=properties)


def evaluate_ids(
    folder, eval_config, label, given, *, old=None, properties=None, run=evaluate, **columns
):
    """Evaluates a model that gives these ids or strings, and a baseline that gives `old`."""
    folder, inputs = Path(tempfile.mkdtemp(dir=folder)), {}
    for name, ids in {"model": given, "baseline_model": old}.items():
        if ids is not None:
            columns[name], shapes = ids, {np.shape(row) for row in ids}
            is_text = any(np.asarray(row).dtype.kind == "U" for row in ids)
            dtype, shape = tf.string if is_text else tf.int64, shapes.pop()
            inputs[name] = ids_model(folder / name, name, dtype, None if shapes else shape)
    examples = write_examples(folder / "rows", rows_of(**columns))
    return run(folder, eval_config, label, examples=examples, properties=properties, **inputs)


def linear_model(folder, weights, ending=None):
    """Multiplies the feature `x` by `weights`, and applies `ending` to that."""

    def serve(examples):
        spec = {"x": tf.io.FixedLenFeature([len(weights)], tf.float32)}
        logits = tf.io.parse_example(examples, spec)["x"] @ np.asarray(weights, np.float32)
        return {"scores": ending(logits) if ending else logits}

    return save_model(folder, serving_default=serve)


def dense_model(folder, function, **specs):
    """A model with dense inputs, each given as a shape and a dtype."""
    signature = [tf.TensorSpec(*spec, name=name) for name, spec in specs.items()]
    serve = tf.function(lambda *x: {"scores": function(*x)}, signature, autograph=False)
    return save_model(folder, serving_default=serve)


def no_worse(class_name="CategoricalAccuracy", *, lower_is_better=False):
    made = metric(class_name)
    made.threshold.change_threshold.direction = 1 if lower_is_better else 2
    made.threshold.change_threshold.absolute.value = 0
    return made
