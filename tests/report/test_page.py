"""The report in a real browser."""

import math
import random
from pathlib import Path

import pytest

from tests.report.written import OVERALL, at_least, class_table, details_of, thresholded, write
from tfx_bridge.report import Evaluation, text, write_report

HOSTILE = [
    "<unk>",
    "</script><script>window.ran=1</script>",
    '"><img src=x onerror=window.ran=1>',
    "</td></tr></table><h1>hi",
    "<!--",
    "&amp; {{ 7 * 7 }} ${x}",
    "__proto__",
    "naïve 猫 🐈",
]
SLICE_NAMES = "#slices tbody tr:not([hidden]) th"
CHART_NAMES = "#slices .plot .name"


def sideways_overflow(browser):
    return browser.run("document.documentElement.scrollWidth - window.innerWidth")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    rng = random.Random(0)
    names = ["accuracy", "crossentropy", "perplexity", "top_5_accuracy", "macro_f1", "token_count"]
    slices = {
        key: {name: (rng.uniform(0.3, 1), rng.uniform(0.3, 1)) for name in names}
        | {"example_count": (size, size)}
        for size, key in enumerate([OVERALL, *((("store", f"s{n}"),) for n in range(1000))])
    }
    slices[(("store", "s700"),)]["accuracy"] = (0.125, 0.5)
    table = class_table([f"word{index}" for index in range(30_004)], support=lambda index: index)
    config = thresholded("accuracy", at_least(0.2))
    folder = tmp_path_factory.mktemp("large")
    return Path(write_report(write(folder, slices, config, details=details_of(table, table))))


def test_a_real_evaluation_shows_everything_and_asks_for_nothing(browser, own_run):
    browser.open(own_run / "report.html")
    assert browser.requests == [(own_run / "report.html").as_uri()]
    assert not browser.complaints
    assert browser.each("h1") == ["Not blessed"]
    assert browser.each("#thresholds .pill") == ["Failed", "Met", "Met"]
    assert browser.each(".tile .figure")[0] == "0.6667"
    assert browser.each(".tile .against")[0] == "+0.3333 baseline 0.3333"
    assert browser.each("#slices tbody td.failed", "firstChild.data") == ["0.5000"]
    assert browser.each(CHART_NAMES) == ["region=N", "region=S", ""]
    assert len(browser.each("#slices .plot circle.bad")) == 1
    assert browser.each(".classes tbody th") == ["1", "3", "2"]
    assert browser.each(".confusions tbody tr > *") == ["2", "1", "1"]
    assert browser.each(".calibration .new title") == ["3 predicted at 85.0%; 66.7% came true"]
    assert browser.each(".shares b") == ["3", "4", "1"]


def test_tables_sort_by_number_and_the_chart_follows(browser, tmp_path):
    losses = {"a2": 10.0, "a10": 9.0, "b": math.nan, "c": -1.0, "d": math.inf, "e": 1e-7}
    slices = {(("k", name),): {"accuracy": 0.5, "loss": loss} for name, loss in losses.items()}
    browser.open(write_report(write(tmp_path, {OVERALL: {"accuracy": 0.5, "loss": 2.0}, **slices})))

    def after_clicking(column):
        browser.click(f"#slices thead th:nth-child({column}) button")
        assert browser.each(CHART_NAMES)[:-1] == browser.each(SLICE_NAMES)
        return [name.removeprefix("k=") for name in browser.each(SLICE_NAMES)]

    assert after_clicking(3) == ["c", "e", "a10", "a2", "d", "b"]
    assert browser.each("#slices select", "selectedOptions[0].text") == ["loss"]
    places = browser.each("#slices circle.new", "getBoundingClientRect().x")
    assert (places[2] - places[0]) / (places[3] - places[0]) == pytest.approx(10 / 11, abs=0.01)
    assert after_clicking(3) == ["d", "a2", "a10", "e", "c", "b"]
    assert after_clicking(1) == ["a2", "a10", "b", "c", "d", "e"]
    assert not browser.complaints


