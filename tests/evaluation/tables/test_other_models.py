"""Functions, scikit-learn, XGBoost and ONNX, by themselves and in a pipeline."""

import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import xgboost
from skl2onnx import to_onnx
from sklearn import compose, linear_model, metrics, pipeline, preprocessing, svm

import tfx_bridge
from tests.evaluation.tables.churn import NUMBERS, assert_binary, customers, numbers_of
from tests.evaluation.tables.test_stored_predictions import NO_WORSE, as_records
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

pytestmark = pytest.mark.portable
TRAIN, ROWS = customers(seed=1), customers()
PLAIN = ROWS[[*NUMBERS, "churned"]]


@pytest.fixture
def evaluate(tmp_path):
    return lambda *args, **kwargs: tfx_bridge.evaluate(*args, output=tmp_path / "out", **kwargs)


def logistic(label=TRAIN.churned, features=TRAIN[NUMBERS]):
    return linear_model.LogisticRegression(max_iter=500).fit(features, label)


def with_categories():
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["plan"]), (preprocessing.StandardScaler(), NUMBERS)
    )
    steps = pipeline.make_pipeline(columns, linear_model.LogisticRegression())
    return steps.fit(TRAIN[["plan", *NUMBERS]], TRAIN.churned)


def tiers(rows, names):
    return np.array(names)[np.digitize(rows.spend + 9 * rows.calls, [55, 80])]


def test_a_function_sees_the_frame_itself_without_any_answer(evaluate):
    rows = ROWS.assign(
        plan=ROWS.plan.astype("category"),
        day=pd.Timestamp("2026-01-01", tz="UTC"),
        note=[1, "a", np.nan] * 200,
    )
    before, seen = rows.copy(), []

    def model(frame):
        seen.append(frame.dtypes)
        frame["score"] *= 1.0
        return frame.sort_values("age").score

    found = evaluate(rows, "churned", model=model, baseline_prediction="old", eval_config=NO_WORSE)
    assert found.blessed
    assert_binary(found.overall(), rows.churned, rows.score)
    assert all(each.equals(rows.dtypes.drop(["churned", "old"])) for each in seen)
    pd.testing.assert_frame_equal(rows, before)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "records"])
def test_an_estimator_takes_its_own_columns(tmp_path, evaluate, form):
    model, data = with_categories(), tmp_path / f"rows.{form}"
    if form == "records":
        as_records(ROWS, data)
    elif form != "frame":
        getattr(ROWS, f"to_{form}")(data, index=False)
    found = evaluate(ROWS if form == "frame" else data, "churned", model=model, slices=["plan"])
    assert_binary(found.overall(), ROWS.churned, model.predict_proba(ROWS)[:, 1], rel=1e-5)


@pytest.mark.parametrize("names", [["stay", "leave"], [-1, 1], [2, 1], [False, True]], ids=str)
def test_a_binary_estimator_names_its_classes(evaluate, names):
    model, rows = (
        logistic(np.array(names)[TRAIN.churned]),
        ROWS.assign(y=np.array(names)[ROWS.churned]),
    )
    scores = model.predict_proba(rows[NUMBERS])
    assert_binary(
        evaluate(rows, "y", model=model).overall(), rows.y == model.classes_[1], scores[:, 1]
    )
    label = LabelTransform("y", positive_class=str(model.classes_[0] * 1))
    found = evaluate(rows, label, model=model).overall()
    assert_binary(found, rows.y == model.classes_[0], scores[:, 0])


@pytest.mark.parametrize("names", [["low", "mid", "high"], [1, 2, 3], [0, 1, 2]], ids=str)
@pytest.mark.parametrize("form", ["estimator", "frame", "zipmap", "tensor", "decisions"])
def test_several_classes_go_by_name(tmp_path, evaluate, names, form):
    rows, own = PLAIN[NUMBERS].assign(y=tiers(ROWS, names)), TRAIN[NUMBERS].to_numpy(np.float32)
    kind = (
        svm.LinearSVC(dual=False)
        if form == "decisions"
        else linear_model.LogisticRegression(C=0.001)
    )
    fitted = kind.fit(own, tiers(TRAIN, names))
    model, matrix = fitted, rows[NUMBERS].to_numpy()
    if form == "frame":

        def model(frame):
            scores = fitted.predict_proba(frame.to_numpy())
            return pd.DataFrame(scores, columns=fitted.classes_).iloc[:, ::-1]

    elif form in ("zipmap", "tensor"):
        exported = to_onnx(fitted, own[:1], options={"zipmap": form == "zipmap"})
        (model := tmp_path / "m.onnx").write_bytes(exported.SerializeToString())
    found = evaluate(rows, "y", model=model).overall()
    said = fitted.predict(matrix)
    assert found["categorical_accuracy"] == pytest.approx(metrics.accuracy_score(rows.y, said))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(rows.y, said, average="macro"))
    if form != "decisions":
        loss = metrics.log_loss(rows.y, fitted.predict_proba(matrix))
        assert found["categorical_crossentropy"] == pytest.approx(loss, rel=1e-4)


