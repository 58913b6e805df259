"""Two models are asked the same question, whatever their vocabularies."""

import functools

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from pytest import approx

from tests.evaluation import support
from tests.evaluation.gate.cases import BINARY, CLASSES, Gate, both, reason, spec_of, with_record
from tests.evaluation.support import confident, metric, no_worse, rows_of
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import Evaluation

TEXT = tf.io.FixedLenFeature([], tf.string)
WORDS = [f"w{index:02}" for index in range(20)]
WORST_LOSS = -np.log(1e-7)


@pytest.fixture(scope="module")
def trained_on(tmp_path_factory):
    """Returns the run of Transform whose vocabulary is these words, with a bucket or none."""

    @functools.cache
    def run(words, buckets=0):
        def preprocessing_fn(raw):
            options = {"num_oov_buckets": buckets, "vocab_filename": "classes"}
            return {"y": tft.compute_and_apply_vocabulary(raw["word"], **options)}

        rows = rows_of(word=np.repeat(words, np.arange(len(words), 0, -1)))
        return support.transform(
            tmp_path_factory.mktemp("run"), preprocessing_fn, {"word": TEXT}, rows
        )

    return run


def exported(folder, words, feature, *, buckets=0, as_one_score=False, wide=False):
    """A model that gives 0.9 to the word in `feature`, and makes its labels in a signature."""
    depth = len(words) + buckets

    def ids(examples, name):
        is_it = tf.io.parse_example(examples, {name: TEXT})[name][:, None] == list(words)
        unknown = tf.constant(len(words) if buckets else -1, tf.int64)
        return tf.where(tf.reduce_any(is_it, axis=1), tf.argmax(is_it, axis=1), unknown)

    def serve(examples):
        said = ids(examples, feature)
        if wide:
            return {"scores": tf.nn.softmax(tf.one_hot(said, depth) @ (12 * tf.eye(depth)))}
        scores = tf.one_hot(tf.maximum(said, 0), depth, 0.9, 0.1 / max(1, depth - 1))
        return {"scores": scores[:, 1] if as_one_score else scores}

    return support.save_model(
        folder, serving_default=serve, transformed_labels=lambda e: {"y": ids(e, "word")}
    )


def compared(gate, trained_on, metrics, vocabularies, columns, *, buckets=0, label=None, **form):
    """With a label transform each model has a record. With none, only its signature says."""
    label = {"vocabulary": "classes", "num_oov_buckets": buckets, **(label or {})}
    inputs = {"examples": gate.examples(**columns)}
    roles = zip(("model", "baseline_model"), ("new", "old"), vocabularies, strict=True)
    for role, feature, words in roles:
        inputs[role] = exported(gate.new_folder(), words, feature, buckets=buckets, **form)
        if gate.is_given:
            own = LabelTransform("y", **label | {"positive_class": None})
            with_record(inputs[role], trained_on(tuple(words), buckets), own)
    return gate.run(metrics, LabelTransform("y", **label), **inputs)


# Both models miss the same 20 rows of "no", and the candidate misses one "yes" as well.
CHURN = {"word": ["yes"] * 54 + ["no"] * 46, "old": ["yes"] * 74 + ["no"] * 26}
CHURN["new"] = ["no", *CHURN["old"][1:]]
SWAPPED = (["yes", "no"], ["no", "yes"])


def test_two_ids_that_have_swapped(gate, trained_on):
    metrics = spec_of(no_worse("Recall"), binarize={"class_ids": {"values": [0, 1]}})
    result = compared(gate, trained_on, metrics, SWAPPED, CHURN)
    assert result.slices("candidate", diff=True)[()] == approx(
        {"recall classId:0": -1 / 54, "recall classId:1": 0}
    )
    assert f"recall of {'yes' if gate.is_given else 'class 0'} changed" in reason(result)


def test_two_ids_of_a_binary_label_that_have_swapped(gate, trained_on):
    label = {"encoding": "identity"}
    result = compared(gate, trained_on, ["Recall"], SWAPPED, CHURN, label=label, as_one_score=True)
    assert both(result, "recall") == approx([26 / 46, 26 / 46])


@pytest.mark.parametrize("vocabularies", [SWAPPED, SWAPPED[::-1]])
@pytest.mark.parametrize("encoding", ["one_hot", "identity"])
def test_a_positive_class_keeps_its_meaning(tmp_path, trained_on, vocabularies, encoding):
    label, metrics = {"positive_class": "yes", "encoding": encoding}, spec_of(metric("Recall"))
    if encoding == "one_hot":
        metrics.metrics_specs.add(metrics=[metric("Recall", class_id=1, name="of_1")])
    gate, form = Gate(tmp_path, is_given=True), {"as_one_score": encoding == "identity"}
    result = compared(gate, trained_on, metrics, vocabularies, CHURN, label=label, **form)
    assert both(result, "recall") == approx([53 / 54, 1])
    if encoding == "one_hot":
        assert Evaluation.load(result.uri).overall()["of_1 of yes"] == approx(53 / 54)


