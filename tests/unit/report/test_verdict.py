import math
import random

import pytest
import tensorflow_model_analysis as tfma

from tests.report.written import OVERALL, Key, at_least, gains, thresholded, write
from tfx_bridge.report import Evaluation

NORTH, SOUTH = (("plan", "pro"), ("region", "N")), (("plan", "pro"), ("region", "S"))


def verdict(folder, slices, config, **more):
    evaluation = Evaluation.load(write(folder, slices, config, **more))
    assert evaluation.reason.replace("'", "&#39;") in evaluation.html()
    return evaluation.content["verdict"]


def only_on(feature_values, rule):
    values = " ".join(f"feature_values {{ key: '{k}' value: '{v}' }}" for k, v in feature_values)
    return f"slicing_specs {{ {values} }} threshold {{ {rule} }}"


@pytest.mark.parametrize(
    ("bound", "blessed", "reason"),
    [
        (0.7, True, "The threshold was met: accuracy is 0.75 on plan=pro, region=N, and must"),
        (0.8, False, "accuracy is 0.75 on plan=pro, region=N, and must be at least 0.8."),
    ],
)
def test_a_threshold_on_one_slice(tmp_path, bound, blessed, reason):
    slices = {OVERALL: {"accuracy": 0.5}, NORTH: {"accuracy": 0.75}, SOUTH: {"accuracy": 0.25}}
    config = thresholded("accuracy", only_on(NORTH[::-1], at_least(bound)), "per_slice_thresholds")
    found = verdict(tmp_path, slices, config)
    assert found["blessed"] is blessed
    assert found["reason"].startswith(reason)
    assert found["checks"][0]["slices_checked"] == 1


def test_a_blessing_names_the_threshold_that_came_closest(tmp_path):
    slices = {OVERALL: {"recall": 0.9, "accuracy": 0.8}, NORTH: {"recall": 0.9, "accuracy": 0.71}}
    config = thresholded("recall", at_least(0.5)) + thresholded("accuracy", at_least(0.7))
    assert (
        "The closest: accuracy is 0.71 on plan=pro" in verdict(tmp_path, slices, config)["reason"]
    )


def test_a_near_miss_is_not_rounded_onto_its_bound(tmp_path):
    config = thresholded("accuracy", at_least(0.8))
    assert (
        "is 0.799999 overall"
        in verdict(tmp_path, {OVERALL: {"accuracy": 0.799999}}, config)["reason"]
    )


def test_a_change_threshold(tmp_path):
    config = thresholded("accuracy", gains(0.1, "relative"))
    assert verdict(tmp_path, {OVERALL: {"accuracy": (0.52, 0.5)}}, config)["reason"] == (
        "accuracy changed by +0.02 overall, and needs a change of at least +10%."
    )


def test_with_no_baseline_a_change_threshold_is_not_applied(tmp_path):
    slices = {OVERALL: {"accuracy": 0.5}}
    both = verdict(tmp_path, slices, thresholded("accuracy", at_least(0.1) + gains(0.1)))
    assert both["blessed"] is True
    assert [check["status"] for check in both["checks"]] == ["passed", "skipped"]
    alone = verdict(tmp_path, slices, thresholded("accuracy", gains(0.1)))
    assert alone["blessed"] is None and "no baseline" in alone["reason"]


def test_no_thresholds_give_no_verdict(tmp_path):
    found = verdict(tmp_path, {OVERALL: {"accuracy": 0.5}}, "")
    assert (found["blessed"], found["reason"]) == (None, "The EvalConfig sets no thresholds.")


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"accuracy": math.nan}, "accuracy is NaN overall"),
        ({"loss": 1.0}, "is not computed overall"),
    ],
)
def test_what_is_not_a_number_fails(tmp_path, values, reason):
    found = verdict(tmp_path, {OVERALL: values}, thresholded("accuracy", at_least(0)))
    assert found["blessed"] is False and reason in found["reason"]
    assert len(found["checks"]) == 1


