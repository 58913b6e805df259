"""The loss and metrics, against Keras's own on dense labels."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.evaluation.reference import top_k
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

pytestmark = pytest.mark.portable
PADDED = LabelTransform("y", ignore_id=0, from_logits=True)


def softmax(logits):
    return tf.nn.softmax(logits).numpy()


def results(metrics, *batches):
    for batch in batches:
        for metric in metrics:
            metric.update_state(*batch)
    return {metric.name: float(metric.result()) for metric in metrics}


def one_hot_reference(ids, scores, weights, from_logits):
    dense = np.eye(scores.shape[-1], dtype=np.float32)[ids]
    metrics = [
        keras.metrics.CategoricalAccuracy(),
        keras.metrics.CategoricalCrossentropy(from_logits=from_logits),
    ]
    flat = (dense.reshape(weights.size, -1), scores.reshape(weights.size, -1), weights.ravel())
    expected = results(metrics, flat)
    expected["top_k_categorical_accuracy"] = top_k(flat[1], ids.ravel(), 2, flat[2])
    return {**expected, "perplexity": np.exp(expected["categorical_crossentropy"])}


@pytest.mark.parametrize("seed", range(12))
def test_equal_to_the_one_hot_forms_with_the_mask_as_weights(seed):
    random = np.random.default_rng(seed)
    shape, from_logits = [(9,), (5, 4), (4, 3, 2)][seed % 3], seed % 2 == 0
    ids = random.integers(0, 6, shape)
    # Rounded, so that there are ties.
    scores = random.normal(size=(*shape, 6)).round().astype(np.float32) * 3
    scores = scores if from_logits else softmax(scores)
    mask = (ids != 0).astype(np.float32)
    label = LabelTransform("y", ignore_id=0, from_logits=from_logits or None)
    expected = one_hot_reference(ids, scores, mask, from_logits)

    halves = [(ids[:2], scores[:2]), (ids[2:], scores[2:])]
    assert results(label.keras_metrics(top_k=2), *halves) == pytest.approx(expected, rel=1e-5)
    loss = label.keras_loss()
    assert float(loss(ids, scores)) == pytest.approx(expected["categorical_crossentropy"], rel=1e-5)

    weights = mask * random.uniform(0.5, 2, shape).astype(np.float32)
    variable = tf.Variable(scores)
    with tf.GradientTape(persistent=True) as tape:
        ours = loss(ids, variable, weights)
        dense = keras.losses.CategoricalCrossentropy(from_logits=from_logits, reduction="sum")
        theirs = dense(tf.one_hot(ids, 6), variable * 1, weights) / mask.sum()
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    gradients = [tf.convert_to_tensor(tape.gradient(value, variable)) for value in (ours, theirs)]
    np.testing.assert_allclose(*gradients, rtol=1e-4, atol=1e-6)


def test_every_way_to_store_a_sequence_gives_one_answer():
    scores = np.random.default_rng(0).normal(size=(2, 4, 5)).astype(np.float32)
    ids, mask = np.array([[0, 2, 3, 0], [4, 0, 0, 0]]), np.array([[1, 1, 1, 0], [1, 0, 0, 0]])
    expected = one_hot_reference(ids, scores, mask.astype(np.float32), True)
    ragged = tf.ragged.constant([[0, 2, 3], [4]])
    forms = [
        ({}, ragged, None),
        ({}, ragged.to_sparse(), None),
        ({}, ids[:, :3], mask[:, :3]),
        ({"mask_key": "m"}, np.where(mask, ids, 99), mask),
        ({"ignore_id": -100}, np.where(mask, ids, -100), None),
        ({"ignore_id": -100}, np.where(mask, ids, -100)[..., None].astype(np.float32), None),
        ({"on_unknown": "skip"}, np.where(mask, ids, 5), None),
    ]
    for arguments, y_true, weights in forms:
        label = LabelTransform("y", from_logits=True, **arguments)
        found = results(label.keras_metrics(top_k=2), (y_true, scores, weights))
        assert found == pytest.approx(expected, rel=1e-5)
        loss = label.keras_loss()(y_true, scores, weights)
        assert float(loss) == pytest.approx(expected["categorical_crossentropy"], rel=1e-5)


def test_one_label_a_row_that_was_parsed_as_a_list():
    loss = LabelTransform("y").keras_loss()
    lists = tf.TensorSpec([None, None])
    traced = tf.function(
        lambda *a: loss(*a), input_signature=[lists, tf.TensorSpec([None, 2]), lists]
    )
    found = traced([[1.0], [0.0]], [[0.5, 0.5], [0.1, 0.9]], [[1.0], [0.0]])
    assert float(found) == pytest.approx(np.log(2))


def test_a_flat_label_takes_its_shape():
    label = LabelTransform("y", shape=(2, 2))
    scores = np.eye(2, dtype=np.float32)[[[[0, 1], [1, 1]]]].reshape(1, 2, 2, 2)
    for y_true in ([[0, 1, 1, 0]], [[[0, 1], [1, 0]]]):
        assert results(label.keras_metrics(), (y_true, scores))["categorical_accuracy"] == 0.75


def test_a_batch_of_padding_alone_has_no_loss_and_no_gradient():
    logits = tf.Variable(tf.ones((2, 3, 4)))
    with tf.GradientTape() as tape:
        loss = PADDED.keras_loss()(np.zeros((2, 3), int), logits)
    assert float(loss) == 0 and not tape.gradient(loss, logits).numpy().any()


def test_huge_logits_stay_finite():
    assert float(PADDED.keras_loss()([1], [[1e4, -1e4]])) == 2e4


def test_multi_hot():
    label = LabelTransform("y", encoding="multi_hot")
    scores = np.array([[0.9, 0.2, 0.1], [0.3, 0.8, 0.6]], np.float32)
    dense = np.array([[1, 1, 0], [0, 0, 1]], np.float32)
    entropy = float(keras.losses.BinaryCrossentropy()(dense, scores))
    expected = {"binary_accuracy": 4 / 6, "binary_crossentropy": entropy}
    expected |= {"precision": 2 / 3, "recall": 2 / 3}
    for y_true in (tf.ragged.constant([[0, 1], [2]]), [[0, 1], [2, -1]]):
        assert results(label.keras_metrics(), (y_true, scores)) == pytest.approx(expected)
        assert float(label.keras_loss()(y_true, scores)) == pytest.approx(entropy)


@pytest.mark.parametrize(
    "shapes", [((4,), (4, 1)), ((4, 1), (4, 1)), ((4, 1), (4,)), ((2, 2), (2, 2))]
)
def test_identity(shapes):
    y_true = np.reshape([0, 1, 1, 0], shapes[0])
    scores = np.reshape([-2.0, 0.3, -1.0, -0.5], shapes[1]).astype(np.float32)
    label = LabelTransform("y", encoding="identity")
    flat = y_true.ravel().astype(np.float32), scores.ravel()
    entropy = float(keras.losses.BinaryCrossentropy(from_logits=True)(*flat))
    assert float(label.keras_loss(from_logits=True)(y_true, scores)) == pytest.approx(entropy)
    found = results(label.keras_metrics(from_logits=True), (y_true, scores))
    assert (found["binary_accuracy"], found["precision"], found["recall"]) == (0.75, 1, 0.5)
    squared = np.mean((flat[0] - flat[1]) ** 2)
    assert float(label.keras_loss(task="regression")(y_true, scores)) == pytest.approx(squared)
    found = results(label.keras_metrics(task="regression"), (y_true, scores))
    assert found == pytest.approx({"mean_absolute_error": 1.3, "mean_squared_error": squared})


@pytest.mark.parametrize(("activation", "xla"), [(None, True), ("softmax", False)])
def test_fit_evaluate_save_and_load(tmp_path, activation, xla):
    keras.utils.set_random_seed(0)
    label = LabelTransform("y", ignore_id=0, from_logits=True if activation is None else None)
    ids = np.array([[1, 2, 3, 0], [3, 0, 0, 0]])
    layers = [keras.layers.Embedding(4, 4, mask_zero=True), keras.layers.Dense(4, activation)]
    model = keras.Sequential([keras.Input((4,), dtype="int64"), *layers])
    loss, metrics = label.keras_loss(), label.keras_metrics()
    model.compile(keras.optimizers.SGD(5.0), loss, metrics=metrics, jit_compile=xla)
    model.fit(ids, ids, epochs=12, verbose=0)
    model.save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras").evaluate(
        ids, ids, verbose=0, return_dict=True
    )
    assert found["categorical_accuracy"] == 1
    assert found["loss"] == pytest.approx(found["categorical_crossentropy"], rel=1e-3)


def test_compiles_with_xla():
    scores = tf.random.stateless_normal((2, 3, 4), (1, 2))
    ids, loss = tf.constant([[1, 2, 0], [3, 0, 0]]), PADDED.keras_loss()

    def step(ids, scores):
        with tf.GradientTape() as tape:
            tape.watch(scores)
            value = loss(ids, scores)
        return tape.gradient(value, scores)

    compiled = tf.function(step, jit_compile=True)
    np.testing.assert_allclose(compiled(ids, scores), step(ids, scores), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "y_true", "message"),
    [
        ({}, [0, 3], "value 3, but depth is 3"),
        ({}, [0, -1], "value -1"),
        ({"depth": 4}, [0, 1], "depth 4, but the model gives 3"),
        ({}, [[1, 0, 0], [0, 1, 0]], "not one-hot"),
        ({"mask_key": "m"}, [0, 1], "weighted_metrics="),
        ({"encoding": "identity"}, [0, 1], 'task="binary"'),
        ({"encoding": "identity", "from_logits": True}, [0, 1], "one score for each value"),
    ],
)
def test_refuses_what_would_give_a_wrong_number(arguments, y_true, message):
    with pytest.raises(BridgeError, match=message):
        LabelTransform("y", **arguments).keras_loss()(y_true, np.full((2, 3), 1 / 3, np.float32))


def test_refuses_undeclared_logits_and_labels_longer_than_the_scores():
    with pytest.raises(tf.errors.InvalidArgumentError, match="set from_logits=True"):
        LabelTransform("y").keras_loss()([1], [[2.0, -3.0]])
    with pytest.raises(BridgeError, match="ends in a softmax"):
        PADDED.keras_loss()([1], keras.activations.softmax(tf.ones((1, 2))))
    with pytest.raises(tf.errors.InvalidArgumentError, match="no scores for"):
        PADDED.keras_loss()([[1, 1, 1]], tf.zeros((1, 2, 4)))
