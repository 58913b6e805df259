"""What would give a wrong number gives one clear error."""

import numpy as np
import pytest
import tensorflow as tf
from tfx import v1 as tfx

from tests.evaluation.support import TYPES, config, metric, rows_of, save_model, write_examples
from tests.evaluation.without_beam import evaluate, evaluate_scores
from tfx_bridge import LabelTransform
from tfx_bridge.components import Evaluator
from tfx_bridge.errors import BridgeError

Y = LabelTransform("y", ignore_id=0)
ACCURACY = metric("CategoricalAccuracy", at_least=0)
ROWS = rows_of(y=[[1, 2, 0, 0], [3, 0, 0, 0]], region=["N", "S"], weight=[1.0, -1.0])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A model that fails if it is ever run, so each error below comes before any inference."""

    def explode(examples):
        with tf.control_dependencies([tf.Assert(tf.size(examples) < 0, ["the model ran"])]):
            return {"scores": tf.zeros([tf.shape(examples)[0], 4, 4])}

    folder = tmp_path_factory.mktemp("inputs")
    return {
        "examples": write_examples(folder / "rows", ROWS),
        "model": save_model(folder / "model", serving_default=explode),
    }


def with_named_threshold(name):
    made = config(ACCURACY)
    made.metrics_specs[0].thresholds[name].value_threshold.lower_bound.value = 0.5
    return made


@pytest.mark.parametrize(
    ("metrics", "label", "message"),
    [
        (config(ACCURACY), LabelTransform("yy"), r"key is 'yy'.*'y'"),
        (config(ACCURACY), LabelTransform("y", mask_key="msk"), r"'msk'.*'region'"),
        (config(ACCURACY, example_weight_key="wieght"), Y, r"'wieght'.*: 'weight'"),
        (config(ACCURACY, example_weight_key="weight"), Y, r"'weight' is -1"),
        (config(ACCURACY, slices=[["regoin"]]), Y, r"'regoin'.*: 'region'"),
        (config(ACCURACY, signature_name="serve"), Y, r"'serve'.*'serving_default'"),
        (config(ACCURACY, label_key="region"), Y, r"label_key 'region'.*'y'"),
        (config(ACCURACY), LabelTransform("y", output_name="out"), r"'out'.*'scores'"),
        (config(ACCURACY), LabelTransform("y"), r"looks padded with id 0.*ignore_id=0"),
        (config(ACCURACY), LabelTransform("weight", on_unknown="skip"), r"shape \(2, 4, 4\)"),
        (config(ACCURACY), LabelTransform("y", shape=(3, 2)), "4 values a row"),
        (config(ACCURACY), LabelTransform("y", vocabulary="words"), "transform_graph="),
        (config(ACCURACY), LabelTransform("y", encoding="identity", raw_key="r"), "bundle="),
        (config("Perplexity"), LabelTransform("y", encoding="multi_hot"), "one class a position"),
        (config(), Y, "no metric"),
        (config("Perplexty"), Y, "Perplexity"),
        (config(metric("TopKCategoricalAccuracy", top=3)), Y, r"'top'.*'k'"),
        (config(metric("TopKCategoricalAccuracy", k=0)), Y, "k must be a positive"),
        (
            config("TopKCategoricalAccuracy", metric("TopKCategoricalAccuracy", k=2)),
            Y,
            "both named",
        ),
        (with_named_threshold("auc"), Y, r"'auc'.*'categorical_accuracy'"),
        (config(metric("PerClassReport", at_least=0)), Y, "numbers computed"),
    ],
)
def test_a_bad_configuration_is_refused_before_any_inference(
    tmp_path, inputs, metrics, label, message
):
    with pytest.raises(BridgeError, match=message):
        evaluate(tmp_path, metrics, label, **inputs)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([[0.5, 0.5], [np.nan, 0.5]], [1, 1], "NaN or infinite"),
        ([[2.0, -1.0]], [1], "not probabilities.*from_logits=True"),
        ([[2.0, 1.0]], [1], "sum to 3"),
        ([[0.5], [0.5]], [1, 1], 'encoding="identity"'),
    ],
)
def test_unfit_scores_are_refused(tmp_path, scores, labels, message):
    with pytest.raises(BridgeError, match=message):
        evaluate_scores(tmp_path, config(ACCURACY, "Perplexity"), Y, scores, y=labels)


def test_the_component_refuses_bad_wiring_when_the_pipeline_is_built():
    examples = tfx.dsl.Channel(type=TYPES.Examples)
    for arguments, message in [
        ({"eval_config": config(ACCURACY)}, "examples="),
        ({"examples": examples, "label_transform": Y}, "eval_config="),
        ({"examples": examples, "label_transform": "y"}, "must be a LabelTransform"),
        ({"examples": examples, "label_transform": Y, "eval_config": config(label_key="z")}, "'z'"),
    ]:
        with pytest.raises(BridgeError, match=message):
            Evaluator(**arguments)
    with pytest.raises(TypeError, match="labels"):
        Evaluator(examples=examples, labels=Y)
    ours, stock = Evaluator(examples), tfx.components.Evaluator(examples)
    assert ours.id == stock.id
    assert ours.exec_properties.items() >= stock.exec_properties.items()
    assert ours.outputs.keys() == stock.outputs.keys()
