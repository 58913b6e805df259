import collections

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.training.support import LABEL_KINDS, ROWS
from tfx_bridge import storage
from tfx_bridge.errors import BridgeError


def row_ids(dataset):
    return [int(first) // 20 for features, _, _ in dataset for first in features["wide"][:, 0]]


@pytest.mark.portable
def test_one_pass_has_every_row_once_and_a_known_length(main_run):
    dataset = main_run.bundle.dataset("train", batch_size=32)
    assert len(dataset) == 4
    first, second = row_ids(dataset), row_ids(dataset)
    assert sorted(first) == sorted(second) == list(range(100))
    assert first != second
    for features, label, weight in dataset:
        assert "label" not in features
        assert label.numpy().tolist() == (features["wide"][:, 0] >= 1800).numpy().tolist()
        assert weight.numpy().tolist() == [1] * len(label)


def test_order_is_fixed_for_eval_and_by_a_seed(main_run):
    bundle = main_run.bundle
    assert row_ids(bundle.dataset("eval", 7)) == row_ids(bundle.dataset("eval", 50))
    seeded = [row_ids(bundle.dataset("train", 7, seed=seed)) for seed in (1, 1, 2)]
    assert seeded[0] == seeded[1] != seeded[2]


@pytest.mark.parametrize(
    "kind", ["string", "padded", "masked", "ragged", "image", "skipping", "tags"]
)
def test_dense_labels_add_up_to_the_counts(main_run, kind):
    bundle = main_run.all_kinds.for_output(kind)
    ((_, dense, weight),) = bundle.dataset("eval", batch_size=50, one_hot=True)
    assert dense.shape == (*weight.shape, bundle.num_classes)
    totals = dense.numpy().reshape(-1, bundle.num_classes).sum(axis=0)
    assert totals.tolist() == bundle.label_counts("eval").tolist()
    assert weight.numpy().sum() == bundle.num_positions("eval")


@pytest.mark.parametrize("kind", ["padded", "masked", "ragged", "binary"])
def test_class_weights_give_each_class_the_same_total(main_run, kind):
    bundle = main_run.all_kinds.for_output(kind)
    ((_, label, weight),) = bundle.dataset("train", batch_size=100, class_weights=True)
    ids = label.numpy().astype(int).ravel()
    totals = np.bincount(ids, weight.numpy().ravel(), bundle.num_classes)
    present = bundle.label_counts("train") > 0
    expected = present * bundle.num_positions("train") / present.sum()
    np.testing.assert_allclose(totals, expected, rtol=1e-6)


def test_several_labels_come_by_output_name(main_run):
    features, labels, weights = next(iter(main_run.all_kinds.dataset("eval", batch_size=3)))
    assert set(labels) == set(weights) == {*LABEL_KINDS}
    assert {"group", "mask"} <= set(features) and not {"label", "padded"} & set(features)
    assert labels["image"].shape == weights["image"].shape == (3, 4, 5)


@pytest.mark.parametrize(
    ("batch_by", "key_of"),
    [
        ("group", lambda row: row["group"][0]),
        ("ragged", lambda row: row["text"][0]),
        (["group", "animal"], lambda row: (row["group"][0], row["animal"][0])),
        (lambda features: features["group"][0] % 2, lambda row: row["group"][0] % 2),
    ],
)
def test_batch_by_gives_whole_groups(main_run, batch_by, key_of):
    expected = collections.defaultdict(list)
    for index, row in enumerate(ROWS["train"]):
        expected[key_of(row)].append(index)
    dataset = main_run.bundle.dataset("train", batch_size=2, batch_by=batch_by)
    assert sorted(sorted(row_ids([batch])) for batch in dataset) == sorted(expected.values())


@pytest.mark.parametrize("batch_by", ["often_empty", lambda features: features["often_empty"]])
def test_a_list_key_is_the_same_whichever_rows_it_is_parsed_with(main_run, monkeypatch, batch_by):
    monkeypatch.setattr("tfx_bridge.bundle.dataset._ROWS_PARSED_AT_ONCE", 3)
    dataset = main_run.bundle.dataset("train", batch_by=batch_by)
    # The key is a text's words after the second: none for two of the four texts.
    assert sorted(len(label) for _, label, _ in dataset) == [25, 25, 50]


@pytest.mark.parametrize("batches", [{"batch_size": 50}, {"batch_by": "group"}])
def test_chosen_features_change_neither_the_label_nor_its_mask(main_run, batches):
    bundle = main_run.all_kinds.for_output("masked")
    whole, chosen = (bundle.dataset("eval", features=f, **batches) for f in (None, ["x", "ragged"]))
    for (features, *rest), (few, *same) in zip(whole, chosen, strict=True):
        assert set(few) == {"x", "ragged"}
        assert few["ragged"].to_list() == features["ragged"].to_list()
        np.testing.assert_equal([each.numpy() for each in same], [each.numpy() for each in rest])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([], "at least one"),
        ("anmal", "not among the features: 'animal'"),
        (keras.Input([1]), "names"),
    ],
)
def test_features_that_are_not_there(main_run, features, message):
    with pytest.raises(BridgeError, match=message):
        main_run.bundle.dataset("eval", 5, features=features)


def model_for(bundle, shape, xla):
    x = keras.Input([1], name="x")
    sizes = [*shape, bundle.num_classes]
    ramp = keras.initializers.Constant(np.linspace(-1, 1, np.prod(sizes))[None])
    scores = keras.layers.Reshape(sizes)(
        keras.layers.Dense(int(np.prod(sizes)), kernel_initializer=ramp)(x)
    )
    model, labels = keras.Model({"x": x}, scores), bundle.label_transform
    loss, metrics = labels.keras_loss(from_logits=True), labels.keras_metrics(from_logits=True)
    model.compile("sgd", loss, weighted_metrics=metrics, jit_compile=xla)
    return model


@pytest.mark.parametrize(("kind", "shape"), [("string", []), ("ragged", [4]), ("tags", [])])
def test_xla_trains_on_chosen_features_though_others_are_strings(main_run, kind, shape):
    bundle, results = main_run.all_kinds.for_output(kind), []
    for xla in (True, False):
        model = model_for(bundle, shape, xla)
        dataset = bundle.dataset("eval", 25, features=model.input)
        results.append(model.fit(dataset, shuffle=False, verbose=0).history)
    assert results[0] == {name: pytest.approx(each, rel=1e-4) for name, each in results[1].items()}


def test_xla_fails_on_a_string_feature_that_the_model_does_not_read(main_run):
    dataset = main_run.bundle.dataset("eval", 25, features=["x", "animal"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="DT_STRING"):
        model_for(main_run.bundle, [], xla=True).fit(dataset, verbose=0)


def test_making_a_dataset_opens_no_file_of_examples(main_run, monkeypatch):
    """From a bucket, TensorFlow downloads up to 64 MB for the least read."""
    opened, open_bytes = [], storage.open_bytes
    monkeypatch.setattr(storage.files, "open_bytes", lambda p: opened.append(p) or open_bytes(p))
    assert len(row_ids(main_run.bundle.dataset("eval", 7))) == 50
    assert not set(opened) & set(main_run.bundle.files("eval"))
