"""SequenceExamples and Parquet give the values of the equal Examples."""

import datetime
import decimal
import json

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from google.protobuf import text_format
from pyarrow import parquet
from pytest import approx
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.components.transform.executor import Executor as Transform

from tests.evaluation import support, without_beam
from tests.evaluation.support import TYPES, artifact, config, rows_of, save_model, serialize
from tests.training.support import run_bridge
from tfx_bridge import LabelTransform, TransformBundle
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.standalone import evaluate_saved_model
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.report import Evaluation

pytestmark = pytest.mark.portable
RANDOM, NAMES = np.random.default_rng(0), ["O", "B-PER", "I-PER"]
WORDS = [RANDOM.integers(3, size=size).tolist() for size in RANDOM.integers(1, 6, size=30)]
TAGS = [[NAMES[w if RANDOM.random() < 0.8 else 0] for w in row] for row in WORDS]
ROWS = rows_of(first=[row[0] for row in TAGS], group=[0, 1] * 15, words=WORDS, tags=TAGS)
METRICS = config("CategoricalAccuracy", "EntityF1", "TokenCount", slices=[["group"]])
LABEL = LabelTransform("tags", class_names=NAMES)
IN_STEPS = """
feature { name: "first" type: BYTES presence { min_fraction: 1 } shape { dim { size: 1 } } }
feature { name: "group" type: INT presence { min_fraction: 1 } shape { dim { size: 1 } } }
feature { name: "##SEQUENCE##" type: STRUCT struct_domain {
  feature { name: "words" type: INT } feature { name: "tags" type: BYTES } } }
"""
AS_TENSORS = 'tensor_representation_group { key: "" value { %s } }' % " ".join(  # noqa: UP031
    f'tensor_representation {{ key: "{name}" value {{ ragged_tensor {{ feature_path {{ '
    f'step: "##SEQUENCE##" step: "{name}" }} }} }} }}'
    for name in ("words", "tags")
)
IN_COLUMNS = IN_STEPS.partition('feature { name: "##')[0]
IN_COLUMNS += 'feature { name: "words" type: INT } feature { name: "tags" type: BYTES }'


def features_of(row):
    return tf.train.Example.FromString(serialize(row)).features


def write(folder, kind, rows=ROWS):
    if kind == "examples":
        return support.write_examples(folder, rows)
    (split := folder / "Split-eval").mkdir(parents=True)
    made = artifact(TYPES.Examples, folder)
    made.split_names = '["eval"]'
    if kind == "parquet":
        lists = [{name: np.ravel(value).tolist() for name, value in row.items()} for row in rows]
        # Transform takes only these types, in its schema's order.
        types = {int: pa.int64(), float: pa.float32(), str: pa.large_binary()}
        columns = [(name, pa.large_list(types[type(v[0])])) for name, v in lists[0].items()]
        parquet.write_table(
            pa.Table.from_pylist(lists, pa.schema(columns)), split / "rows", row_group_size=7
        )
        made.set_string_custom_property("payload_format", "FORMAT_PARQUET")
        made.set_string_custom_property("file_format", "FILE_FORMAT_PARQUET")
        return made
    with tf.io.TFRecordWriter(str(split / "rows.gz"), "GZIP") as writer:
        for row in rows:
            lists = {name: row[name] for name in ("words", "tags")}
            record = tf.train.SequenceExample(
                context=features_of({n: row[n] for n in row.keys() - lists})
            )
            for name, steps in lists.items():
                values = (features_of({name: step}).feature[name] for step in steps)
                record.feature_lists.feature_list[name].feature.extend(values)
            writer.write(record.SerializeToString())
    made.set_string_custom_property("payload_format", "FORMAT_TF_SEQUENCE_EXAMPLE")
    return made


def schema(folder, text):
    folder.mkdir()
    (folder / "schema.pbtxt").write_text(str(text_format.Parse(text, schema_pb2.Schema())))
    return artifact(TYPES.Schema, folder)


def tagger(folder, kind, name="words"):
    def of_sequences(records):
        spec = {name: tf.io.FixedLenSequenceFeature([], tf.int64)}
        return tf.one_hot(tf.io.parse_sequence_example(records, None, spec)[1][name], 3)

    def of_examples(records):
        spec = {"words": tf.io.RaggedFeature(tf.int64, name)}
        return tf.one_hot(tf.io.parse_example(records, spec)["words"].to_tensor(), 3)

    if kind == "tensors":
        return support.dense_model(
            folder, lambda w: tf.one_hot(w, 3), words=([None, None], tf.int64)
        )
    return save_model(folder, serving_default=of_sequences if kind == "sequences" else of_examples)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    inputs = {
        "examples": write(folder / "rows", "examples"),
        "model": tagger(folder / "m", "examples"),
    }
    values = without_beam.evaluate(folder, METRICS, LABEL, **inputs).slices()
    right = [NAMES[w] == t for row in ROWS for w, t in zip(row["words"], row["tags"], strict=True)]
    assert values[()]["categorical_accuracy"] == approx(np.mean(right))
    return {key: approx(each) for key, each in values.items()}