def test_a_threshold_on_a_slice_that_does_not_occur(tmp_path):
    config = thresholded(
        "accuracy", only_on([("region", "W")], at_least(0)), "per_slice_thresholds"
    )
    found = verdict(tmp_path, {OVERALL: {"accuracy": 1.0}}, config)
    assert found["blessed"] is False and "region=W, and there is no such slice" in found["reason"]
    assert found["checks"][0]["status"] == "unchecked"


def test_an_evaluation_of_no_rows(tmp_path):
    found = verdict(tmp_path, {}, thresholded("accuracy", at_least(0)))
    assert found["blessed"] is False and "no rows" in found["reason"]


def test_a_threshold_keeps_to_its_own_output_and_sub_key(tmp_path):
    top_2 = tfma.metrics.SubKey(top_k=2)
    values = {
        Key("recall", output_name="a", sub_key=top_2): 0.9,
        Key("recall", output_name="a"): 0.1,
        Key("recall", output_name="b", sub_key=top_2): 0.1,
    }
    config = f"""metrics_specs {{
        output_names: "a" binarize {{ top_k_list {{ values: 2 }} }}
        metrics {{ class_name: "Recall" threshold {{ {at_least(0.5)} }} }} }}"""
    (check,) = verdict(tmp_path, {OVERALL: values}, config)["checks"]
    assert (check["output"], check["metric"], check["status"]) == ("a", "recall[top_k=2]", "passed")


@pytest.mark.parametrize(("value", "status"), [(0.9, "passed"), (0.1, "failed")])
def test_a_users_metric_whose_name_the_config_does_not_tell(tmp_path, value, status):
    theirs = f"""metrics_specs {{ metrics {{
        class_name: "Profit" module: "not.installed" threshold {{ {at_least(0.5)} }} }} }}"""
    ran = thresholded("dollars", at_least(0.5))
    (check,) = verdict(tmp_path, {OVERALL: {"dollars": value}}, ran, stored_config=theirs)["checks"]
    assert check["status"] == status


def test_a_threshold_that_tfma_could_not_place_is_not_also_shown_as_met(tmp_path):
    config = f"metrics_specs {{ thresholds {{ key: 'recall' value {{ {at_least(0.5)} }} }} }}"
    (check,) = verdict(tmp_path, {OVERALL: {"recall": 0.9}}, config)["checks"]
    assert (check["status"], check["failures"][0]["text"]) == ("failed", "not computed")


def test_a_threshold_on_a_metric_compiled_into_a_keras_model(tmp_path):
    values = {Key("acc", output_name=name, example_weighted=None): 0.9 for name in ("", "a")}
    config = f"metrics_specs {{ thresholds {{ key: 'acc' value {{ {at_least(0.5)} }} }} }}"
    (check,) = verdict(tmp_path, {OVERALL: values}, config)["checks"]
    assert (check["output"], check["status"], check["closest"]["value"]) == ("", "passed", 0.9)


@pytest.mark.parametrize("seed", range(12))
def test_checks_agree_with_the_values(tmp_path, seed):
    rng = random.Random(seed)
    keys = [OVERALL, *((("day", day),) for day in range(rng.randint(1, 4)))]
    slices = {key: {name: (rng.random(), rng.random()) for name in "abc"} for key in keys}
    config, expected = "", {}
    for name in "abc":
        is_change, scope = rng.random() < 0.5, rng.choice([None, *keys])
        bound = round(rng.uniform(-0.9, 0) if is_change else rng.uniform(0, 0.5), 3)
        rule = gains(bound) if is_change else at_least(bound)
        sliced = () if scope is None else ("per_slice_thresholds",)
        config += thresholded(name, only_on(scope, rule) if sliced else rule, *sliced)
        pairs = [slices[key][name] for key in (keys if scope is None else [scope])]
        expected[name] = sorted(new - old * is_change for new, old in pairs), bound

    found = verdict(tmp_path, slices, config)
    assert found["blessed"] is all(values[0] >= bound for values, bound in expected.values())
    assert len(found["checks"]) == 3
    for check in found["checks"]:
        values, bound = expected[check["metric"]]
        assert check["slices_checked"] == len(values)
        assert [each["value"] for each in check["failures"]] == [v for v in values if v < bound]
        assert check["failures"] or check["closest"]["value"] == values[0]
