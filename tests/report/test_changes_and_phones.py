"""Drift, history, the verdict's lead, and the controls, in a browser."""

import numpy as np
import pandas as pd
import pytest

import tfx_bridge
from tests.evaluation.drift.trips import gate, train, trips
from tests.report.test_charts_and_examples import NEW, Y, expected_matrix, matrix
from tests.report.test_page import CHART_NAMES, HOSTILE, SLICE_NAMES, sideways_overflow
from tests.report.written import OVERALL, at_least, thresholded, write
from tfx_bridge.report import Evaluation, write_report

AREA = "dropoff_community_area_of_the_trip"


@pytest.fixture(scope="module")
def accident(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accident")
    old = train(folder / "old", trips(600, 0, card=HOSTILE[2]))
    new = train(folder / "new", trips(600, 1, cents=True))
    blessing = gate(folder, trips(300, 2, card=HOSTILE[2]), old).blessing
    rows = trips(300, 3, cents=True)
    result = gate(folder, rows, new, old.model, baseline_blessing=blessing, max_drift=0.8)
    return Evaluation.load(result.uri)


@pytest.fixture(scope="module")
def areas(tmp_path_factory):
    names = ["accuracy", "precision", "recall", "crossentropy", "perplexity", "macro_f1"]
    slices = {((AREA, n),): dict.fromkeys(names, 1 - n / 100) for n in range(1, 78)}
    config = thresholded("recall", at_least(0.25)) + thresholded("macro_f1", at_least(0.5))
    folder = tmp_path_factory.mktemp("areas")
    return write_report(write(folder, {OVERALL: dict.fromkeys(names, 0.6), **slices}, config))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    ids = np.arange(1200) + 1234567.0
    frame = pd.DataFrame({"y": np.tile(Y * 1, 2), "p": np.tile(NEW, 2), "trip": ids})
    folder = tmp_path_factory.mktemp("table")
    tfx_bridge.evaluate(frame[:600], "y", prediction="p", output=folder / "half")
    frame.loc[1199, ["y", "p"]] = 1, np.float32(1e-6)
    tfx_bridge.evaluate(frame, "y", prediction="p", output=folder / "whole", worst_examples=3)
    return folder


@pytest.mark.parametrize("width", [390, 1200])
def test_the_most_drifted_features_have_both_distributions_overlaid(browser, accident, width):
    browser.open(f"{accident.uri}/report.html", width=width)
    assert not browser.complaints and browser.run("window.ran") is None
    assert sideways_overflow(browser) <= 0
    assert browser.each("#drift figcaption .name") == ["fare", "payment"]
    assert browser.each("#drift .distance", "className") == ["distance worse", "distance"]
    payment = "#drift figure:nth-child(2) .bins"
    assert browser.each(f"{payment} .name") == [HOSTILE[2], "cash", "<rare or new>"]
    shares = np.array([each[1:] for each in accident.content["drift"][1]["features"][1]["bins"]])
    widths = np.reshape(browser.each(f"{payment} i", "getBoundingClientRect().width"), (3, 2))
    np.testing.assert_allclose(widths / widths.max(), shares / shares.max(), atol=0.01)
    assert len(set(browser.each(f"{payment} i", "getBoundingClientRect().left"))) == 1


def test_the_head_and_the_history_show_the_baselines_fall(browser, accident):
    browser.open(f"{accident.uri}/report.html")
    run = accident.content["run"]
    assert run["time"][:10] in browser.run("document.title")
    assert "split eval" in browser.each("#run")[0] and run["data"][0] in browser.each("#run")[0]
    assert browser.each(".decline") == [accident.content["verdict"]["decline"]]
    assert browser.each("#history circle", "getAttribute('class')") == ["old", "new", "bad"]
    now, then, candidate = browser.each("#history circle", "cy.baseVal.value")
    assert now > 200 > 100 > max(then, candidate)


def test_the_verdict_leads_with_the_worst_failure_and_its_size(browser, areas):
    browser.open(areas)
    assert browser.each("h1 + .lead") == [f"macro_f1 misses its threshold by 0.27 on {AREA}=77."]


def test_on_a_phone_no_label_of_the_chart_is_cut(browser, areas):
    browser.open(areas, width=390)
    assert browser.each(CHART_NAMES)[0] == f"{AREA}=77"
    assert not any(browser.each(CHART_NAMES, "scrollWidth > e.clientWidth"))
    assert min(browser.each("#slices .plot svg", "clientWidth")) > 200
    assert sideways_overflow(browser) <= 0


def test_a_table_says_what_is_out_of_sight(browser, areas):
    browser.open(areas, width=390)
    columns, rows = (part.split() for part in browser.each("#slices .cue")[0].split(" · "))
    assert columns[2] == "columns" and 2 < int(columns[0]) < 7
    assert rows[2] == "rows" and 60 < int(rows[0]) < 77
    box = "document.querySelector('#slices .scroll')"
    browser.run(f"{box}.scrollTo(9999, 99999), {box}.dispatchEvent(new Event('scroll'))")
    assert browser.each("#slices .cue") == [""]


@pytest.mark.parametrize("typed", ["7", " 7 ", f"{AREA.upper()}=7 "])
def test_a_search_ignores_spaces_and_puts_an_exact_match_first(browser, areas, typed):
    browser.open(areas)
    browser.type("#slices input", typed)
    assert (
        browser.each(SLICE_NAMES)[:2]
        == browser.each(CHART_NAMES)[:2]
        == [f"{AREA}=7", f"{AREA}=77"]
    )


@pytest.mark.parametrize("is_kept_alive", [False, True])
def test_after_back_the_controls_describe_what_is_shown(browser, areas, table, is_kept_alive):
    browser.open(areas)
    if not is_kept_alive:
        browser.run("addEventListener('unload', () => {})")
    browser.type("#slices input", "=3")
    menu = "document.querySelector('#slices select')"
    browser.run(f"{menu}.selectedIndex = 3, {menu}.dispatchEvent(new Event('change'))")
    browser.open(table / "half/report.html")
    browser.back()
    (typed,), (metric,) = (
        browser.each("#slices input", "value"),
        browser.each("#slices select", "selectedOptions[0].text"),
    )
    assert len(browser.each(SLICE_NAMES)) == {"": 77, "=3": 11}[typed]
    assert browser.each("#slices [aria-sort]") == [metric]


@pytest.mark.parametrize(("typed", "used"), [("0.373", 0.373), (".9", 0.9), ("7", 1)])
def test_a_threshold_can_be_typed(browser, table, typed, used):
    browser.open(table / "half/report.html")
    browser.run("document.querySelector('.matrix [type=number]').value = ''")
    browser.type(".matrix [type=number]", typed)
    assert matrix(browser, "new") == expected_matrix(NEW, used)
    assert float(browser.each(".matrix output")[0]) in (used, float(typed))


def test_ids_keep_their_digits_and_places_count_from_0(browser, table):
    browser.open(table / "whole/report.html")
    assert "trip 1235766" in browser.each(".worst .features")[0]
    assert browser.each(".origin")[0] == "Row 1199 of <table>, counting from 0"


def test_a_binary_label_has_a_calibration_chart(browser, table):
    browser.open(table / "half/report.html")
    bins = pd.DataFrame({"p": NEW, "y": Y}).groupby((NEW * 10).astype(int))
    assert browser.each(".calibration .new title") == [
        f"{len(rows)} predicted at {rows.p.mean():.1%}; {rows.y.mean():.1%} came true"
        for _, rows in bins
    ]
