"""Users' TFMA and Keras metrics that need whole rows, and NDCG and MRR over one list a row."""

import numpy as np
import pytest
import tensorflow as tf
from pytest import approx
from seqeval.metrics import f1_score
from sklearn.metrics import ndcg_score

from tests.evaluation import row_metrics, support
from tests.evaluation.reference import first_relevant
from tests.evaluation.row_metrics import TAGS
from tests.evaluation.support import confident, config, metric
from tests.evaluation.without_beam import evaluate, evaluate_ids, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

ROWS_OF_IDS = {"level": "row", "sparse_y_true": True}
RANDOM = np.random.default_rng(0)
GOLD = RANDOM.integers(3, size=(30, 6))
GUESS = np.where(RANDOM.random(GOLD.shape) < 0.2, RANDOM.integers(3, size=GOLD.shape), GOLD)
IS_REAL = np.arange(6) < RANDOM.integers(2, 7, size=(30, 1))
PADDED, GROUP = np.where(IS_REAL, GOLD, -100), np.arange(30) % 2
RAGGED = [row[real] for row, real in zip(GOLD, IS_REAL, strict=True)]
IS_RIGHT = [(gold == guess)[real] for gold, guess, real in zip(GOLD, GUESS, IS_REAL, strict=True)]
TAGGED, LISTED = (
    LabelTransform("y", ignore_id=-100),
    LabelTransform("y", encoding="identity", ignore_id=-1),
)


def users(class_name, declared=ROWS_OF_IDS, **options):
    return config(
        metric(class_name, module=row_metrics.__name__, name="value", **declared), **options
    )


def entity_f1(rows):
    gold, guess = ([[TAGS[t] for t in ids[r][IS_REAL[r]]] for r in rows] for ids in (GOLD, GUESS))
    return f1_score(gold, guess)


def test_half_an_entity_is_no_entity(tmp_path):
    metrics, label = users("Spans"), LabelTransform("y", class_names=TAGS)
    metrics.metrics_specs[0].metrics.append(metric("EntityF1"))
    result = evaluate_scores(tmp_path, metrics, label, confident([[1, 0, 0]], 3), y=[[1, 2, 0]])
    assert result["value"] == result["entity_f1"] == 0


@pytest.mark.parametrize(
    ("label", "columns"),
    [
        (TAGGED, {"y": PADDED}),
        (LabelTransform("y"), {"y": RAGGED}),
        (LabelTransform("y", mask_key="mask"), {"y": GOLD, "mask": IS_REAL}),
    ],
    ids=["padded", "ragged", "masked"],
)
@pytest.mark.parametrize(
    ("class_name", "expected", "declared"),
    [
        ("Spans", entity_f1(range(30)), ROWS_OF_IDS),
        ("AllRight", np.mean([row.all() for row in IS_RIGHT]), ROWS_OF_IDS),
        ("MeanOfRows", np.mean([row.mean() for row in IS_RIGHT]), ROWS_OF_IDS),
        (
            "MeanOfTokens",
            np.concatenate(IS_RIGHT).mean(),
            {"level": "position", "sparse_y_true": True},
        ),
        (
            "OneAtATime",
            np.concatenate(IS_RIGHT).mean(),
            {"level": "position", "sparse_y_true": False},
        ),
    ],
)
def test_a_metric_gets_the_level_that_it_declares(
    tmp_path, class_name, expected, declared, label, columns
):
    result = evaluate_scores(
        tmp_path, users(class_name, declared), label, confident(GUESS, 3), **columns
    )
    assert result["value"] == approx(expected)


def test_a_mask_comes_as_a_weight_for_each_position(tmp_path):
    label, scores = LabelTransform("y", mask_key="mask"), confident(GUESS, 3)
    result = evaluate_scores(tmp_path, users("MaskedAllRight"), label, scores, y=GOLD, mask=IS_REAL)
    assert result["value"] == approx(np.mean([row.all() for row in IS_RIGHT]))


def test_rows_of_several_axes_keep_their_shape(tmp_path):
    label = LabelTransform("y", shape=(2, 3), ignore_id=-100)
    scores = confident(GUESS.reshape(-1, 2, 3), 3)
    result = evaluate_scores(tmp_path, users("WholeImage"), label, scores, y=PADDED)
    assert result["value"] == approx(np.mean([row.all() for row in IS_RIGHT]))


def test_whole_rows_have_slices_intervals_and_ids(tmp_path):
    metrics = users("Spans", slices=[["group"]])
    metrics.options.compute_confidence_intervals.value = True
    label = LabelTransform("y", ignore_id=-100, prediction="ids")
    result = evaluate_ids(tmp_path, metrics, label, GUESS, old=GOLD, y=PADDED, group=GROUP)
    assert result.slices("candidate", diff=True)[(("group", 1),)]["value"] == approx(
        entity_f1(range(1, 30, 2)) - 1
    )
    (overall,) = (each for each in result.messages if not each.slice_key.single_slice_keys)
    entries = (each for each in overall.metric_keys_and_values if each.key.model_name != "baseline")
    assert [entry.HasField("confidence_interval") for entry in entries] == [True, True]


def test_a_level_must_be_declared(tmp_path):
    def run(class_name, y=PADDED, scores=GUESS):
        metrics = users(class_name, {"sparse_y_true": True})
        return evaluate_scores(tmp_path, metrics, TAGGED, confident(scores, 3), y=y)

    with pytest.raises(BridgeError, match=r"Changes does not say whether.*Set level on its class"):
        run("Changes")
    changes = [
        np.count_nonzero(np.diff(row[real])) for row, real in zip(GUESS, IS_REAL, strict=True)
    ]
    assert run("DeclaredChanges")["value"] == approx(np.mean(changes))
    assert run("SingleChanges")["value"] == 0
    with pytest.raises(BridgeError, match=r"AllRight does not say whether"):
        run("AllRight", [[1]] * 1001 + [[1, 2]], [[1, 2]] * 1002)