def test_users_text_stays_text(browser, tmp_path):
    values = dict.fromkeys(HOSTILE, (0.25, 0.5)) | {"note": (HOSTILE[1], "")}
    slices = {OVERALL: values} | {((name, name),): values for name in HOSTILE}
    table = class_table([*HOSTILE, "", "two\nlines", "\u202eturned"])
    details = details_of(table, table, notes=HOSTILE, outputs=[HOSTILE[2]])
    config = thresholded(HOSTILE[1], at_least(0.5))
    browser.open(page := write_report(write(tmp_path, slices, config, details=details)))

    assert browser.run("window.ran") is None
    assert not browser.complaints and browser.requests == [Path(page).as_uri()]
    assert (len(browser.each("script")), len(browser.each("h1")), browser.each("img")) == (1, 1, [])
    assert browser.each(".classes tbody th") == [*HOSTILE, '""', "two\\nlines", "\\u202eturned"]
    assert browser.each(".confusions tbody th")[: len(HOSTILE)] == HOSTILE
    assert browser.each(".note") == HOSTILE
    expected = {f"{name}={name}" for name in HOSTILE}
    assert set(browser.each(SLICE_NAMES)) == set(browser.each(CHART_NAMES)[:-1]) == expected
    assert set(browser.each("#slices thead button")[1:]) == set(HOSTILE)
    assert HOSTILE[1] in browser.each(".reason")[0]


def test_30004_classes_and_1000_slices(browser, large):
    assert large.stat().st_size < 2_000_000
    browser.open(large)
    assert not browser.complaints
    assert browser.run("document.documentElement.scrollHeight") < 4000
    assert len(browser.each("#slices tbody tr")) == 1000
    assert browser.each(CHART_NAMES)[0] == browser.each(SLICE_NAMES)[0] == "store=s700"
    assert browser.each(".classes tbody th")[:2] == ["word30003", "word30002"]
    assert browser.each("#left-out li")[0] == (
        "29,004 of 30,004 classes. The page shows the 1,000 most frequent."
    )
    browser.type("#slices input", "S99")
    assert len(browser.each(SLICE_NAMES)) == len(browser.each("#slices circle.new")) == 11
    stored = Evaluation.load(large).content
    assert (len(stored["labels"][0]["per_class"]), len(stored["slices"])) == (30_004, 1001)


def test_the_size_limit_holds_when_everything_is_long_and_failures_are_kept(tmp_path):
    def long(index):
        return f"{index:05}" + '"' * 300

    values = {long(index): 0.5 for index in range(17)}
    slices = {(("k", long(n)),): values | {"example_count": n + 1.0} for n in range(1300)}
    config = thresholded("example_count", at_least(2))
    details = details_of(class_table(map(long, range(1100))), outputs="abc")
    page = Evaluation.load(write(tmp_path, slices, config, details=details)).html()
    assert len(page.encode()) < 2_000_000
    assert "<th>k=00000" in page and "<th>k=01299" in page and "<th>k=00001" not in page
    for words in ("of 1,300 slices.", "of 1,100 classes of c.", "of 18 metrics in the table"):
        assert words in page


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_needs_no_sideways_scrolling(browser, own_run, scheme):
    browser.open(own_run / "report.html", width=360, scheme=scheme)
    assert sideways_overflow(browser) <= 0
    red = browser.run("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 50) == (scheme == "dark")


def test_long_names_do_not_widen_the_page(browser, tmp_path):
    name = "W" * 5000
    slices = {key: {name: 0.5} for key in (OVERALL, ((name, name),))}
    details = details_of(class_table([name, "b"]), notes=[name], outputs=[name])
    folder = write(tmp_path, slices, thresholded(name, at_least(1)), details=details)
    browser.open(write_report(folder), width=360)
    assert sideways_overflow(browser) <= 0


def test_without_scripts_the_tables_are_still_there(browser, own_run):
    browser.open(own_run / "report.html", scripts=False)
    assert browser.each(SLICE_NAMES) == ["region=N", "region=S"]
    assert browser.each("#slices .chart", "hidden") == [True]


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0.75, "0.7500"), (5.65685, "5.657"), (30004.2, "30,004"), (1e-9, "1e-09"), (1e30, "1e+30")],
)
def test_numbers_are_short(value, shown):
    assert text.measure(value) == shown
