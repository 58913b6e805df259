"""`tfx_bridge.evaluate` on tables that hold their predictions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import special
from sklearn import metrics

import tfx_bridge
from tests.evaluation.tables.churn import assert_binary, customers, numbers_of
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.table_rows import TableRows

pytestmark = pytest.mark.portable
ROWS = customers()
NO_WORSE = """metrics_specs { thresholds { key: "auc" value {
  change_threshold { direction: HIGHER_IS_BETTER absolute { value: -0.01 } } } } }"""


@pytest.fixture
def evaluate(tmp_path):
    return lambda *args, **kwargs: tfx_bridge.evaluate(*args, output=tmp_path / "out", **kwargs)


def as_records(frame, path):
    import tensorflow as tf

    rows = TableRows(pa.Table.from_pandas(frame), np.arange(len(frame)))
    with tf.io.TFRecordWriter(str(path), "ZLIB") as writer:
        for record in rows.records():
            writer.write(record)


@pytest.mark.parametrize("form", ["frame", "arrow", "csv", "semicolons", "parquet", "records"])
def test_every_form_of_a_table_gives_the_same_numbers(tmp_path, evaluate, form):
    data = tmp_path / ("rows.csv" if form == "semicolons" else "rows")
    if form in ("frame", "arrow"):
        data = ROWS.set_index(ROWS.index[::-1]) if form == "frame" else pa.Table.from_pandas(ROWS)
    elif form == "csv":
        ROWS.to_csv(data, index=False)
    elif form == "semicolons":
        ROWS.to_csv(data, index=False, sep=";", decimal=",", encoding="utf-16")
    else:
        (ROWS.to_parquet if form == "parquet" else lambda path: as_records(ROWS, path))(data)
    found = evaluate(data, "churned", prediction="score", slices=["plan", ("plan", "calls")])
    assert (found.blessed, found.overall()["example_count"]) == (None, len(ROWS))
    assert_binary(found.overall(), ROWS.churned, ROWS.score)
    own = ROWS[ROWS.plan == "Łódź"]
    assert_binary(numbers_of(found, "plan=Łódź"), own.churned, own.score)
    assert "Łódź" in found._repr_html_()


def test_it_writes_to_a_temporary_folder_by_default(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    found = tfx_bridge.evaluate(ROWS, "churned", prediction="score")
    assert (next(tmp_path.iterdir()) / "report.html").exists()
    assert found.uri.startswith(str(tmp_path))


@pytest.mark.parametrize(("new", "old"), [("score", "old"), ("old", "score")])
def test_a_stored_baseline_is_gated(evaluate, new, old):
    found = evaluate(ROWS, "churned", prediction=new, baseline_prediction=old, eval_config=NO_WORSE)
    assert found.blessed is (new == "score")
    assert_binary(numbers_of(found, model="baseline"), ROWS.churned, ROWS[old])


def test_weights_and_intervals(evaluate):
    rows = ROWS.assign(w=ROWS.age / 40)
    found = evaluate(rows, "churned", prediction="score", weight="w", interval_key="age")
    frame = found.frame().set_index("metric")
    assert_binary(frame["value"], rows.churned, rows.score, rows.w)
    assert frame.at["auc", "lower"] < frame.at["auc", "value"] < frame.at["auc", "upper"]


def test_intervals_do_not_depend_on_the_order_or_the_files(tmp_path, evaluate):
    def bounds(data, **more):
        found = evaluate(data, "churned", prediction="score", thresholds_on="interval", **more)
        return found.frame(per_class=False).set_index("metric")[["lower", "upper"]].dropna()

    shuffled = ROWS.sample(frac=1, random_state=0)
    shuffled[:100].to_parquet(tmp_path / "a.parquet", row_group_size=7)
    shuffled[100:].astype({"churned": "int8"}).to_parquet(tmp_path / "b.parquet")
    expected = bounds(ROWS)
    assert len(expected) > 5
    pd.testing.assert_frame_equal(bounds(tmp_path / "*.parquet", worst_examples=3), expected)


def test_doubles_stay_doubles(tmp_path, evaluate):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"y": 1.7e9 + random.normal(size=200), "id": 2.0**24 + np.arange(200) % 2})
    rows.assign(p=rows.y + 0.25).to_parquet(tmp_path / "rows")
    found = evaluate(tmp_path / "rows", "y", prediction="p", slices="id")
    assert found.overall()["mean_absolute_error"] == pytest.approx(0.25)
    assert numbers_of(found, "id=16777217")["example_count"] == 100
    close = ROWS.assign(score=1 - 1e-12 * (1 - ROWS.score))
    assert evaluate(close, "churned", prediction="score").overall()["auc"] == pytest.approx(
        metrics.roc_auc_score(close.churned, close.score)
    )


@pytest.mark.parametrize(
    ("values", "label"),
    [
        ([False, True], "y"),
        ([0.0, 1.0], "y"),
        ([-1, 1], "y"),
        ([0, 1], LabelTransform("y", encoding="identity")),
        (["no", "yes"], LabelTransform("y", positive_class="yes")),
        (["stay", "leave"], LabelTransform("y", positive_class="leave")),
        ([2, 1], LabelTransform("y", positive_class=1)),
    ],
    ids=str,
)
def test_a_binary_label_in_any_coding(evaluate, values, label):
    # Sorted, so that the first rows show one class only.
    rows = customers(3000).sort_values("churned")
    rows = rows.assign(y=np.array(values)[rows.churned])
    assert_binary(evaluate(rows, label, prediction="score").overall(), rows.churned, rows.score)


@pytest.mark.parametrize("baseline", [None, "old"])
def test_the_class_0_may_be_the_positive_one(evaluate, baseline):
    label = LabelTransform("churned", encoding="identity", positive_class=0)
    found = evaluate(ROWS, label, prediction="score", baseline_prediction=baseline)
    assert_binary(found.overall(), 1 - ROWS.churned, 1 - ROWS.score)


def test_scores_of_any_scale_are_only_ranked_unless_they_are_logits(evaluate):
    rows = ROWS.assign(margin=special.logit(ROWS.score))
    found = evaluate(rows, "churned", prediction="margin")
    assert "binary_crossentropy" not in found.overall()
    assert found.overall()["auc"] == pytest.approx(metrics.roc_auc_score(rows.churned, rows.score))
    assert "only their order" in found.content["notes"][0]
    found = evaluate(rows, LabelTransform("churned", from_logits=True), prediction="margin")
    assert_binary(found.overall(), rows.churned, rows.score)


def test_several_classes(evaluate):
    random, names = np.random.default_rng(0), np.array(["dog", "cat", "eel"])
    scores = random.dirichlet([1, 1, 1], 300)
    ids = (np.log(scores) + random.gumbel(size=scores.shape)).argmax(axis=1)
    rows = pd.DataFrame(scores, columns=names).assign(
        id=ids, name=names[ids], scores=list(scores), best=scores.argmax(axis=1)
    )
    rows = rows.assign(said=names[rows.best], logits=list(np.log(scores) + 1))
    expected = {
        "categorical_accuracy": metrics.accuracy_score(ids, rows.best),
        "macro_f1": metrics.f1_score(ids, rows.best, average="macro"),
        "categorical_crossentropy": metrics.log_loss(ids, scores),
    }
    for label, prediction, count in [
        ("id", "scores", 3),
        ("id", "logits", 3),
        ("id", list(names), 3),
        ("name", list(names[::-1]), 3),
        (LabelTransform("name", class_names=list(names)), "scores", 3),
        (LabelTransform("name", class_names=sorted(names)), list(names), 3),
        ("name", "said", 2),
        ("id", "best", 2),
    ]:
        found = evaluate(rows, label, prediction=prediction).overall()
        common = found.keys() & expected.keys()
        assert len(common) == count
        assert {n: found[n] for n in common} == pytest.approx({n: expected[n] for n in common})


def test_a_regression_on_counts_that_start_as_0_and_1(evaluate):
    rows = customers(4000).sort_values("calls")
    rows = rows.assign(p=rows.calls * 0.9 + 0.05)
    assert evaluate(rows, "calls", prediction="p").overall()["mean_squared_error"] == pytest.approx(
        metrics.mean_squared_error(rows.calls, rows.p)
    )


def test_slices_on_times_and_ranges_beside_columns_that_are_no_features(evaluate):
    rows = ROWS.assign(
        day=pd.Timestamp("2026-01-31") + pd.to_timedelta(ROWS.calls % 2 * 90, "min"),
        band=pd.cut(ROWS.age, [0, 40, 90]),
        hashed=np.uint64(2**63 + 5),
        gaps=[[1, None]] * len(ROWS),
    )
    found = evaluate(rows, "churned", prediction="score", slices=["day", "band"], worst_examples=1)
    assert numbers_of(found, "day=2026-01-31")["example_count"] == (ROWS.calls % 2 == 0).sum()
    names = set(found.frame()["features"])
    assert {(("day", "2026-01-31 01:30:00"),), (("band", "(40, 90]"),)} < names
    assert found.worst_examples()["features"][0]["hashed"] == str(2**63 + 5)
    with pytest.raises(BridgeError, match=r"'gaps' cannot be a feature: a list holds a null"):
        evaluate(rows, "churned", prediction="score", slices=["gaps"])


def test_two_columns_need_their_classes_named(evaluate):
    rows = ROWS.assign(y=np.where(ROWS.churned, "left", "stayed"), p=1 - ROWS.score)
    with pytest.raises(BridgeError, match="which score is for which class"):
        evaluate(rows, LabelTransform("y", positive_class="left"), prediction=["score", "p"])
    label = LabelTransform("y", class_names=["left", "stayed"], positive_class="left")
    found = evaluate(rows, label, prediction=["score", "p"], baseline_prediction="p")
    for model in ("candidate", "baseline"):
        assert_binary(numbers_of(found, model=model), ROWS.churned, ROWS.score)
    found = evaluate(
        rows.assign(left=rows.score, stayed=rows.p), "y", prediction=["stayed", "left"]
    )
    assert_binary(found.overall(), 1 - ROWS.churned, rows.p)
    assert "'stayed' was taken as the positive one" in found.content["notes"][0]


def test_rows_with_no_label_or_no_slice_are_counted(evaluate):
    rows = ROWS.assign(
        churned=ROWS.churned.mask(ROWS.index < 50), plan=ROWS.plan.mask(ROWS.age < 30)
    )
    found = evaluate(rows, "churned", prediction="score", slices=["plan"])
    assert_binary(found.overall(), ROWS.churned[50:], ROWS.score[50:])
    assert numbers_of(found, "plan=<missing>")["example_count"] == (ROWS.age < 30).sum()
    assert "50 of 600 rows have no label" in found.content["notes"][0]


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"churned": ROWS.plan == "plus"}, {"prediction": None}, "either model="),
        ({"churned": ROWS.churned.map({0: "no", 1: "yes"})}, {}, "unclear.*positive_class"),
        ({"churned": ROWS.churned + 1}, {}, "unclear.*positive_class"),
        ({"churned": ROWS.calls}, {}, 'unclear.*encoding="identity"'),
        ({"churned": ROWS.age, "score": ROWS.age + 1}, {}, 'unclear.*prediction="ids"'),
        ({"churned": ROWS.plan}, {"prediction": ["score", "old"]}, "unclear"),
        ({"score": ROWS.score.mask(ROWS.index == 400)}, {}, "no prediction 'score'"),
        ({"score": ROWS.score.mask(ROWS.index == 0)}, {}, "no prediction 'score'"),
        ({"churned": np.nan}, {}, "No row has"),
        ({}, {"prediction": "scor"}, "'scor', which is not among.*'score'"),
        ({}, {"prediction": ["score", "olf"]}, "'olf', which is not among"),
        ({}, {"prediction": "churned"}, "as the label and as its prediction"),
        ({}, {"prediction": ROWS.score}, "must be a column's name"),
        ({}, {"slices": ["plans"]}, "'plans', which is not among.*'plan'"),
        ({}, {"worst": 3}, "'worst', which is not among the options"),
        ({}, {"eval_config": "metrics {"}, "is not an EvalConfig"),
        ({}, {"eval_config": 'model_specs {label_key: "age"}'}, "label_key 'age'"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(tmp_path, evaluate, changes, arguments, message):
    with pytest.raises(BridgeError, match=message):
        evaluate(ROWS.assign(**changes), "churned", **{"prediction": "score", **arguments})
    assert not (tmp_path / "out/results.json").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ROWS[:0], "no examples"),
        (ROWS.to_numpy(), "not this ndarray"),
        (ROWS.rename(columns={"old": "score"}), "2 columns are named 'score'"),
        (ROWS.rename(columns={"churned": "Churn"}), "The label is 'churned'.*'Churn'"),
    ],
    ids=["empty", "array", "twice", "label"],
)
def test_what_is_no_table_of_examples_is_refused(evaluate, data, message):
    with pytest.raises(BridgeError, match=message):
        evaluate(data, "churned", prediction="score")
