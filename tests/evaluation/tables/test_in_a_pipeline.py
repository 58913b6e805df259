"""Models that are not TensorFlow, through the Evaluator's executor and in a whole pipeline."""

import joblib
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from skl2onnx import to_onnx
from sklearn import metrics
from tfx import v1 as tfx

from tests.evaluation import support
from tests.evaluation.support import TYPES, artifact, config, metric
from tests.evaluation.tables.churn import NUMBERS, assert_binary
from tests.evaluation.tables.test_other_models import ROWS, TRAIN, logistic
from tfx_bridge import LabelTransform, components, evaluate
from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import Evaluation

NAMED = ROWS.assign(churned=ROWS.churned.map({0: "no", 1: "yes"}))
MODULE = """
import pathlib, joblib

def load_model(path):
    with open(pathlib.Path({log!r}), "a") as log:
        log.write("loaded ")
    return joblib.load(f"{{path}}/model.joblib")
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


def test_load_model_gates_an_estimator_against_the_one_that_was_pushed(tmp_path):
    (module := tmp_path / "code/loader.py").parent.mkdir()
    module.write_text(MODULE.format(log=str(tmp_path / "loads")))
    (tmp_path / "rows/Split-eval").mkdir(parents=True)
    ROWS.to_parquet(tmp_path / "rows/Split-eval", partition_cols=["plan"])
    gate = config("AUC", label_key="churned", slices=[["plan"]])
    threshold = gate.metrics_specs[0].metrics[0].threshold
    threshold.value_threshold.lower_bound.value = 0.5
    threshold.change_threshold.direction = 2
    destination = tfx.proto.PushDestination(filesystem={"base_directory": str(tmp_path / "out")})

    def run(name, model):
        (folder := tmp_path / name / "Format-Serving").mkdir(parents=True)
        joblib.dump(model, folder / "model.joblib")
        examples = tfx.dsl.Importer(str(tmp_path / "rows"), TYPES.Examples).with_id("Rows")
        trained = tfx.dsl.Importer(str(folder.parent), TYPES.Model).with_id("Model")
        pushed = components.LatestPushedModel(push_destination=destination)
        evaluator = components.Evaluator(
            examples=examples.outputs["result"],
            model=trained.outputs["result"],
            baseline_model=pushed.outputs["model"],
            eval_config=gate,
            module_file=str(module),
        )
        pusher = components.Pusher(
            model=trained.outputs["result"],
            model_blessing=evaluator.outputs["blessing"],
            push_destination=destination,
        )
        root = tmp_path / f"root-{name}"
        store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{root}/metadata.db")
        nodes = [examples, trained, pushed, evaluator, pusher]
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