def test_ids_are_not_matched_to_a_model_s_named_classes_by_guessing(evaluate):
    model = logistic(np.where(TRAIN.churned, "left", "stayed"))
    with pytest.raises(BridgeError, match="are for the classes 'left', 'stayed'"):
        evaluate(ROWS, "churned", model=model)
    found = evaluate(ROWS, LabelTransform("churned", class_names=["stayed", "left"]), model=model)
    expected = metrics.roc_auc_score(ROWS.churned, model.predict_proba(ROWS[NUMBERS])[:, 0])
    assert found.overall()["auc"] == pytest.approx(expected)


def test_a_baseline_may_lack_a_class(evaluate):
    names = ["low", "mid", "high", "top"]
    label, rows = np.where(TRAIN.age > 70, "top", tiers(TRAIN, names)), ROWS.copy()
    rows["y"] = np.where(ROWS.age > 70, "top", tiers(ROWS, names))
    new, old = logistic(label), logistic(tiers(TRAIN, names))
    for model, baseline in ((new, old), (old, new)):
        found = evaluate(rows, "y", model=model, baseline_model=baseline)
        for name, each in (("candidate", model), ("baseline", baseline)):
            accuracy = each.score(rows[NUMBERS], rows.y)
            assert numbers_of(found, model=name)["categorical_accuracy"] == pytest.approx(accuracy)


def test_xgboost_with_missing_values_and_its_booster(evaluate):
    rows = ROWS.assign(spend=ROWS.spend.mask(ROWS.calls == 0))
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(TRAIN[NUMBERS], TRAIN.churned)
    found = evaluate(rows, "churned", model=model, baseline_model=model.get_booster())
    for name in ("candidate", "baseline"):
        scores = model.predict_proba(rows[NUMBERS])[:, 1]
        assert_binary(numbers_of(found, model=name), rows.churned, scores, rel=1e-5)


def test_a_regressor(evaluate):
    model = linear_model.Ridge().fit(TRAIN[["age", "spend"]], TRAIN.calls)
    error = metrics.mean_absolute_error(ROWS.calls, model.predict(ROWS[["age", "spend"]]))
    assert evaluate(ROWS, "calls", model=model).overall()["mean_absolute_error"] == pytest.approx(
        error
    )


def test_columns_that_a_model_does_not_name(tmp_path, evaluate):
    model = logistic(features=TRAIN[NUMBERS].to_numpy())
    scores = model.predict_proba(ROWS[NUMBERS].to_numpy())[:, 1]
    found = evaluate(PLAIN, "churned", model=model)
    assert_binary(found.overall(), ROWS.churned, scores)
    assert "in the table's order: 'age', 'spend', 'calls'" in found.content["notes"][0]
    with pytest.raises(BridgeError, match=r"takes 3 columns that it does not name.*input_features"):
        evaluate(ROWS, "churned", model=model)

    module = tf.Module()
    weights, bias = model.coef_.T.astype(np.float32), model.intercept_.astype(np.float32)
    serve = tf.function(lambda X: {"p": tf.sigmoid(X @ weights + bias)})
    signature = serve.get_concrete_function(tf.TensorSpec([None, 3]))
    tf.saved_model.save(module, str(tmp_path / "saved"), signature)
    found = evaluate(
        ROWS,
        "churned",
        model=model,
        baseline_model=tmp_path / "saved",
        input_features={"X": NUMBERS},
    )
    for name in ("candidate", "baseline"):
        assert_binary(numbers_of(found, model=name), ROWS.churned, scores, rel=1e-5)