@pytest.mark.parametrize(
    ("kind", "model", "described"),
    [
        ("sequences", "sequences", None),
        ("sequences", "sequences", IN_STEPS),
        ("sequences", "examples", None),
        ("sequences", "tensors", IN_STEPS + AS_TENSORS),
        ("parquet", "examples", None),
        ("parquet", "tensors", IN_COLUMNS),
    ],
    ids=lambda each: (each or "")[:9].strip(),
)
def test_the_values_are_those_of_the_equal_examples(tmp_path, expected, kind, model, described):
    inputs = {"examples": write(tmp_path / "rows", kind), "model": tagger(tmp_path / "m", model)}
    inputs |= {"schema": schema(tmp_path / "schema", described)} if described else {}
    assert without_beam.evaluate(tmp_path, METRICS, LABEL, **inputs).slices() == expected


@pytest.mark.parametrize("kind", ["sequences", "parquet"])
def test_files_alone_with_a_label_of_one_value(tmp_path, kind):
    model = support.dense_model(
        tmp_path / "m", lambda x: tf.one_hot(x[:, 0], 3), x=([None, None], tf.int64)
    )
    label, output = LabelTransform("first", class_names=NAMES), tmp_path / "out"
    examples = write(tmp_path / "rows", kind).uri
    evaluate_saved_model(model.uri, examples, label, output, input_features={"x": "words"})
    right = np.mean([NAMES[row["words"][0]] == row["first"] for row in ROWS])
    assert Evaluation.load(output).overall()["categorical_accuracy"] == approx(right)


def test_parquet_needs_no_label_transform(tmp_path):
    rows = rows_of(y=[0, 1, 1], p=[0.2, 0.9, 0.4])
    inputs = {
        "examples": write(tmp_path / "r", "parquet", rows),
        "model": support.echo_model(tmp_path / "m", p=[1]),
    }
    metrics, properties = config("BinaryAccuracy", label_key="y"), {"engine": "bridge"}
    assert support.evaluate(tmp_path, metrics, properties=properties, **inputs)[
        "binary_accuracy"
    ] == approx(2 / 3)


def test_steps_that_cannot_be_lined_up_are_refused(tmp_path):
    def run(name, kind, rows):
        inputs = {"examples": write(tmp_path / name, kind, rows), "model": model}
        without_beam.evaluate(tmp_path, METRICS, LABEL, **inputs)

    model = tagger(tmp_path / "m", "sequences")
    with pytest.raises(BridgeError, match="steps of the feature list 'tags' have different"):
        run("gap", "sequences", [*ROWS, {"words": [0, 1], "tags": [[], "O"], "group": 0}])
    with pytest.raises(BridgeError, match=r"reads 'words' \(int64\) as a feature list"):
        run("flat", "examples", ROWS)
    inputs = {"examples": write(tmp_path / "rows", "sequences"), "model": model}
    with pytest.raises(BridgeError, match="'tags' as a feature list, but the schema"):
        without_beam.evaluate(
            tmp_path, METRICS, LABEL, schema=schema(tmp_path / "schema", IN_COLUMNS), **inputs
        )


def in_steps(raw):
    return {
        "ids": raw["words"].merge_dims(1, 2),
        "tags": raw["tags"].merge_dims(1, 2),
        "g": raw["group"],
    }


def in_columns(raw):
    lists = {name: tf.RaggedTensor.from_sparse(raw[name]) for name in ("words", "tags")}
    letters = tf.strings.bytes_split(lists["tags"])
    scaled = tft.scale_to_0_1(raw["group"])
    return {
        "ids": lists["words"],
        "tags": lists["tags"],
        "g": raw["group"],
        "z": scaled,
        "letters": letters,
    }


