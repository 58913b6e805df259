"""Which models are cut, and that no result shows whether one was."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tf_keras
from tfx import v1 as tfx

from tests.evaluation import support, without_beam
from tests.evaluation.models.last_layer.both_ways import (
    DEPTH,
    LENGTH,
    METRICS,
    UNITS,
    assert_alike,
    both_ways,
    examples_in,
    ids_in,
    is_cut,
    weights,
)
from tfx_bridge.components import Evaluator
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.graphs.signature import SavedModel, Signature
from tfx_bridge.evaluation.models.last_layer import deferred
from tfx_bridge.evaluation.plan import last_layers
from tfx_bridge.labels import LabelTransform

E, W, B = weights(DEPTH, UNITS), weights(UNITS, DEPTH, seed=1), weights(DEPTH, seed=2)
BANNED = np.where(np.arange(DEPTH) % 7, 0, -1e9).astype("f4")


def model_of(folder, ending, *tracked):
    """`ending` makes the output, or a dict of them, from embedded tokens."""

    def serve(examples):
        outputs = ending(tf.nn.embedding_lookup(E, ids_in(examples)))
        return outputs if isinstance(outputs, dict) else {"scores": outputs}

    return support.save_model(folder / "model", tracked=[E, W, B, *tracked], serving_default=serve)


def _reshaped_by_own_shape(h):
    scores = h @ W
    return tf.reshape(tf.nn.softmax(tf.reshape(scores, [-1, DEPTH])), tf.shape(scores, tf.int64))


PROJECTIONS = {
    "einsum": lambda h: tf.einsum("btd,dv->btv", h, W) + B,
    "einsum_of_weights_first": lambda h: B[None, None] + tf.einsum("vd,...d->...v", E, h),
    "tied": lambda h: tf.nn.log_softmax(tf.matmul(h, E, transpose_b=True)),
    "tied_tensordot": lambda h: tf.nn.softmax(tf.nn.bias_add(tf.tensordot(h, E, [[2], [1]]), B)),
    "computed_weights": lambda h: h @ tf.transpose(tf.math.l2_normalize(E, 1)) + (B + BANNED),
    "time_major": lambda h: tf.transpose(tf.transpose(h, [1, 0, 2]) @ W, [1, 0, 2]),
    "sliced": lambda h: (tf.concat([h, h], 1) @ W)[:, 1 : LENGTH + 1],
    "gathered": lambda h: tf.gather(h @ W, np.arange(LENGTH)[::-1], axis=1)[:, :, None, :],
    "own_shape": _reshaped_by_own_shape,
    "float64": lambda h: tf.cast(h, tf.float64) @ tf.cast(W, tf.float64),
    "in_a_function": lambda h: tf.function(lambda x: x @ W + B, autograph=False)(h),
}


@pytest.mark.parametrize("name", PROJECTIONS)
def test_a_projection_is_cut(tmp_path, name):
    (message,) = both_ways(tmp_path, model_of(tmp_path, PROJECTIONS[name]))
    assert is_cut(message), message


@pytest.mark.parametrize("name", ["tied_tensordot", "computed_weights", "einsum", "own_shape"])
def test_a_row_too_large_to_check_whole_is_never_made(tmp_path, monkeypatch, name):
    model = model_of(tmp_path, PROJECTIONS[name])
    monkeypatch.setattr(last_layers, "_CHECKED_BYTES", 1)
    monkeypatch.setattr(Signature, "_run", lambda *_: pytest.fail("the signature was called"))
    result = without_beam.evaluate(
        tmp_path,
        support.config("CategoricalAccuracy"),
        LabelTransform("label", depth=DEPTH, ignore_id=0),
        model=model,
        examples=examples_in(tmp_path),
        properties={"max_batch_bytes": 4 * DEPTH * LENGTH - 1},
    )
    assert result.details["rows"] == 24


def _checked(h):
    tf.debugging.assert_less(scores := h @ W, 1e6)
    return scores


OTHERS = {
    "temperature": (lambda h: tf.nn.softmax((h @ W + B) / 2), "RealDiv"),
    "added_mask": (lambda h: h @ W + B + BANNED, "more than a bias"),
    "chosen_mask": (lambda h: tf.where(BANNED < 0, -1e9, h @ W), "SelectV2"),
    "bias_by_position": (lambda h: h @ W + np.arange(LENGTH, dtype="f4")[:, None], "one bias"),
    "bias_from_rows": (lambda h: h @ W + h[..., :1], "one tensor from the rows"),
    "softmax_twice": (lambda h: tf.nn.log_softmax(tf.nn.softmax(h @ W) + B), "Softmax"),
    "softmax_over_time": (lambda h: tf.nn.log_softmax(h @ W, axis=1), "Transpose"),
    "reversed_classes": (lambda h: (h @ W)[..., ::-1], "StridedSlice"),
    "permuted_classes": (lambda h: tf.gather(h @ W, np.arange(DEPTH)[::-1], axis=-1), "GatherV2"),
    "rounded": (lambda h: tf.cast(tf.cast(h @ W, tf.float16), tf.float32), "Cast"),
    "asserted": (_checked, "a check in the model"),
    "compiled": (tf.function(lambda h: h @ W, jit_compile=True, autograph=False), "Call"),
    "stateful": (lambda h: h @ W + B.assign_add(0 * B), "changes its own state"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_anything_else_runs_whole_and_the_log_says_why(tmp_path, name):
    ending, reason = OTHERS[name]
    (message,) = both_ways(tmp_path, model_of(tmp_path, ending))
    assert "is not cut off" in message and reason in message


def test_a_model_that_disagrees_with_its_cut_runs_whole(tmp_path, caplog):
    tf.random.set_seed(None)  # With a seed, both would draw the same.
    model = model_of(tmp_path, lambda h: tf.nn.dropout(h, 0.5) @ W)
    label, config = LabelTransform("label", depth=DEPTH, ignore_id=0), support.config(METRICS[0])
    without_beam.evaluate(tmp_path, config, label, model=model, examples=examples_in(tmp_path))
    assert "gave other scores than the signature" in caplog.text


def test_a_check_before_the_last_layer_still_refuses_late_rows(tmp_path):
    def serve(examples):
        tf.debugging.assert_positive(ids := ids_in(examples), message="no zeros")
        return {"scores": tf.gather(E, ids) @ W}

    model = support.save_model(tmp_path / "model", tracked=[E, W], serving_default=serve)
    ids = np.arange(20)[::-1, None].repeat(LENGTH, 1)
    examples = support.write_examples(tmp_path / "rows", support.rows_of(ids=ids, label=ids))
    label, config = LabelTransform("label", depth=DEPTH, ignore_id=0), support.config(METRICS[0])
    with pytest.raises(BridgeError, match="no zeros"):
        without_beam.evaluate(tmp_path, config, label, model=model, examples=examples)


def _keras_model(library, last):
    layers = library.layers
    ids = library.Input([LENGTH], dtype="int64")
    hidden = layers.GRU(UNITS, return_sequences=True)(layers.Embedding(DEPTH, UNITS)(ids))
    return library.Model(ids, last(layers)(hidden))


KERAS = {
    "2": (tf_keras, lambda layers: layers.Dense(DEPTH, "softmax", bias_initializer="uniform")),
    "3": (keras, lambda layers: layers.Dense(DEPTH, "log_softmax", bias_initializer="uniform")),
    "3_einsum": (keras, lambda layers: layers.EinsumDense("abc,cd->abd", (None, DEPTH), None, "d")),
}


@pytest.mark.portable
@pytest.mark.parametrize("version", KERAS)
def test_a_keras_export_is_cut(tmp_path, version):
    KERAS[version][0].utils.set_random_seed(0)
    net, path = _keras_model(*KERAS[version]), str(tmp_path / "Format-Serving")
    net.save(path) if version == "2" else net.export(path, verbose=False)
    (name,) = SavedModel(path).signature("").input_specs
    (message,) = both_ways(
        tmp_path,
        support.artifact(support.TYPES.Model, tmp_path),
        properties={"input_features": f'{{"{name}": "ids"}}'},
    )
    assert is_cut(message), message


def test_a_model_from_a_tensorflow_1_session_is_cut(tmp_path):
    kernel, embedding = W.numpy(), E.numpy()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        examples = tf.compat.v1.placeholder(tf.string, [None])
        hidden = tf.gather(tf.compat.v1.Variable(embedding), ids_in(examples))
        scores = tf.nn.softmax(hidden @ tf.compat.v1.Variable(kernel))
        session.run(tf.compat.v1.global_variables_initializer())
        path = str(tmp_path / "Format-Serving")
        tf.compat.v1.saved_model.simple_save(session, path, {"x": examples}, {"scores": scores})
    (message,) = both_ways(tmp_path, support.artifact(support.TYPES.Model, tmp_path))
    assert is_cut(message), message


def test_a_cut_survives_the_way_to_a_worker_and_can_be_turned_off(tmp_path, caplog):
    caplog.set_level("INFO", "tfx_bridge.evaluation")
    inputs = {"model": model_of(tmp_path, PROJECTIONS["tied"]), "examples": examples_in(tmp_path)}
    label = LabelTransform("label", depth=DEPTH, ignore_id=0, from_logits=True)
    config, channel = support.config(*METRICS), tfx.dsl.Channel(type=support.TYPES.Examples)
    on_beam = support.evaluate(tmp_path, config, label, **inputs)
    assert is_cut(caplog.text)
    off = Evaluator(channel, eval_config=config, label_transform=label, cut_last_layer=False)
    properties = {"cut_last_layer": off.exec_properties["cut_last_layer"]}
    whole = without_beam.evaluate(tmp_path, config, label, properties=properties, **inputs)
    assert "because cut_last_layer is off" in caplog.text
    assert_alike(on_beam.slices(), whole.slices())
    with pytest.raises(BridgeError, match="must be True or False"):
        Evaluator(channel, eval_config=config, label_transform=label, cut_last_layer="no")


def test_a_model_behind_a_transform_layer_with_a_class_name_output(tmp_path):
    def preprocess(raw):
        ids = tft.compute_and_apply_vocabulary(raw["words"], vocab_filename="words")
        return {"ids": ids, "label": tf.roll(ids, 1, 1)}

    specs = {"words": tf.io.FixedLenFeature([LENGTH], tf.string)}
    words = np.char.add("w", (np.arange(200 * LENGTH) % DEPTH).astype(str)).reshape(-1, LENGTH)
    made = support.transform(tmp_path, preprocess, specs, support.rows_of(words=words))
    layer = made.output.transform_features_layer()
    names = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(np.arange(DEPTH), words.ravel()[:DEPTH]), ""
    )

    def serve(examples):
        scores = tf.gather(E, layer(tf.io.parse_example(examples, specs))["ids"]) @ W
        return {"scores": tf.nn.softmax(scores), "words": names.lookup(tf.argmax(scores, -1))}

    tracked = [E, W, names, layer]
    model = support.save_model(tmp_path / "model", tracked=tracked, serving_default=serve)
    (message,) = both_ways(
        tmp_path,
        model,
        LabelTransform("label", depth=DEPTH),
        config=support.config(*METRICS),
        examples=made.raw,
        transform_graph=made.graph,
    )
    assert is_cut(message), message


@pytest.mark.parametrize(
    ("second", "are_cut"),
    [
        (lambda h, first: tf.matmul(h, E, transpose_b=True), [True, True]),
        (lambda h, first: tf.nn.log_softmax(first), [True, True]),
        (lambda h, first: 2 * (h @ tf.transpose(E)), [True, False]),
        (lambda h, first: 2 * first, [False, False]),
    ],
)
def test_each_of_several_outputs_is_cut_if_it_can_be(tmp_path, second, are_cut):
    model = model_of(tmp_path, lambda h: {"a": (first := h @ W + B), "b": second(h, first)})
    labels = [
        LabelTransform(key, depth=DEPTH, ignore_id=0, from_logits=True, output_name=name)
        for key, name in (("label", "a"), ("other", "b"))
    ]
    assert list(map(is_cut, both_ways(tmp_path, model, labels))) == are_cut


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("old", ["tied_tensordot", "temperature"])
def test_logits_beside_a_baseline_of_probabilities(tmp_path, monkeypatch, old, gpu):
    monkeypatch.setattr(deferred, "has_gpu", lambda: gpu)
    messages = both_ways(
        tmp_path,
        model_of(tmp_path, lambda h: (9 * h) @ W),
        config=support.config(*METRICS, support.no_worse("Perplexity", lower_is_better=True)),
        baseline_model=model_of(tmp_path / "old", PROJECTIONS.get(old) or OTHERS[old][0]),
    )
    assert list(map(is_cut, messages)) == [True, old in PROJECTIONS]


def test_sequences_of_any_length_in_batches_of_one_size(tmp_path):
    spec = [tf.TensorSpec([3, None], tf.int64, "ids")]
    serve = tf.function(lambda ids: {"scores": tf.gather(E, ids) @ W}, spec, autograph=False)
    model = support.save_model(tmp_path / "model", tracked=[E, W], serving_default=serve)
    ids = [np.arange(1, 2 + row % 4) * row for row in range(1, 20)]
    rows = support.rows_of(ids=ids, label=ids, group=np.arange(19) % 2)
    (message,) = both_ways(tmp_path, model, examples=support.write_examples(tmp_path / "x", rows))
    assert is_cut(message), message


def test_one_label_a_row_from_the_last_position(tmp_path):
    model = model_of(tmp_path, lambda h: (h @ W)[:, -1, :])
    (message,) = both_ways(tmp_path, model, examples=examples_in(tmp_path, labels=1))
    assert is_cut(message), message


def test_undeclared_logits_are_ordered_but_have_no_loss(tmp_path):
    model, label = (
        model_of(tmp_path, lambda h: h @ W),
        LabelTransform("label", depth=DEPTH, ignore_id=0),
    )
    config = support.config("CategoricalAccuracy", "MeanReciprocalRank", "MacroF1")
    assert is_cut(*both_ways(tmp_path, model, label, config=config))
    with pytest.raises(BridgeError, match=r"not probabilities.*from_logits=True"):
        both_ways(tmp_path, model, label)


def test_a_metric_that_reads_all_scores_gets_them(tmp_path):
    config = support.config(support.metric("MeanSquaredError"), "CategoricalAccuracy")
    (message,) = both_ways(tmp_path, model_of(tmp_path, lambda h: h @ W), config=config)
    assert "reads all of a position's scores" in message


def test_it_is_cut_with_no_label_transform(tmp_path):
    metrics = support.config("SparseCategoricalAccuracy", "Perplexity", label_key="other")
    (message,) = both_ways(tmp_path, model_of(tmp_path, lambda h: h @ W + B), None, config=metrics)
    assert is_cut(message), message