def test_onnx_with_named_inputs_beside_a_stored_baseline(tmp_path, evaluate):
    model = with_categories()
    example = TRAIN[["plan", *NUMBERS]][:1].astype(dict.fromkeys(NUMBERS, np.float32))
    (path := tmp_path / "m.onnx").write_bytes(to_onnx(model, example).SerializeToString())
    found = evaluate(ROWS, "churned", model=path, baseline_prediction="old", eval_config=NO_WORSE)
    assert found.blessed
    assert_binary(found.overall(), ROWS.churned, model.predict_proba(ROWS)[:, 1], rel=1e-5)
    with pytest.raises(BridgeError, match="would change the feature's value 16777217"):
        evaluate(ROWS.assign(age=2**24 + 1), "churned", model=path)
    path.write_bytes(b"not a model")
    with pytest.raises(BridgeError, match="onnxruntime cannot load"):
        evaluate(ROWS, "churned", model=path)


def test_a_signature_that_parses_examples_gets_its_own_types(tmp_path, evaluate):
    specs = {
        "age": tf.io.FixedLenFeature([], tf.float32),
        "calls": tf.io.FixedLenFeature([], tf.int64, default_value=7),
        "spend": tf.io.FixedLenFeature([], tf.float32),
        "zip": tf.io.FixedLenFeature([], tf.string),
    }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(examples):
        row = tf.io.parse_example(examples, specs)
        total = row["age"] + tf.cast(row["calls"], tf.float32) + tf.strings.to_number(row["zip"])
        return {"p": total}

    tf.saved_model.save(tf.Module(), str(tmp_path / "m"), serve)
    rows = ROWS.assign(calls=ROWS.calls.mask(ROWS.age < 30), zip=10001)
    rows = rows.assign(y=rows.age + rows.calls.fillna(7) + 10001.5)
    assert evaluate(rows, "y", model=tmp_path / "m").overall()["mean_squared_error"] == 0.25
    with pytest.raises(BridgeError, match=r"'calls'.*would change its value 0.5"):
        evaluate(rows.assign(calls=0.5), "y", model=tmp_path / "m")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: rows.churned, "failed on these rows.*never the label"),
        (lambda rows: rows.score[:1], r"gave the shape \(1,\) for 2 rows"),
        (lambda rows: 0.5, r"gave the shape \(\)"),
        (lambda rows: rows.score / rows.score.max(), "depends on the other rows"),
        (lambda rows: rows.score.mask(rows.age == 30), "NaN"),
        (logistic(features=TRAIN[["age", "churned"]]), "reads the column 'churned'"),
        (logistic(features=TRAIN[["age"]].add_suffix("s")), "'ages', which is not among"),
        (3, "A int is no model"),
    ],
    ids=range(8),
)
def test_a_model_that_cannot_be_trusted_is_refused(evaluate, model, message):
    with pytest.raises(BridgeError, match=message):
        evaluate(ROWS, "churned", model=model)


def test_custom_ops_are_imported_and_a_missing_one_is_explained(tmp_path, evaluate, monkeypatch):
    serve = tf.function(lambda score: {"p": tf.nn.softsign(score)})
    signature = serve.get_concrete_function(tf.TensorSpec([None]))
    tf.saved_model.save(tf.Module(), str(tmp_path / "m"), signature)
    graph = tmp_path / "m/saved_model.pb"
    whole = graph.read_bytes()
    graph.write_bytes(whole.replace(b"Softsign", b"Forestop"))
    with pytest.raises(BridgeError, match=r"uses the op 'Forestop'.*custom_ops="):
        evaluate(ROWS, "churned", model=tmp_path / "m")
    with pytest.raises(BridgeError, match="'forest_ops', which cannot be imported"):
        evaluate(ROWS, "churned", model=tmp_path / "m", custom_ops="forest_ops")

    # The model can be loaded only after this module has run, as with a library of ops.
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops/forest_ops.py").write_text(f"open({str(graph)!r}, 'wb').write({whole!r})")
    monkeypatch.syspath_prepend(tmp_path / "ops")
    found = evaluate(ROWS, "churned", model=tmp_path / "m", custom_ops=["forest_ops"])
    del sys.modules["forest_ops"]
    assert_binary(found.overall(), ROWS.churned, ROWS.score / (1 + ROWS.score), rel=1e-5)
