"""What a model is fed, which of its outputs is read, and what the rows say against a guess."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from pytest import approx

from tests.evaluation import support
from tests.evaluation.gate.cases import CLASSES, both, with_record
from tests.evaluation.support import confident, dense_model, no_worse, rows_of, save_model
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=60)
Y = 1 * (X > 0)
NUMBER, FLOATS = tf.io.FixedLenFeature([], tf.float32), ([None], tf.float32)
SPECS = {"x": NUMBER, "z": NUMBER, "y": tf.io.FixedLenFeature([], tf.int64)}


def parsed(examples, name="x"):
    return tf.io.parse_example(examples, {name: NUMBER})[name]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def preprocessing_fn(raw):
        made = {"x": raw["x"] / 100, "z": raw["z"], "y": raw["y"], "cost": raw["z"] / 100}
        return made | {"sum": raw["x"] + raw["z"]}

    rows = rows_of(x=X, z=X, y=Y)
    return support.transform(tmp_path_factory.mktemp("run"), preprocessing_fn, SPECS, rows)


@pytest.mark.parametrize("side", ["raw", "examples"])
def test_a_feature_that_transform_now_changes(gate, run, side):
    def compare(name):
        return gate.run(
            [no_worse("AUC")],
            examples=getattr(run, side),
            transform_graph=run.graph,
            model=dense_model(gate.new_folder(), tf.sigmoid, x=FLOATS),
            baseline_model=dense_model(gate.new_folder(), tf.sigmoid, **{name: FLOATS}),
        )

    with pytest.raises(BridgeError, match=r"no record.*feature 'x'.*preprocessing_fn changes it"):
        compare("x")
    assert compare("z").blessed


def test_a_target_that_transform_now_scales(gate, run):
    with pytest.raises(BridgeError, match="in today's units, and the rows contradict"):
        gate.run(
            [no_worse("MeanSquaredError", lower_is_better=True)],
            LabelTransform("cost", encoding="identity"),
            examples=run.raw,
            transform_graph=run.graph,
            model=dense_model(gate.new_folder(), lambda z: z / 200, z=FLOATS),
            baseline_model=dense_model(gate.new_folder(), tf.identity, z=FLOATS),
        )


def test_a_text_model_whose_input_has_keras_s_default_name(gate):
    def says_good(text):
        return tf.cast(tf.strings.regex_full_match(text, "good.*"), tf.float32)

    inputs = {
        "model": dense_model(gate.new_folder(), says_good, keras_tensor=([None], tf.string)),
        "examples": gate.examples(text=["good", "good one", "bad", "not bad"], y=[1, 1, 0, 1]),
    }
    with pytest.raises(BridgeError, match=r'input_features=."keras_tensor"'):
        gate.run(["BinaryAccuracy"], **inputs)
    properties = {"input_features": '{"keras_tensor": "text"}'}
    assert gate.run(["BinaryAccuracy"], properties=properties, **inputs)["binary_accuracy"] == 0.75


@pytest.mark.parametrize("max_batch_bytes", [1, None])
@pytest.mark.parametrize("shape", [[None], [None, 1]])
def test_a_float_that_some_rows_lack(gate, shape, max_batch_bytes):
    def evaluate(function):
        model = dense_model(gate.new_folder(), function, x=(shape, tf.float32))
        properties = {"max_batch_bytes": max_batch_bytes}
        return gate.run(["MeanPrediction"], examples=examples, model=model, properties=properties)

    examples = gate.examples(x=[[], 1, 1, 1, 1, 1] * 2, y=[0, 1] * 6)
    forest = evaluate(lambda x: tf.where(tf.math.is_nan(x), 0.7, 0.1))
    assert forest["mean_prediction"] == approx(0.2)
    with pytest.raises(BridgeError, match="NaN or infinite"):
        evaluate(tf.sigmoid)


@pytest.mark.parametrize("kind", ["tensors", "examples", "some rows"])
def test_a_feature_that_only_the_baseline_reads_is_gone(gate, kind):
    baseline = save_model(gate.new_folder(), serving_default=lambda e: {"p": parsed(e, "gone")})
    if kind == "tensors":
        baseline = dense_model(gate.new_folder(), tf.sigmoid, gone=FLOATS)
    columns = {"gone": [0.5] * 59 + [[]]} if kind == "some rows" else {}
    with pytest.raises(BridgeError, match=r"baseline reads 'gone'.*metadata store stays"):
        gate.run(
            [no_worse("AUC")],
            examples=gate.examples(x=X, y=Y, **columns),
            model=dense_model(gate.new_folder(), tf.sigmoid, x=FLOATS),
            baseline_model=baseline,
        )


def test_a_feature_that_only_the_baseline_s_graph_reads_is_gone(gate, run):
    def compare(name):
        models = {
            role: with_record(
                dense_model(gate.new_folder(), tf.sigmoid, **{own: FLOATS}), graph, label
            )
            for role, own, graph in [("model", "z", today), ("baseline_model", name, run)]
        }
        return gate.run([no_worse("AUC")], label, examples=today.raw, **models)

    label, specs = LabelTransform("y", encoding="identity"), {n: SPECS[n] for n in "zy"}
    today = support.transform(
        gate.new_folder(), lambda raw: {**raw, "w": raw["z"]}, specs, rows_of(z=X, y=Y)
    )
    assert both(compare("z"), "auc") == [1, 1]
    with pytest.raises(BridgeError, match="baseline reads 'x'"):
        compare("sum")


def test_a_model_whose_answer_depends_on_its_batch(gate):
    def evaluate(function):
        model = dense_model(gate.new_folder(), function, x=FLOATS)
        return gate.run(["AUC"], examples=gate.examples(x=X, y=Y), model=model)

    with pytest.raises(BridgeError, match="depends on the other rows in its batch"):
        evaluate(lambda x: tf.sigmoid(x - tf.reduce_mean(x)))
    assert evaluate(lambda x: tf.sigmoid(50 * x + tf.random.normal(tf.shape(x))))["auc"] > 0.9


def test_a_signature_that_pads_to_its_longest_row(gate):
    def serve(examples):
        ids = tf.io.parse_example(examples, {"ids": tf.io.RaggedFeature(tf.int64)})["ids"]
        return {"scores": tf.reduce_mean(tf.cast(ids.to_tensor(), tf.float32), axis=1)}

    examples = gate.examples(ids=[[1] * (1 + row % 5) for row in range(60)], y=Y)
    with pytest.raises(BridgeError, match="mask any padding"):
        gate.run(
            ["AUC"], examples=examples, model=save_model(gate.new_folder(), serving_default=serve)
        )


@pytest.mark.parametrize(
    ("outputs", "is_clear"),
    [
        ({"scores": "z", "probabilities": "x"}, False),
        ({"scores": "z", "churn": "x"}, False),
        ({"scores": "x", "uncertainty": "z"}, True),
        ({"scores": "x", "probabilities": "x"}, True),
    ],
)
def test_which_of_several_outputs_is_meant(gate, outputs, is_clear):
    def serve(examples):
        return {name: tf.sigmoid(parsed(examples, feature)) for name, feature in outputs.items()}

    examples = gate.examples(x=X, z=RANDOM.permutation(X), y=Y)
    inputs = {"examples": examples, "model": save_model(gate.new_folder(), serving_default=serve)}
    if is_clear:
        assert gate.run(["AUC"], **inputs)["auc"] == 1
    else:
        with pytest.raises(BridgeError, match="give different answers"):
            gate.run(["AUC"], **inputs)


def test_padding_with_the_id_of_a_class(gate):
    is_real = np.arange(10) < RANDOM.integers(3, 11, size=(200, 1))
    y = RANDOM.integers(4, size=is_real.shape)
    with pytest.raises(BridgeError, match="looks padded with id 0"):
        gate.scores([no_worse()], y * is_real, confident(0 * y, 4), label=CLASSES)
    assert gate.scores(["CategoricalAccuracy"], y, confident(y, 4), label=CLASSES).details["rows"]
    # Nearly every tag is 0, so only the tokens show where a row ends.
    is_real = np.arange(10) < RANDOM.integers(7, 11, size=(200, 1))
    tags = y * is_real * (RANDOM.random(y.shape) < 0.2)
    with pytest.raises(BridgeError, match="padded with id 0 wherever 'tokens' is"):
        gate.scores(
            [no_worse()], tags, confident(0 * y, 4), label=CLASSES, tokens=is_real * (1 + y)
        )


def test_examples_that_are_already_transformed(gate):
    def preprocessing_fn(raw):
        return {**raw, "x": tft.scale_to_z_score(raw["x"])}

    def evaluate(x):
        examples, graph = gate.examples(x=x, z=X, y=Y), scaled.graph
        return gate.run(["BinaryAccuracy"], examples=examples, transform_graph=graph, model=model)

    raw = 500 + 40 * X
    scaled = support.transform(gate.new_folder(), preprocessing_fn, SPECS, rows_of(x=raw, z=X, y=Y))
    model = dense_model(gate.new_folder(), tf.sigmoid, x=FLOATS)
    assert evaluate(raw)["binary_accuracy"] > 0.9
    with pytest.raises(BridgeError, match="'x' look as if they were"):
        evaluate((raw - raw.mean()) / raw.std())
