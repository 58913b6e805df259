"""The found slices, and the least size in the table of slices, in a browser."""

import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from google.protobuf import text_format

import tfx_bridge
from tests.evaluation.search.test_in_the_evaluator import scored
from tests.report.test_page import CHART_NAMES, SLICE_NAMES, sideways_overflow

CARD = "<img src=x onerror=alert(1)>'\"</code>"
FEWEST = ".fewest input"
# No ExampleCount: the sizes must be known without one.
CONFIG = """metrics_specs { metrics { class_name: "BinaryAccuracy" per_slice_thresholds {
    slicing_specs { feature_values { key: "shop" value: "39" } }
    threshold { value_threshold { lower_bound { value: 2 } } } } } }"""


def page(folder, frame, **arguments):
    arguments |= {"prediction": "new", "baseline_prediction": "old", "slices": ["shop"]}
    return tfx_bridge.evaluate(frame, "y", output=folder, **arguments).uri + "/report.html"


@pytest.fixture(scope="module")
def frame():
    """Shops 0 to 19 are large, and 20 to 39 have from 1 to 20 rows."""
    frame = scored()[0].replace({"payment": {"card": CARD}})
    small = np.repeat(np.arange(20, 40), np.arange(1, 21))
    return frame.assign(shop=np.append(small, np.arange(len(frame) - len(small)) % 20))


@pytest.fixture(scope="module")
def report(frame, tmp_path_factory):
    return page(tmp_path_factory.mktemp("weak"), frame, eval_config=CONFIG, find_slices=True)


@pytest.mark.parametrize("width", [390, 1200])
def test_the_found_slices_follow_the_overall_metrics_and_can_be_pasted(browser, report, width):
    browser.open(report, width=width)
    assert browser.each("main > section", "id")[:3] == ["overall", "weak-slices", "slices"]
    assert browser.each("[data-kind=weak] b.name")[0] == f"fare ≥ 20 and payment = {CARD}"
    assert browser.each("[data-kind=regressed] b.name") == ["zone = 2"]
    browser.click("#weak-slices summary")
    expected = tfma.SlicingSpec(feature_values={"fare": "[20,inf)", "payment": CARD})
    text, python = (browser.each(f"[data-paste={e}]", "innerText")[0] for e in ("text", "python"))
    assert text_format.Parse(text, tfma.EvalConfig()).slicing_specs[0] == expected
    assert eval(python, {"tfma": tfma}) == expected
    assert not browser.each("main img") and not browser.complaints
    assert sideways_overflow(browser) <= 0


def test_the_table_opens_on_slices_that_can_be_judged_and_on_those_that_failed(browser, report):
    browser.open(report)
    assert set(browser.each(SLICE_NAMES)) == {f"shop={n}" for n in (*range(20), 39)}
    assert set(browser.each(CHART_NAMES)[:12]) < set(browser.each(SLICE_NAMES))
    assert browser.each(".fewest output") == ["19 smaller are hidden."]
    browser.type("#slices [type=search]", "21")
    assert browser.each(SLICE_NAMES) == ["shop=21"]
    browser.open(report)
    browser.run(f"document.querySelector('{FEWEST}').value = ''")
    browser.type(FEWEST, "11")
    assert len(browser.each(SLICE_NAMES)) == 30
    browser.open(report, scripts=False)
    assert len(browser.each(SLICE_NAMES)) == 40


def test_where_all_are_small_the_largest_come_first(browser, frame, tmp_path):
    browser.open(page(tmp_path, frame[frame.shop >= 20]))
    assert browser.each(SLICE_NAMES) == [f"shop={n}" for n in range(39, 19, -1)]
    assert not browser.complaints
