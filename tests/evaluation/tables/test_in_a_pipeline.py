"""Models that are not TensorFlow, through the Evaluator's executor and in a whole pipeline."""

from pathlib import Path

import joblib
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from skl2onnx import to_onnx
from sklearn import metrics
from tfx import v1 as tfx

import tfx_bridge
from tests.docs_code import python_blocks
from tests.evaluation import support
from tests.evaluation.gate.cases import with_record
from tests.evaluation.support import TYPES, artifact, config, metric
from tests.evaluation.tables.churn import NUMBERS, assert_binary
from tests.evaluation.tables.test_other_models import ROWS, TRAIN, logistic
from tfx_bridge import LabelTransform, evaluate
from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import Evaluation

NAMED = ROWS.assign(churned=ROWS.churned.map({0: "no", 1: "yes"}))
RECIPE = "docs/recipes/models-that-are-not-tensorflow.md"
COUNTING = """
_load = load_model

def load_model(path):
    with open({log!r}, "a") as log:
        log.write("loaded ")
    return _load(path)
"""


def test_an_artifact_may_hold_an_onnx_file(tmp_path):
    matrix = TRAIN[NUMBERS].to_numpy("float32")
    model = logistic(TRAIN.churned.map({0: "no", 1: "yes"}), matrix)
    (folder := tmp_path / "m/Format-Serving").mkdir(parents=True)
    (folder / "m.onnx").write_bytes(to_onnx(model, matrix[:1]).SerializeToString())
    names = ("BinaryCrossentropy", "BinaryAccuracy", "MeanPrediction")
    arguments = {
        "eval_config": config(metric("AUC", at_least=0.7), *names, label_key="churned"),
        "examples": support.write_examples(tmp_path / "rows", NAMED.to_dict("records")),
        "model": artifact(TYPES.Model, tmp_path / "m"),
    }
    with pytest.raises(BridgeError, match="takes 3 columns that it does not name"):
        support.evaluate(tmp_path, **arguments)
    given = {"input_features": '{"X": "age,spend,calls"}'}
    result = support.evaluate(tmp_path, properties=given, **arguments)
    scores = model.predict_proba(ROWS[NUMBERS].to_numpy())[:, 1]
    assert_binary(result.slices()[()], ROWS.churned, scores, rel=1e-5)
    assert result.blessed


def test_a_function_gets_transformed_features_and_nothing_made_of_the_label(tmp_path):
    def preprocess(raw):
        label = tft.compute_and_apply_vocabulary(raw["churned"], vocab_filename="classes")
        return {"y": label, "twin": raw["churned"] == "yes", "half": raw["score"] / 2}

    def as_features(raw):
        made = preprocess(raw)
        return made | {"twin": tf.cast(made["twin"], tf.int64)}

    specs = {"churned": tf.io.FixedLenFeature([], tf.string)}
    specs["score"] = tf.io.FixedLenFeature([], tf.float32)
    made = support.transform(tmp_path, as_features, specs, NAMED[[*specs]].to_dict("records"))
    assert made.output.vocabulary_by_name("classes") == [b"yes", b"no"]
    seen = set()

    def model(rows):
        seen.update(rows.columns)
        return 1 - 2 * rows.half

    label = LabelTransform("y", encoding="identity", vocabulary="classes", positive_class="yes")
    found = evaluate(
        NAMED[[*specs]], label, model=model, transform_graph=made.graph.uri, output=tmp_path / "e"
    )
    assert seen == {"score", "half"}
    assert_binary(found.overall(), ROWS.churned, ROWS.score, rel=1e-5)


@pytest.mark.parametrize("label", ["churned", "y", None])
def test_a_model_knows_the_label_that_transform_made_of_a_column(tmp_path, label):
    def preprocess(raw):
        ids = tft.compute_and_apply_vocabulary(raw["churned"], vocab_filename="classes")
        return {"y": ids, "score": raw["score"], "calls": raw["calls"]}

    def serve(examples):
        score = tf.io.parse_example(examples, {"score": specs["score"]})["score"]
        return {"p": tf.stack([score, 1 - score], axis=1)}

    specs = dict.fromkeys(["score", "calls"], tf.io.FixedLenFeature([], tf.float32))
    specs["churned"] = tf.io.FixedLenFeature([], tf.string)
    rows = NAMED[[*specs]].astype({"calls": float}).to_dict("records")
    made = support.transform(tmp_path, preprocess, specs, rows)
    model = support.save_model(tmp_path / "m", serving_default=serve)
    with_record(model, made, LabelTransform("y", vocabulary="classes", positive_class="yes"))
    NAMED.to_csv(tmp_path / "next.csv", index=False)
    found = evaluate(tmp_path / "next.csv", label, model=model, output=tmp_path / "e").overall()
    assert found["recall"] == pytest.approx(metrics.recall_score(ROWS.churned, ROWS.score > 0.5))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(ROWS.churned, ROWS.score))


def test_the_one_line_of_the_readme_the_reference_and_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    ROWS.to_csv("scored.csv", index=False)
    model = logistic()
    page = {"tfx_bridge": tfx_bridge, "frame": ROWS, "held_out": ROWS}
    page |= {"classifier": model, "candidate": model}
    found = eval(python_blocks("README.md")[0], page)
    assert_binary(found.overall(), ROWS.churned, model.predict_proba(ROWS[NUMBERS])[:, 1])
    exec(python_blocks("docs/reference/evaluate.md")[0], page)
    assert_binary(page["evaluation"].overall(), ROWS.churned, ROWS.score)
    exec(python_blocks(RECIPE)[0], page)
    assert page["evaluation"].blessed


def test_the_recipe_gates_an_estimator_against_the_one_that_was_pushed(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    monkeypatch.chdir(tmp_path / "code")
    _, loader, wiring = python_blocks(RECIPE)
    Path("loader.py").write_text(loader + COUNTING.format(log=str(tmp_path / "loads")))
    ROWS.to_parquet(tmp_path / "rows/Split-eval", partition_cols=["plan"])
    destination = tfx.proto.PushDestination(filesystem={"base_directory": str(tmp_path / "out")})

    def run(name, model):
        (folder := tmp_path / name / "Format-Serving").mkdir(parents=True)
        joblib.dump(model, folder / "model.joblib")
        inputs = {
            "examples": tfx.dsl.Importer(str(tmp_path / "rows"), TYPES.Examples),
            "model": tfx.dsl.Importer(str(folder.parent), TYPES.Model),
        }
        page = {key: node.with_id(key).outputs["result"] for key, node in inputs.items()}
        page["destination"] = destination
        exec(wiring, page)
        root = tmp_path / f"root-{name}"
        store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{root}/metadata.db")
        nodes = [*inputs.values(), page["pushed"], page["evaluator"], page["pusher"]]
        tfx.orchestration.LocalDagRunner().run(
            tfx.dsl.Pipeline(name, str(root), store, nodes, beam_pipeline_args=local_beam_args())
        )
        return Evaluation.load(next((root / "Evaluator/evaluation").iterdir()))

    first = run("good", good := logistic())
    scores = good.predict_proba(ROWS[NUMBERS])[:, 1]
    assert first.overall()["auc"] == pytest.approx(metrics.roc_auc_score(ROWS.churned, scores))
    assert (first.blessed, (tmp_path / "loads").read_text()) == (True, "loaded ")
    second = run("worse", logistic(features=TRAIN[["age"]]))
    assert (second.blessed, len(list((tmp_path / "out").iterdir()))) == (False, 1)
    assert "plan=Łódź" in set(second.frame()["slice"])
