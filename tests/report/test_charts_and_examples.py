"""The curves, the confusion matrix, the rates by group and the worst examples, in a browser."""

import numpy as np
import pytest
from scipy import special
from sklearn import metrics as sklearn_metrics

from tests.evaluation import support
from tests.evaluation.support import config, echo_model, metric, rows_of
from tests.report import stock
from tests.report.test_page import HOSTILE, sideways_overflow
from tfx_bridge import LabelTransform
from tfx_bridge.report import write_report

RANDOM = np.random.default_rng(0)
Y, GROUP = RANDOM.random(600) < 0.3, RANDOM.choice(["a", "b", "c"], 600)
NEW, OLD = (special.expit(gap * (Y - 0.5) + RANDOM.normal(size=600)).astype("f4") for gap in (2, 1))


def compared(folder, metrics, label, new, old, properties=None, **columns):
    result = support.evaluate(
        folder,
        metrics,
        label,
        examples=support.write_examples(folder / "rows", rows_of(new=new, old=old, **columns)),
        model=echo_model(folder / "new", new=np.shape(new)[1:]),
        baseline_model=echo_model(folder / "old", old=np.shape(old)[1:]),
        properties={"worst_examples": 10, **(properties or {})},
    )
    return f"{result.uri}/report.html"


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    metrics = config("ExampleCount", metric("AUC", at_least=0.5), slices=[["g"]], label_key="y")
    more = {"fairness_indicator_thresholds": "[0.25, 0.5]", "thresholds_on": "interval"}
    folder = tmp_path_factory.mktemp("binary")
    return compared(folder, metrics, None, np.c_[NEW], np.c_[OLD], more, y=Y, g=GROUP)


def shares(browser, selector):
    """Returns a line's points as shares of the axes."""
    (points,) = browser.each(selector, "getAttribute('points')")
    places = np.array([point.split(",") for point in points.split()], float)
    return ((places - [54, 252]) / [330, -240]).T


def matrix(browser, model):
    counts = browser.each(f".matrix td [data-model={model}]")
    return [int(count) for count in counts]


def expected_matrix(scores, threshold):
    return sklearn_metrics.confusion_matrix(Y, scores > threshold, labels=[1, 0]).ravel().tolist()


def test_the_curves_enclose_the_areas_that_they_should(browser, binary):
    browser.open(binary)
    assert not browser.complaints and len(browser.requests) == 1
    for model, scores in {"new": NEW, "old": OLD}.items():
        across, up = shares(browser, f".roc .{model} polyline")
        auc = sklearn_metrics.roc_auc_score(Y, scores)
        assert sklearn_metrics.auc(across, up) == pytest.approx(auc, abs=0.002)
        across, up = shares(browser, f".precision_recall .{model} polyline")
        precision = sklearn_metrics.average_precision_score(Y, scores)
        assert sklearn_metrics.auc(across, up) == pytest.approx(precision, abs=0.005)


@pytest.mark.parametrize("scripts", [True, False])
def test_the_matrix_starts_at_a_half(browser, binary, scripts):
    browser.open(binary, scripts=scripts)
    assert matrix(browser, "new") == expected_matrix(NEW, 0.5)
    assert browser.each(".matrix input", "hidden") == [not scripts] * 2


def test_the_threshold_moves_both_models_matrices_and_dots(browser, binary):
    browser.open(binary)
    for step in (0, 57, 400, 10**6):
        browser.run(
            f"(e => (e.value = {step}, e.dispatchEvent(new Event('input'))))"
            "(document.querySelector('.matrix input'))"
        )
        threshold = float(browser.each(".matrix output")[0])
        assert matrix(browser, "new") == expected_matrix(NEW, threshold)
        assert matrix(browser, "old") == expected_matrix(OLD, threshold)
        (height,) = browser.each(".roc .new circle", "cy.baseVal.value")
        assert (252 - height) / 240 == pytest.approx((NEW[Y] > threshold).mean(), abs=1e-3)
    assert threshold == 1 and not browser.complaints


