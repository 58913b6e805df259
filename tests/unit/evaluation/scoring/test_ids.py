"""Models that give one id or string a position, and metrics that go by the classes' names."""

import numpy as np
import pytest
import sacrebleu
import tensorflow as tf
from pytest import approx
from rouge_score.rouge_scorer import RougeScorer
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn

from tests.evaluation import support
from tests.evaluation.support import confident, config, metric, no_worse
from tests.evaluation.without_beam import evaluate, evaluate_ids, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

TAGS = np.array(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"])
IDS, TEXT = (
    LabelTransform("y", class_names=TAGS, ignore_id=-100, prediction="ids"),
    LabelTransform("y", prediction="ids"),
)
ALL = (
    "CategoricalAccuracy",
    "SequenceAccuracy",
    "EntityF1",
    metric("MacroF1", exclude=["O"]),
    metric("ClassRecall", class_name="B-LOC"),
    "PerClassReport",
)


def sentences(seed):
    random = np.random.default_rng(seed)
    gold = random.integers(5, size=(40, 7))
    guess = np.where(random.random(gold.shape) < 0.15, random.integers(5, size=gold.shape), gold)
    # Subwords in the middle, and padding at the end.
    counts = (random.random(gold.shape) < 0.8) & (np.arange(7) < random.integers(1, 8, (40, 1)))
    counts[:, 0] = True
    return gold, guess, counts


def expected(gold, guess, counts):
    gold, guess = (
        [TAGS[r[c]].tolist() for r, c in zip(ids, counts, strict=True)] for ids in (gold, guess)
    )
    flat = np.concatenate(gold), np.concatenate(guess)
    report = seqeval.classification_report(gold, guess, output_dict=True)
    return {
        "categorical_accuracy": sklearn.accuracy_score(*flat),
        "sequence_accuracy": np.mean([a == b for a, b in zip(gold, guess, strict=True)]),
        "entity_f1": seqeval.f1_score(gold, guess),
        "entity_f1/precision": seqeval.precision_score(gold, guess),
        "entity_f1/LOC/recall": report["LOC"]["recall"],
        "macro_f1": sklearn.f1_score(*flat, labels=TAGS[1:], average="macro"),
        "class_recall/B-LOC": sklearn.recall_score(*flat, labels=["B-LOC"], average="macro"),
    }


@pytest.mark.parametrize("names", ["listed", "found"])
@pytest.mark.parametrize("stored", ["ids", "strings"])
@pytest.mark.parametrize("given", ["ids", "strings", "scores"])
def test_a_tagger_has_the_same_results_in_any_form(tmp_path, given, stored, names):
    gold, guess, counts = sentences(len(given + stored))
    y = np.where(counts, gold, -100) if stored == "ids" else np.where(counts, TAGS[gold], "")
    label = LabelTransform(
        "y",
        class_names=TAGS if names == "listed" else None,
        ignore_id=-100,
        prediction="scores" if given == "scores" else "ids",
    )
    output = {"ids": guess, "strings": TAGS[guess], "scores": confident(guess, 5)}[given]
    run, group = evaluate_scores if given == "scores" else evaluate_ids, np.arange(40) % 2

    def result():
        return run(
            tmp_path,
            config(*ALL, slices=[["group"]]),
            label,
            output,
            y=y,
            group=group,
            properties={"max_batch_bytes": 20_000},
        )

    if names == "found" and (given, stored) != ("strings", "strings"):
        with pytest.raises(BridgeError, match="class_names="):
            result()
        return
    found = result()
    for key, rows in {(): group >= 0, (("group", 0),): group == 0}.items():
        wanted = expected(gold[rows], guess[rows], counts[rows])
        assert {name: found.slices()[key][name] for name in wanted} == approx(wanted)
    assert (
        found["per_class_report"].keys()
        == found.details["labels"][0]["per_class"].keys()
        == set(TAGS)
    )
    assert found.details["labels"][0]["masked"] == np.count_nonzero(~counts)


def test_strings_that_only_later_rows_or_the_model_have_are_classes_too(tmp_path):
    gold = [["O", "B-PER"]] * 1001 + [["B-ORG", "O"]]
    guess = [["O", "B-PER"]] * 1000 + [["B-MISC", "B-PER"], ["B-ORG", "O"]]
    result = evaluate_ids(
        tmp_path, config("EntityF1", metric("ClassF1", class_name="B-ORG")), TEXT, guess, y=gold
    )
    assert result["entity_f1"] == approx(seqeval.f1_score(gold, guess))
    assert (result["entity_f1/MISC/precision"], result["class_f1/B-ORG"]) == (0, 1)
    listed = evaluate_ids(tmp_path, config("EntityF1"), IDS, guess[-2:-1], y=gold[:1])
    assert listed["entity_f1/precision"] == 0.5
    assert "classes that the label does not name" in listed.details["notes"][0]


@pytest.mark.parametrize(
    ("name", "blessed"),
    [
        ("entity_f1", False),
        ("entity_f1/precision", True),
        ("entity_f1/PER/recall", True),
        ("entity_f1/LOC/f1", False),
        ("class_precision/B-PER", True),
    ],
)
def test_any_number_takes_a_threshold_by_its_name(tmp_path, name, blessed):
    metrics = config("EntityF1", metric("ClassPrecision", class_name="B-PER"))
    metrics.metrics_specs[0].thresholds[name].CopyFrom(no_worse().threshold)
    gold = [[1, 2, 0, 3]]
    assert evaluate_ids(tmp_path, metrics, IDS, [[1, 2, 0, 0]], old=gold, y=gold).blessed is blessed


@pytest.mark.parametrize(
    ("named", "threshold", "message"),
    [
        ("EntityF1", "entity_f1/PERSON/f1", "'entity_f1/PER/f1'"),
        ("MacroF1", "macro_f1/O", "'macro_f1/O', which is not among"),
        (metric("MacroF1", exclude=["o"]), None, "MacroF1: A class is 'o'.*'O'"),
        (metric("MacroF1", exclude="O"), None, "must be a list"),
        (metric("ClassF1", class_name=7), None, "A class is '7'"),
        *(
            (name, None, f"{name} needs scores")
            for name in (
                "Perplexity",
                "AUC",
                "SparseCategoricalCrossentropy",
                "TopKCategoricalAccuracy",
            )
        ),
    ],
)
def test_a_mistake_is_refused(tmp_path, named, threshold, message):
    metrics = config(named)
    if threshold:
        metrics.metrics_specs[0].thresholds[threshold].value_threshold.lower_bound.value = 0
    with pytest.raises(BridgeError, match=message):
        evaluate_ids(tmp_path, metrics, IDS, [[1, 2]], y=[[1, 2]])


def test_an_output_that_is_something_else_is_refused(tmp_path):
    accuracy = config("CategoricalAccuracy")
    with pytest.raises(BridgeError, match=r"0\.9, which is no id"):
        evaluate_scores(tmp_path, accuracy, IDS, [[0.9, 0.1]], y=[[1, 0]])
    with pytest.raises(BridgeError, match='prediction="ranked_ids"'):
        evaluate_ids(tmp_path, accuracy, TEXT, [[1, 2, 3]], y=[1])
    with pytest.raises(BridgeError, match=r"shape \(\) a row"):
        evaluate_ids(tmp_path, accuracy, IDS, [1], y=[[1, 2]])
    with pytest.raises(BridgeError, match=r"padded with empty strings"):
        evaluate_ids(
            tmp_path,
            accuracy,
            TEXT,
            [["a"] * 5] * 3,
            y=[["a"] * n + [""] * (5 - n) for n in (1, 2, 5)],
        )
    with pytest.raises(BridgeError, match=r"Bleu needs one id or string.*prediction=\"ids\""):
        evaluate_scores(tmp_path, config("Bleu"), LabelTransform("y"), [[0.9, 0.1]], y=[1])


def test_an_output_that_ends_early_is_wrong_there(tmp_path):
    metrics = config("Accuracy", "SequenceAccuracy", "ExactMatch", "MacroF1", "TopConfusions")
    result = evaluate_ids(
        tmp_path, metrics, TEXT, [[4], [4, 0], [4, 0, 9]], y=[[4, 0], [4, 0], [4, 0, 9]]
    )
    assert (result["accuracy"], result["exact_match"]) == approx((6 / 7, 2 / 3))
    assert result["macro_f1"] == approx((1 + 1 + 0.8) / 3)
    assert result["top_confusions"]["pairs"] == [{"actual": "0", "predicted": "<none>", "count": 1}]
    assert "end early" in result.details["notes"][0]


REFERENCES = [
    "the cat sat on the mat",
    "a dog barks at night",
    "größe zählt nicht hier",
    "it rains",
]
GENERATED = ["the cat sat on a mat today", "a dog barks at night", "größe zählt", "snow"]
OF_TEXT = ("ExactMatch", "Bleu", metric("Rouge", rouge_type="rougeL"))


def text_scores(generated, references):
    pairs = list(zip(generated, references, strict=True))
    rouge = np.mean([RougeScorer(["rougeL"]).score_multi(r, g)["rougeL"] for g, r in pairs], axis=0)
    return {
        "exact_match": np.mean([g in r for g, r in pairs]),
        "BLEU": sacrebleu.corpus_bleu(generated, list(zip(*references, strict=True))).score,
        **dict(zip(("rougeL/precision", "rougeL/recall", "rougeL"), rouge, strict=True)),
    }


@pytest.mark.parametrize("form", ["texts", "tokens", "padded ids"])
def test_generated_text(tmp_path, form):
    label, given, y = TEXT, GENERATED, REFERENCES
    if form != "texts":
        given, y = ([text.split() for text in each] for each in (given, y))
    if form == "padded ids":
        words = ["<pad>", *sorted({word for row in given + y for word in row})]
        label = LabelTransform("y", class_names=words, ignore_id=0, prediction="ids")
        given, y = (
            [[*map(words.index, row), *[0] * 9][:n] for row in rows]
            for rows, n in ((given, 9), (y, 6))
        )
    result = evaluate_ids(tmp_path, config(*OF_TEXT), label, given, old=y, y=y)
    wanted = text_scores(GENERATED, [[each] for each in REFERENCES])
    assert result.slices("candidate")[()] == approx(wanted)
    assert result.slices("candidate", diff=True)[()]["BLEU"] == approx(wanted["BLEU"] - 100)


def test_several_references_and_json(tmp_path):
    references = list(
        zip(REFERENCES, ["the cat sat on a mat", "dogs", "größe", "snow"], strict=True)
    )
    result = evaluate_ids(tmp_path, config(*OF_TEXT), TEXT, GENERATED, y=references)
    assert result.slices()[()] == approx(text_scores(GENERATED, references))
    as_json = config(metric("ExactMatch", convert_to="json"))
    result = evaluate_ids(
        tmp_path, as_json, TEXT, ['{"b":2, "a":1}', "{"], y=['{"a": 1, "b": 2}'] * 2
    )
    assert result["exact_match"] == 0.5
    with pytest.raises(BridgeError, match="nothing says which are padding"):
        evaluate_ids(tmp_path, config("Bleu"), IDS, [[1, 2, 0]], y=[[1, 2, -100]])


def test_ids_that_are_features_or_one_of_several_outputs(tmp_path):
    rows = support.rows_of(y=[["O", "B-PER"], ["O"]], tags=[["O", "O"], ["O"]])
    examples = support.write_examples(tmp_path / "rows", rows)
    stored = evaluate(tmp_path, config("Accuracy", prediction_key="tags"), IDS, examples=examples)
    assert stored["accuracy"] == approx(2 / 3)

    def crf(records):
        shape = [tf.shape(records)[0], 2]
        return {"scores": tf.zeros([*shape, 5]), "path": tf.zeros(shape, tf.int32)}

    model = support.save_model(tmp_path / "model", serving_default=crf)
    result = evaluate(tmp_path, config("Accuracy"), IDS, examples=examples, model=model)
    assert result["accuracy"] == approx(2 / 3)
    assert "'path' was scored" in result.details["notes"][0]


def test_classes_of_a_multi_hot_label_by_name(tmp_path):
    label = LabelTransform("y", encoding="multi_hot", class_names=["none", "cat", "dog"])
    metrics = config(
        metric("MacroF1", exclude=["none"]), metric("ClassPrecision", class_name="dog")
    )
    scores = [[0.9, 0.9, 0.9], [0.9, 0.1, 0.9]]
    result = evaluate_scores(tmp_path, metrics, label, scores, y=[["cat", "dog"], ["cat"]])
    assert result.slices()[()] == approx({"macro_f1": 2 / 3, "class_precision/dog": 0.5})
