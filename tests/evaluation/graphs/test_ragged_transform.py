"""Ragged and sparse features through a real transform graph."""

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from pytest import approx

from tests.evaluation.support import config, metric, rows_of, save_model, transform
from tests.evaluation.without_beam import evaluate
from tfx_bridge import LabelTransform
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph

SPECS = {name: tf.io.VarLenFeature(tf.string) for name in ("words", "guess")}
ROWS = rows_of(words=[["a", "b", "a"], ["c"], []], guess=[["a", "c", "a"], ["c"], []])


def preprocessing_fn(raw):
    vocabulary = tft.vocabulary(raw["words"], vocab_filename="words", store_frequency=True)
    words = tf.RaggedTensor.from_sparse(raw["words"])
    lookup = tft.vocabulary(raw["words"], vocab_filename="plain")
    return {
        "ragged_ids": tft.apply_vocabulary(words, lookup),
        "sparse_words": raw["words"],
        "guess_ids": tft.apply_vocabulary(raw["guess"], lookup),
        "has_vocabulary": tf.fill([words.nrows()], tf.cast(vocabulary != "", tf.int64)),
    }


@pytest.fixture(scope="module")
def transformed(tmp_path_factory):
    return transform(tmp_path_factory.mktemp("ragged"), preprocessing_fn, SPECS, ROWS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    def scores(examples):
        ids = tf.io.parse_example(examples, {"guess_ids": tf.io.RaggedFeature(tf.int64)})
        dense = tf.one_hot(ids["guess_ids"].to_tensor(-1, shape=[None, 4]), 3)
        return {"tokens": dense, "tags": tf.reduce_max(dense, axis=1)}

    return save_model(tmp_path_factory.mktemp("model"), serving_default=scores)


@pytest.mark.parametrize(
    ("examples", "key", "vocabulary"),
    [
        ("raw", "ragged_ids", "plain"),
        ("examples", "ragged_ids", None),
        ("examples", "sparse_words", "words"),
    ],
)
def test_sequences_and_sets_of_varying_length(
    tmp_path, transformed, model, examples, key, vocabulary
):
    metrics = config("MacroF1", "TokenCount")
    metrics.metrics_specs.add(metrics=[metric("Recall", top_k=1)], output_names=["tokens"])
    result = evaluate(
        tmp_path,
        metrics,
        [
            LabelTransform(key, vocabulary=vocabulary, output_name="tokens"),
            LabelTransform(key, vocabulary=vocabulary, output_name="tags", encoding="multi_hot"),
        ],
        examples=getattr(transformed, examples),
        transform_graph=transformed.graph,
        model=model,
        properties={"max_batch_bytes": 1},
    )
    macro_f1 = (1 + 0 + 2 / 3) / 3
    tokens, tags = (result.slices(output=name)[()] for name in ("tokens", "tags"))
    assert tokens == approx({"macro_f1": macro_f1, "token_count": 4, "recall topK:1": 0.75})
    assert tags == approx({"macro_f1": macro_f1, "token_count": 3})


def test_traces_follow_sparse_inputs(transformed):
    traces = TransformGraph(transformed.graph.uri).traces
    assert (traces["ragged_ids"].inputs, traces["guess_ids"].inputs) == ({"words"}, {"guess"})
    assert [fact.kind for fact in traces["ragged_ids"].built_in] == ["table"]
    assert not traces["sparse_words"].built_in