def test_rates_by_group_and_intervals_on_the_charts(browser, binary):
    browser.open(binary)
    shown = "#fairness [data-table]:not([hidden])"
    for threshold in (0.5, 0.25):
        rates = [(NEW[~Y & (group == GROUP)] > threshold).mean() for group in "abc"]
        assert browser.each(f"{shown} .plot b")[:3] == [f"{rate:.4f}" for rate in rates]
        browser.run(
            "(e => (e.selectedIndex = 0, e.dispatchEvent(new Event('change'))))"
            "(document.querySelector('#fairness select'))"
        )
    assert len(browser.each(f"{shown} line.range")) == len(browser.each("#slices line.range")) == 3
    assert browser.each("#slices thead button") == ["Slice", "example_count", "auc"]
    assert browser.each("#overall .name") == ["auc", "example_count"]


def test_a_stock_evaluation_has_curves_from_its_plot(browser, tmp_path):
    text = """
        model_specs { label_key: "y" prediction_key: "new" }
        metrics_specs {
          metrics { class_name: "ConfusionMatrixPlot" config: '"num_thresholds": 50' }
        }
    """
    folder = stock.evaluate(tmp_path, text, {"y": (Y * 1).tolist(), "new": NEW.tolist()})
    browser.open(write_report(folder))
    assert matrix(browser, "new") == expected_matrix(NEW, 0.5)


def test_predicted_against_actual_lies_along_the_diagonal_for_a_good_model(browser, tmp_path):
    y = RANDOM.uniform(1000, 9000, 600)
    label = LabelTransform("y", encoding="identity")
    page = compared(tmp_path, config("MeanSquaredError"), label, np.c_[y], np.c_[y * 0 + 3000], y=y)
    browser.open(page)
    boxes = browser.each(".scatter g", "getBBox().height")
    assert boxes[0] == pytest.approx(240, abs=1) and boxes[1] < 10
    assert "4k" in browser.each(".scatter text")
    browser.open(page, width=360)
    assert sideways_overflow(browser) <= 0


def test_a_ranking_is_drawn_at_each_k(browser, tmp_path):
    label = LabelTransform("y", prediction="ranked_ids")
    metrics = config(metric("NDCG", top_k_list=[1, 3]))
    result = support.evaluate_ids(tmp_path, metrics, label, [[1, 2, 3]] * 2, y=[[1], [3]])
    browser.open(f"{result.uri}/report.html")
    assert browser.each(".cuts title") == ["0.5000 at 1", "0.7500 at 3"]


def test_wrong_tokens_are_marked_and_users_text_stays_text(browser, tmp_path):
    label, count = LabelTransform("y", class_names=HOSTILE), len(HOSTILE)
    y, given = [list(range(count))], [[0, 2, 1, *range(3, count)]]
    new, old = support.confident(given, count), support.confident(y, count)
    features = {name: [name] for name in HOSTILE} | {"long": ["W" * 10**6]}
    page = compared(tmp_path, config("CategoricalAccuracy"), label, new, old, y=y, **features)
    browser.open(page, width=360)
    assert browser.run("window.ran") is None and not browser.complaints
    assert browser.each(".worst .tokens > *", "firstChild.data") == HOSTILE
    assert browser.each(".worst mark small") == [HOSTILE[2], HOSTILE[1]]
    assert set(HOSTILE) < set(browser.each(".got-worse .features span.name"))
    assert sideways_overflow(browser) <= 0
    assert browser.run("document.querySelector('.examples').scrollWidth") <= 360


def test_a_phone_needs_no_sideways_scrolling(browser, binary):
    browser.open(binary, width=360)
    assert sideways_overflow(browser) <= 0


def test_thousands_of_large_examples_leave_the_page_under_2_mb(tmp_path):
    wide = {f"text_{index}": ['"' * 600] * 600 for index in range(30)}
    label, more = LabelTransform("y", encoding="identity"), {"worst_examples": 10_000}
    page = compared(tmp_path, config("AUC"), label, np.c_[NEW], np.c_[OLD], more, y=Y, **wide)
    with open(page, "rb") as file:
        content = file.read()
    assert len(content) < 2_000_000 and b"of 600 worst examples" in content
