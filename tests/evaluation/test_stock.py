"""When the stock executor runs, and when it may not."""

import numpy as np
import pytest
from tfx import v1 as tfx

from tests.docs_code import python_blocks
from tests.evaluation import user_code, without_beam
from tests.evaluation.support import (
    TYPES,
    config,
    echo_model,
    evaluate,
    metric,
    rows_of,
    write_examples,
)
from tfx_bridge import LabelTransform
from tfx_bridge.components import Evaluator
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import Unsupported
from tfx_bridge.report import Evaluation

WITH_HOOKS = {"module_path": user_code.__name__}


@pytest.fixture
def inputs(tmp_path):
    rows = rows_of(scores=np.float32([0.9, 0.2, 0.6, 0.4]), y=[1, 0, 0, 1], size=[1, 2, 3, 4])
    echo_model(tmp_path / "other", scores=[])
    return {
        "examples": write_examples(tmp_path / "rows", rows),
        "model": echo_model(tmp_path / "model", scores=[]),
    }


def test_the_engine_is_recorded_and_stock_can_be_asked_for(tmp_path, inputs):
    for properties, engine in (({}, "bridge"), ({"engine": "stock"}, "stock")):
        result = evaluate(tmp_path, config("AUC", label_key="y"), properties=properties, **inputs)
        content = Evaluation.load(result.uri).content
        assert (content["engine"], content["notes"], result["auc"]) == (engine, [], 0.75)


def test_the_component_checks_its_engine():
    given = {"examples": tfx.dsl.Channel(type=TYPES.Examples), "eval_config": config("AUC")}
    assert "engine" not in Evaluator(**given).exec_properties
    assert Evaluator(**given, engine="bridge").exec_properties["engine"] == "bridge"
    with pytest.raises(BridgeError, match=r"'fast'.*'auto'"):
        Evaluator(**given, engine="fast")
    with pytest.raises(BridgeError, match="cannot use label_transform="):
        Evaluator(**given, engine="stock", label_transform=LabelTransform("y"))


def test_custom_extractors_go_to_stock_and_still_get_fairness_indicators(tmp_path, inputs):
    properties = {**WITH_HOOKS, "fairness_indicator_thresholds": "[0.5]"}
    metrics = config("ExampleCount", slices=[["is_big"]], label_key="y")
    result = evaluate(tmp_path, metrics, properties=properties, **inputs)
    assert result.details["engine"] == "stock"
    assert "custom_extractors" in result.details["notes"][0]
    assert result.slices()[(("is_big", 1),)]["fairness_indicators_metrics/positive_rate@0.5"] == 0.5


@pytest.mark.parametrize(
    "option",
    [{"engine": "bridge"}, {"thresholds_on": "interval"}, {"input_features": '{"a": "b"}'}],
)
def test_an_option_that_stock_would_ignore_forbids_it(tmp_path, inputs, option):
    with pytest.raises(BridgeError, match=f"custom_extractors.*cannot use {next(iter(option))}="):
        evaluate(tmp_path, config("AUC", label_key="y"), properties=WITH_HOOKS | option, **inputs)


@pytest.mark.parametrize(
    ("metrics", "reason"),
    [
        (config("AUC", label_key="y", model_type="tf_lite"), "type is 'tf_lite'"),
        (config("AUC", label_key="y", preprocessing_function_names=["f@x"]), "own inputs"),
        (config(metric("COCOMeanAveragePrecision", class_ids=[0]), label_key="y"), "boxes"),
        (config(metric("Mean", key_path=["features", "size"])), "any extract"),
        (config("TotalAttributions", label_key="y"), "attributions"),
    ],
)
def test_what_is_unsupported_is_found_while_planning(tmp_path, inputs, metrics, reason):
    with pytest.raises(Unsupported, match=reason):
        without_beam.evaluate(tmp_path, metrics, **inputs)


def test_a_label_of_strings_that_only_a_users_metric_reads(tmp_path, inputs):
    examples = write_examples(tmp_path / "named", rows_of(scores=[0.5], y=["cat"], size=[3]))
    metrics = config(metric("FeatureTotal", module=user_code.__name__), label_key="y")
    result = evaluate(tmp_path, metrics, **inputs | {"examples": examples})
    assert (result.details["engine"], result["feature_total"]) == ("stock", 3)


def test_the_page_on_stock_shows_this_evaluator():
    exec(python_blocks("docs/moving-from-stock.md")[0], page := {})
    assert page["Evaluator"] is Evaluator
