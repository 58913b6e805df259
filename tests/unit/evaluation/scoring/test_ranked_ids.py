"""Models that return their best ids or strings, best first."""

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx
from sklearn.metrics import ndcg_score

from tests.evaluation import support
from tests.evaluation.support import config, metric, no_worse
from tests.evaluation.without_beam import evaluate, evaluate_ids, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

RANKED = LabelTransform("y", prediction="ranked_ids")
HITS = config(
    metric("TopKCategoricalAccuracy", k=1, name="at_1"),
    metric("SparseTopKCategoricalAccuracy", k=3, from_sorted_ids=True, name="at_3"),
    "MeanReciprocalRank",
)
NAMES = [f"m{number}" for number in range(10)]


@pytest.mark.parametrize(
    ("given", "y", "options"),
    [
        (["m1", "m2", "m3"], ["m2", "m9"], {}),
        ([1, 2, 3], [2, 9], {}),
        ([1, 2, 3], [2, 9], {"encoding": "multi_hot"}),
        ([1, 2**62, 3], [2**62, 2**62 + 1], {}),
        ([1, -5, 3], [-5, -9], {"ignore_id": -1}),
        ([1, 2, 3], ["m2", "m9"], {"class_names": NAMES}),
        (["new", "m2", "m3"], [2, 9], {"class_names": NAMES}),
    ],
)
def test_one_true_item(tmp_path, given, y, options):
    label = LabelTransform("y", prediction="ranked_ids", **options)
    result = evaluate_ids(tmp_path, HITS, label, [given] * 2, y=y)
    assert result.slices()[()] == {"at_1": 0, "at_3": 0.5, "mean_reciprocal_rank": 0.25}
    assert result.details["notes"] == []


@pytest.mark.parametrize(
    ("given", "y", "options"),
    [
        (["m1", "m2", "m3"], ["m2", "m9"], {}),
        (["m1", "m2", "m3"], ["m2", "m9"], {"class_names": NAMES}),
        ([1, 2, 3], [2, 9], {}),
        ([1, 2, 3], [2, 9], {"on_unknown": "skip", "from_logits": False}),
        ([1, 2, 3], [2, 9], {"encoding": "identity"}),
        ([1, 2, 3], [2, 1], {"encoding": "multi_hot", "from_logits": False}),
    ],
)
def test_ids_are_never_taken_for_scores(tmp_path, given, y, options):
    with pytest.raises(BridgeError, match='prediction="ranked_ids"'):
        evaluate_ids(
            tmp_path, config("MeanReciprocalRank"), LabelTransform("y", **options), [given] * 2, y=y
        )


@pytest.mark.parametrize("seed", range(8))
def test_several_true_items_against_plain_python(tmp_path, seed):
    random, is_text, is_ragged = np.random.default_rng(seed), seed % 2, seed % 4 >= 2
    true = [random.integers(15, size=size).tolist() for size in random.integers(5, size=40)]
    sizes = random.integers(9, size=40) if is_ragged else [8] * 40
    ranked = [random.integers(15, size=size).tolist() for size in sizes]
    weights, group = random.integers(1, 4, size=40), np.arange(40) % 3
    label = LabelTransform("y", prediction="ranked_ids", ignore_id=-1 if seed >= 4 else None)
    given, y = (
        [[f"m{i}" if is_text else i for i in row] for row in rows] for rows in (ranked, true)
    )
    y = [[*row, *["" if is_text else -1] * 4][:4] for row in y] if seed >= 4 else y
    at_4 = (metric(name, top_k=4) for name in ("Recall", "Precision", "RecallAtK", "NDCG"))
    metrics = config(
        *at_4,
        metric("TopKCategoricalAccuracy", k=4),
        "MeanReciprocalRank",
        slices=[["group"]],
        example_weight_key="weight",
    )
    result = evaluate_ids(
        tmp_path,
        metrics,
        label,
        given,
        y=y,
        weight=weights,
        group=group,
        properties={"max_batch_bytes": 4000},
    )

    def of_row(items, returned):
        places = [returned.index(item) + 1 if item in returned else 99 for item in set(items)]
        gains = np.bincount(np.array(places) - 1, minlength=99).clip(0, 1)[:98]
        gains = [*gains, *[1] * places.count(99)]
        hits, first = sum(place <= 4 for place in places), min(places)
        return {
            "hits": hits,
            "items": len(places),
            "precision topK:4": hits / 4,
            "recall_at_k topK:4": hits / len(places),
            "ndcg topK:4": ndcg_score([gains], [-np.arange(len(gains))], k=4),
            "top_k_categorical_accuracy": first <= 4,
            "mean_reciprocal_rank": 1 / first if first < 99 else 0,
        }

    for key, chosen in {(): group >= 0, (("group", 2),): group == 2}.items():
        rows = [row for row in np.flatnonzero(chosen) if true[row]]
        values = [of_row(true[row], ranked[row]) for row in rows]
        means = {k: np.average([v[k] for v in values], weights=weights[rows]) for k in values[0]}
        means["recall topK:4"] = means.pop("hits") / means.pop("items")
        assert result.slices()[key] == approx(means)
    (counts,) = result.details["labels"]
    assert (counts["counted"], counts["positions"]) == (sum(map(bool, true)), 40)