def test_a_positive_class_among_several_and_one_that_is_misspelled(tmp_path):
    def run(name):
        label = LabelTransform("y", class_names=list("abc"), positive_class=name)
        return Gate(tmp_path, True).scores(
            ["Recall"], list("abcc"), confident([0, 1, 2, 0], 3), label=label
        )

    assert run("c")["recall"] == 0.5
    with pytest.raises(BridgeError, match=r"positive_class.*'d'.*'a', 'b', 'c'"):
        run("d")


def test_a_candidate_that_knows_one_word(gate, trained_on):
    gold = WORDS * 5
    columns = {"word": gold, "new": ["?"] * 100, "old": [*gold[:80], *gold[81:], gold[80]]}
    metrics = [no_worse(), "CategoricalCrossentropy", metric("TopKCategoricalAccuracy", k=5)]
    result = compared(gate, trained_on, metrics, (WORDS[:1], WORDS), columns, buckets=1)
    # With no names, nothing shows that its other class is a bucket and not some word.
    lucky = 0 if gate.is_given else 0.05
    assert both(result, "categorical_accuracy") == approx([lucky, 0.8])
    assert both(result, "top_k_categorical_accuracy")[0] == approx(0.05 + lucky)
    assert both(result, "categorical_crossentropy")[0] > (0.95 - lucky) * WORST_LOSS
    assert result.blessed is False


@pytest.mark.parametrize("buckets", [0, 1])
def test_continuous_training_with_a_word_more_and_another_order(gate, trained_on, buckets):
    columns = dict.fromkeys(("word", "new", "old"), WORDS * 5)
    metrics = [no_worse(), no_worse("MacroF1"), no_worse("Perplexity", lower_is_better=True)]
    vocabularies = WORDS, WORDS[-2::-1]
    result = compared(gate, trained_on, metrics, vocabularies, columns, buckets=buckets)
    # With no names, a bucket that holds one word cannot be told from that word.
    assert both(result, "categorical_accuracy") == approx(
        [1, 1 if buckets and not gate.is_given else 0.95]
    )
    assert result.blessed


def test_a_class_that_only_the_candidate_would_skip(tmp_path, trained_on):
    columns = {
        "word": list("abc") * 10,
        "new": list("aba") * 10,
        "old": list("abc") * 9 + list("bbc"),
    }
    for on_unknown in ("skip", "error"):
        label, gate = {"on_unknown": on_unknown}, Gate(tmp_path, is_given=True)
        result = compared(gate, trained_on, [no_worse()], ("ab", "cab"), columns, label=label)
        assert both(result, "categorical_accuracy") == approx([20 / 30, 29 / 30])
        assert "lacks 1 of the classes" in " ".join(result.details["notes"])
    columns["word"][0] = "d"
    with pytest.raises(BridgeError, match="has the value -1"):
        compared(gate, trained_on, [no_worse()], ("ab", "cab"), columns)


def test_a_cut_last_layer_is_matched_by_name_too(tmp_path):
    words = [f"w{index}" for index in range(1001)]
    columns = dict.fromkeys(("word", "new", "old"), words[::10])
    metrics = ["CategoricalAccuracy", "CategoricalCrossentropy", "MeanReciprocalRank"]
    vocabularies = words[:-1], words[::-1]
    gate = Gate(tmp_path, is_given=False)
    result = compared(gate, None, metrics, vocabularies[::-1], columns, wide=True)
    loss = np.log1p(1000 * np.exp(-12))
    assert both(result, "categorical_accuracy") == both(result, "mean_reciprocal_rank")
    assert both(result, "categorical_accuracy") == approx([1, 100 / 101])
    assert both(result, "categorical_crossentropy") == approx(
        [loss, (100 * loss + WORST_LOSS) / 101], abs=1e-4
    )


@pytest.mark.parametrize(("buckets", "others"), [(0, 10), (0, 200)])
def test_a_class_that_has_a_new_name(gate, trained_on, buckets, others):
    columns = {"word": ["Yes"] * 10 + ["no"] * others, "old": ["yes"] * 10 + ["no"] * others}
    columns["new"], vocabularies = ["no"] * (10 + others), (["Yes", "no"], ["yes", "no"])
    with pytest.raises(BridgeError, match="a class seems to have a new name"):
        compared(gate, trained_on, [no_worse()], vocabularies, columns, buckets=buckets)


def test_a_class_that_takes_the_place_of_another(gate, trained_on):
    columns = {"word": list("abce") * 10, "new": list("abce") * 10, "old": list("abcd") * 10}
    result = compared(gate, trained_on, [no_worse()], ("abce", "dcba"), columns)
    assert both(result, "categorical_accuracy") == [1, 0.75]