@pytest.mark.parametrize(
    ("kind", "described", "function"),
    [
        ("sequences", IN_STEPS + AS_TENSORS, in_steps),
        ("parquet", IN_COLUMNS, in_columns),
    ],
    ids=["steps", "parquet"],
)
def test_through_transform_and_the_bridge(tmp_path, expected, kind, described, function):
    raw = write(tmp_path / "raw", kind)
    graph, examples = (
        artifact(TYPES.TransformGraph, tmp_path / "graph"),
        artifact(TYPES.Examples, tmp_path / "out"),
    )
    arguments = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
    splits = json.dumps({"analyze": ["eval"], "transform": ["eval"]})
    Transform(Transform.Context(beam_pipeline_args=arguments)).Do(
        {"examples": [raw], "schema": [schema(tmp_path / "schema", described)]},
        {"transform_graph": [graph], "transformed_examples": [examples]},
        {
            "preprocessing_fn": f"{__name__}.{function.__name__}",
            "splits_config": splits,
            "disable_statistics": 1,
        },
    )
    bundle = run_bridge(tmp_path, examples, graph, labels=LABEL)
    assert (bundle.class_names, bundle.num_positions("eval")) == (NAMES, sum(map(len, TAGS)))
    assert bundle.payload_format == ("FORMAT_PARQUET" if kind == "parquet" else "FORMAT_TF_EXAMPLE")
    batches = bundle.dataset("eval", 8, shuffle=True).repeat(2)
    read = [row for features, _, _ in batches for row in features["ids"].to_list()]
    assert sorted(read) == sorted(2 * WORDS)

    metrics = config("CategoricalAccuracy", "EntityF1", "TokenCount")
    model = tagger(tmp_path / "m", "examples", "ids$ragged_values")
    routes = [{"examples": each, "transform_graph": graph} for each in (raw, examples)]
    for inputs in (*routes, {"bundle": artifact(TransformBundle, bundle.uri)}):
        assert (
            without_beam.evaluate(tmp_path, metrics, LABEL, model=model, **inputs).slices()[()]
            == expected[()]
        )


def test_every_kind_of_column_becomes_the_equal_feature(tmp_path):
    table = {
        "int": pa.array([7, None], pa.uint8()),
        "flag": [True, False],
        "double": [0.5, float("inf")],
        "price": [decimal.Decimal("1.25"), None],
        "text": pa.array(["é", ""]).dictionary_encode(),
        "day": [datetime.date(1970, 1, 3), None],
        "fixed": pa.array([[1, 2], [3, 4]], pa.list_(pa.int32(), 2)),
        "nested": [[[1.0], [2.0, 3.0]], None],
        "user": [{"id": 1}, None],
        "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
        "nothing": [None, None],
    }
    parquet.write_table(pa.table(table), path := str(tmp_path / "table"))
    source = ExampleSource.of([path])
    rows = [
        {k: list(v.values) for k, v in source.format.row(r).items() if v.values}
        for r in source.records()
    ]
    assert rows == [
        {
            "int": [7],
            "flag": [1],
            "double": [0.5],
            "price": [1.25],
            "text": ["é".encode()],
            "day": [2],
            "fixed": [1, 2],
            "nested": [1, 2, 3],
            "user.id": [1],
        },
        {"flag": [0], "double": [np.inf], "text": [b""], "fixed": [3, 4]},
    ]
    tf.io.gfile.copy(path, "ram://formats/table", overwrite=True)
    assert list(ExampleSource.of(["ram://formats/table"]).records()) == list(source.records())


def test_parquet_is_read_whole_or_refused(tmp_path):
    def read(content):
        (tmp_path / "cut").write_bytes(content)
        return list(ExampleSource.of([str(tmp_path / "cut")]).records())

    whole = tmp_path / "rows/Split-eval/rows"
    write(tmp_path / "rows", "parquet")
    assert len(read(whole.read_bytes())) == 30
    for size in range(4, whole.stat().st_size, 97):
        with pytest.raises(BridgeError, match="damaged or cut short"):
            read(whole.read_bytes()[:size])
    for column, message in (
        ([[1, None]], "holds a null"),
        (pa.array([2**63], pa.uint64()), "range"),
    ):
        parquet.write_table(pa.table({"x": column}), whole)
        with pytest.raises(BridgeError, match=f"Column 'x'.*{message}"):
            read(whole.read_bytes())


@pytest.mark.parametrize(("kind", "model"), [("steps", "sequences"), ("parquet", "examples")])
def test_the_label_may_be_inferred(tmp_path, kind, model):
    rows = [row | {"tags": [NAMES.index(tag) for tag in row["tags"]]} for row in ROWS]
    inputs = {
        "examples": write(tmp_path / "rows", kind, rows),
        "model": tagger(tmp_path / "m", model),
    }
    result = support.evaluate(tmp_path, config("CategoricalAccuracy", label_key="tags"), **inputs)
    is_right = np.concatenate([np.equal(row["tags"], row["words"]) for row in rows])
    assert result["categorical_accuracy"] == pytest.approx(is_right.mean())