@pytest.mark.parametrize("max_batch_bytes", [1, 2**20])
def test_strings_are_compared_whole(tmp_path, max_batch_bytes):
    given = [["a\0b", "A", "a\0c"], ["é", "e", "e"], ["a", "b", "c"], ["x", "y", "z"]]
    y, properties = [["a\0c"], ["e", "x"], [], ["a"]], {"max_batch_bytes": max_batch_bytes}
    result = evaluate_ids(tmp_path, HITS, RANKED, given, y=y, properties=properties)
    assert result["mean_reciprocal_rank"] == approx((1 / 3 + 1 / 2) / 3)


def test_a_mask_leaves_items_out(tmp_path):
    label = LabelTransform("y", prediction="ranked_ids", mask_key="real")
    columns = {"y": [[1, 2], [3, 1], [1, 2]], "real": [[0, 1], [1, 0], [0, 0]]}
    result = evaluate_ids(tmp_path, HITS, label, [[1, 2, 3]] * 3, **columns)
    assert result["mean_reciprocal_rank"] == approx((1 / 2 + 1 / 3) / 2)


def test_the_length_of_strings_counts_against_the_budget(tmp_path):
    def recommend(user):
        """It is right only in calls that return at most 100,000 bytes."""
        first = tf.where(tf.size(user) <= 10, "hit", "miss")
        return tf.tile([[first, "x" * 10_000]], [tf.size(user), 1])

    result = evaluate(
        tmp_path,
        HITS,
        RANKED,
        model=support.dense_model(tmp_path / "model", recommend, user=([None], tf.int64)),
        examples=support.write_examples(tmp_path / "rows", [{"user": 1, "y": "hit"}] * 100),
        properties={"max_batch_bytes": 100_000},
    )
    assert result["at_1"] == 1


def test_recall_and_precision_are_what_tfma_gives_for_the_equal_scores(tmp_path):
    random, metrics = (
        np.random.default_rng(0),
        config(metric("Recall", top_k=2), metric("Precision", top_k=2)),
    )
    scores, y = random.random((20, 6)), [random.choice(6, n, False) for n in 1 + np.arange(20) % 3]
    stock = evaluate_scores(
        tmp_path, metrics, LabelTransform("y", encoding="multi_hot"), scores, y=y
    )
    assert evaluate_ids(tmp_path, metrics, RANKED, np.argsort(-scores), y=y).slices() == {
        (): approx(stock.slices()[()])
    }


def test_a_baseline_thresholds_and_intervals(tmp_path):
    metrics, y = config(metric("NDCG", top_k_list=[1, 5])), np.arange(60)
    metrics.metrics_specs[0].thresholds["ndcg"].CopyFrom(no_worse().threshold)
    metrics.options.compute_confidence_intervals.value = True
    first, second = np.stack([y, y + 100], axis=1), np.stack([y + 100 * (y % 2), y], axis=1)
    assert evaluate_ids(tmp_path, metrics, RANKED, first, old=second, y=y).blessed
    result = evaluate_ids(tmp_path, metrics, RANKED, second, old=first, y=y)
    assert result.blessed is False
    assert result.slices("candidate", diff=True)[()]["ndcg topK:1"] == -0.5
    assert all(e.HasField("confidence_interval") for e in result.messages[0].metric_keys_and_values)
    assert "returns 2 ids" in result.details["notes"][0]


def test_ids_beside_their_scores_from_a_fixed_batch(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([2], tf.int64, "size")])
    def serve(size):
        ids = tf.ragged.range(tf.ones_like(size), size + 1)
        return {"output_1": tf.cast(size, tf.float32), "output_2": ids}

    examples = support.write_examples(
        tmp_path / "rows", support.rows_of(size=[1, 3, 2], y=[0, 3, 0])
    )
    model = support.save_model(tmp_path / "model", serving_default=serve)
    assert evaluate(tmp_path, HITS, RANKED, examples=examples, model=model)["at_3"] == approx(1 / 3)


@pytest.mark.parametrize(
    ("named", "message"),
    [
        *(
            (name, f"{name} needs scores")
            for name in ("AUC", "CategoricalCrossentropy", "MeanSquaredError")
        ),
        ("MacroF1", "MacroF1 needs one id or string a position"),
        ("Recall", "takes top_k"),
    ],
)
def test_a_metric_that_needs_more_is_refused_by_name(tmp_path, named, message):
    with pytest.raises(BridgeError, match=message):
        evaluate_ids(tmp_path, config(named), RANKED, [[1, 2]], y=[1])


def test_other_mistakes_are_refused(tmp_path):
    with pytest.raises(BridgeError, match=r"holds numbers, and the label does not"):
        evaluate_ids(tmp_path, HITS, RANKED, [[1, 2]], y=["m1"])
    with pytest.raises(BridgeError, match=r"value -1.*set ignore_id"):
        evaluate_ids(tmp_path, HITS, RANKED, [[1, -1]], y=[[2, -1]])
    with pytest.raises(BridgeError, match="one list a row"):
        evaluate_ids(tmp_path, HITS, RANKED, [[[1, 2], [3, 4]]], y=[1])
    with pytest.raises(BridgeError, match=r'from_sorted_ids.*prediction="ranked_ids"'):
        evaluate_scores(tmp_path, HITS, LabelTransform("y"), [[0.5, 0.5]], y=[1])