def test_a_model_with_fewer_columns(gate):
    y = np.arange(40) % 4
    result = gate.scores([no_worse()], y, confident(y % 3, 3), confident(y, 4), label=CLASSES)
    assert both(result, "categorical_accuracy") == [0.75, 1]


def listing(folder, names, feature):
    def serve(examples):
        spec = {feature: tf.io.FixedLenFeature([len(names)], tf.float32)}
        scores = tf.io.parse_example(examples, spec)[feature]
        return {"scores": scores, "classes": tf.tile([names], [tf.shape(scores)[0], 1])}

    return support.save_model(folder, serving_default=serve)


@pytest.mark.parametrize("names", [["cat", "dog", "owl"], ["0", "1", "2"]])
def test_an_output_that_names_its_columns(gate, names):
    y, said = np.arange(30) % 3, np.where(np.arange(30) < 22, np.arange(30), 1 + np.arange(30)) % 3
    is_text = not names[0].isdigit()
    label = LabelTransform("y", class_names=names) if is_text else CLASSES
    scores = {"new": confident(said, 3)[:, [2, 0, 1]], "old": confident(y, 3)[:, ::-1]}
    result = gate.run(
        [no_worse()],
        label,
        examples=gate.examples(y=np.take(names, y) if is_text else y, **scores),
        model=listing(gate.new_folder(), [names[at] for at in (2, 0, 1)], "new"),
        baseline_model=listing(gate.new_folder(), names[::-1], "old"),
    )
    assert both(result, "categorical_accuracy") == approx([22 / 30, 1])


def test_a_baseline_with_no_record_whose_classes_are_backwards(gate):
    random, y = np.random.default_rng(0), np.arange(300) % 3
    new, old = (
        np.where(random.random(300) < p, y, random.integers(3, size=300)) for p in (0.3, 0.85)
    )
    with pytest.raises(BridgeError, match="the rows contradict that: it mostly says"):
        gate.scores([no_worse()], y, confident(new, 3), confident(2 - old, 3), label=CLASSES)
    with pytest.raises(BridgeError, match="higher for the negatives"):
        gate.scores([no_worse("AUC")], y % 2, new % 2, 1 - old % 2)
    # Ids that no vocabulary made mean what they say, and this baseline loses in any order.
    assert gate.scores(
        [no_worse()], y, confident(y, 3), confident(2 - old, 3), label=CLASSES
    ).blessed


def regression(folder, make_label, error):
    def label(examples):
        return make_label(
            tf.io.parse_example(examples, {"price": tf.io.FixedLenFeature([], tf.float32)})["price"]
        )

    return support.save_model(
        folder,
        serving_default=lambda e: {"scores": label(e) + error},
        transformed_labels=lambda e: {"y": label(e)},
    )


def test_a_target_that_each_model_scales_in_its_own_way(tmp_path):
    def run(old):
        return gate.run(
            [no_worse("MeanAbsoluteError", lower_is_better=True)],
            BINARY,
            examples=gate.examples(price=np.arange(1.0, 21)),
            model=regression(gate.new_folder(), lambda price: price / 100, 0.02),
            baseline_model=regression(gate.new_folder(), old, 1.0),
        )

    gate = Gate(tmp_path, is_given=False)
    assert both(run(lambda price: price - 5), "mean_absolute_error") == approx([0.02, 0.01], 1e-4)
    with pytest.raises(BridgeError, match="mean different things by label 'y'"):
        run(tf.math.log)


@pytest.mark.parametrize("prediction", ["scores", "ids"])
def test_the_loss_on_words_that_only_the_candidate_knows_is_excused(
    tmp_path, trained_on, prediction
):
    label = LabelTransform("y", vocabulary="classes", num_oov_buckets=1, prediction=prediction)
    inputs = {
        "examples": support.write_examples(
            tmp_path / "rows", rows_of(word=list("aaabc"), x=[0.0] * 5)
        )
    }
    for role, words in {"model": ("a", "b", "c"), "baseline_model": ("a", "b")}.items():

        def says_a(examples, words=words):
            depth = len(words) + 1
            ids = tf.zeros(tf.shape(examples), tf.int64)
            return {
                "y": ids if prediction == "ids" else tf.one_hot(ids, depth, 0.7, 0.3 / (depth - 1))
            }

        inputs[role] = support.save_model(tmp_path / role, serving_default=says_a)
        with_record(inputs[role], trained_on(words, 1), label)
    result = support.evaluate(tmp_path, support.config("CategoricalAccuracy"), label, **inputs)
    excused = {(e["model"], e["measure"]): e["excused"] for e in result.details["losses"]}
    assert excused["candidate", "mistakes"] == 0
    assert excused["baseline", "mistakes"] == approx(1 / 5)
    assert prediction == "ids" or excused["baseline", "cross-entropy"] == approx(WORST_LOSS / 5)