def lists_of(seed, length=4, most=3):
    random = np.random.default_rng(seed)
    is_real = np.arange(length) < random.integers(2, length + 1, size=(25, 1))
    gains = np.where(is_real, random.integers(most + 1, size=is_real.shape), -1).astype(float)
    return gains, random.normal(size=gains.shape).astype(np.float32) * 20, is_real


def sklearns(gains, scores, is_real, k=None):
    rows = zip(gains, scores, is_real, strict=True)
    return np.array([ndcg_score([gain[real]], [score[real]], k=k) for gain, score, real in rows])


@pytest.mark.parametrize("class_name", ["Listwise", "Listwise3"])
def test_a_listwise_keras_metric(tmp_path, class_name):
    gains, scores, is_real = lists_of(0)
    weights, metrics = 1.0 + np.arange(25) % 3, users(class_name, example_weight_key="weight")
    result = evaluate_scores(tmp_path, metrics, LISTED, scores, y=gains, weight=weights)
    assert result["value"] == approx(np.average(sklearns(gains, scores, is_real), weights=weights))


def test_a_subclass_of_a_plain_mean_still_averages_over_positions(tmp_path):
    gains, scores, is_real = lists_of(2)
    result = evaluate_scores(tmp_path, users("SameError", {}), LISTED, scores, y=gains)
    assert result["value"] == approx(np.abs(gains - scores)[is_real].mean(), rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_ndcg_and_mrr_of_each_row_s_real_documents(tmp_path, seed):
    gains, scores, is_real = lists_of(seed, length=6, most=1 + seed % 3)
    scores = np.round(scores / 20) if seed % 2 else scores
    is_ragged, group = seed >= 3, np.arange(25) % 2
    y = [row[real] for row, real in zip(gains, is_real, strict=True)] if is_ragged else gains
    label = LabelTransform("y", encoding="identity", from_logits=True) if is_ragged else LISTED
    at_k = metric("NDCG", gain_key="y", top_k_list=[1, 3], at_least=0.01)
    metrics = config("NDCG", at_k, "MeanReciprocalRank", slices=[["group"]])
    result = evaluate_scores(tmp_path, metrics, label, scores, y=y, group=group)

    lists = zip(scores, gains, is_real, strict=True)
    places = [first_relevant(own[real], gain[real]) for own, gain, real in lists]
    expected = {
        "ndcg": sklearns(gains, scores, is_real),
        **{f"ndcg topK:{k}": sklearns(gains, scores, is_real, k) for k in (1, 3)},
        "mean_reciprocal_rank": np.array([np.mean(1 / each) for each in places]),
    }
    for key, rows in {(): group >= 0, (("group", 1),): group == 1}.items():
        assert result.slices()[key] == approx({k: v[rows].mean() for k, v in expected.items()})
    assert result.blessed
    assert result.details["notes"] == []


def test_other_labels_are_rankings_too(tmp_path):
    def values(label, scores, y):
        found = evaluate_scores(tmp_path, config("NDCG", "MeanReciprocalRank"), label, scores, y=y)
        return found["ndcg"], found["mean_reciprocal_rank"]

    scores, second = [[0.5, 0.3, 0.2]], (1 / np.log2(3), 0.5)
    assert values(LabelTransform("y"), scores, [1]) == approx(second)
    assert values(LabelTransform("y", encoding="multi_hot"), scores, [[1]]) == approx(second)
    assert values(LabelTransform("y", encoding="identity"), scores, [[0.0, 2, 0]]) == approx(second)


def test_a_binary_label_is_no_list(tmp_path):
    label = LabelTransform("y", encoding="identity")
    result = evaluate_scores(tmp_path, config("MeanReciprocalRank"), label, [0.9, 0.2], y=[0, 0])
    assert result["mean_reciprocal_rank"] == 0.75


@pytest.mark.parametrize(
    ("named", "message"),
    [
        (metric("NDCG"), r"relevance -1.*ignore_id"),
        (metric("NDCG", gain_key="clicks"), r"gain_key 'clicks'.*Leave gain_key out"),
        (metric("NDCG", top_k_list=[0]), "top_k must be a positive integer"),
    ],
)
def test_a_mistake_about_lists_is_refused(tmp_path, named, message):
    label = LabelTransform("y", encoding="identity")
    with pytest.raises(BridgeError, match=message):
        evaluate_scores(tmp_path, config(named), label, [[0.1, 0.2]], y=[[1.0, -1.0]])


def test_an_input_is_fed_from_a_feature_of_another_name(tmp_path):
    rows = support.rows_of(history=confident([0, 1], 2), x=confident([1, 1], 2), y=[0, 1])
    inputs = {
        "examples": support.write_examples(tmp_path / "rows", rows),
        "model": support.dense_model(tmp_path / "model", tf.identity, x=([None, 2], tf.float32)),
    }

    def accuracy(names):
        metrics, properties = config("CategoricalAccuracy"), {"input_features": names}
        result = evaluate(tmp_path, metrics, LabelTransform("y"), properties=properties, **inputs)
        return result["categorical_accuracy"]

    assert (accuracy("{}"), accuracy('{"x": "history"}')) == (0.5, 1)
    with pytest.raises(BridgeError, match=r"input 'x' is 'histroy'.*'history'"):
        accuracy('{"x": "histroy"}')
    with pytest.raises(BridgeError, match=r"input_features is 'history'.*'x'"):
        accuracy('{"history": "x"}')
