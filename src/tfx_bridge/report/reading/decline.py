"""Whether the baseline now does clearly worse than when it was blessed."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfx_bridge.report import text
from tfx_bridge.report.results import Results, number_of
from tfx_bridge.storage.formats import Json

# Clearly worse is worse by this many standard errors, and by this share of the earlier value.
_STANDARD_ERRORS, _LEAST_SHARE = 3.5, 0.02
_ERRORS_IN_AN_INTERVAL = 2 * 1.96
_METRICS_QUOTED, _FEATURES_QUOTED = 2, 3


class _Change(NamedTuple):
    """`fall` is positive for the worse. `error` is its standard error, if that is known."""

    name: str
    output: str
    then: float
    now: float
    fall: float
    error: float | None
    is_gated: bool = False

    @property
    def matters(self) -> bool:
        return self.fall > _LEAST_SHARE * abs(self.then)

    @property
    def is_clear(self) -> bool:
        return self.matters and self.error is not None and self.fall > _STANDARD_ERRORS * self.error


def decline(results: Results) -> str | None:
    """Returns the sentences that say so, with the features that drifted most."""
    if results.baseline is None or not (history := results.content["history"]):
        return None
    changes = [*_of_metrics(results, history[0]), *_of_losses(results, history[0])]
    if not (clear := [each for each in changes if each.is_clear]):
        return None
    outputs = {each.output for each in clear}
    gated = [each for each in changes if each.is_gated and each.matters and each.output in outputs]
    found = "; ".join(
        f"{text.name(each.name)} was {text.number(each.then)} and is {text.number(each.now)}"
        for each in (gated or clear)[:_METRICS_QUOTED]
    )
    return (
        f"The baseline now does clearly worse than when it was blessed on "
        f"{history[0]['time'][:10]}: {found}.{_drifted(results)}"
    )


def _of_metrics(results: Results, blessed: Json) -> Iterator[_Change]:
    earlier = {each["name"]: each for each in blessed["metrics"] if each["value"] is not None}
    losses = [each for each in results.content["losses"] if each["model"] == results.baseline]
    # Beside this candidate, the baseline's errors may be in other units, or on other words.
    rescaled = {each["output"] for each in losses if abs(each["unit"] - 1) > 1e-3}
    excused = {each["output"] for each in losses if each["excused"]}
    for series in (each for each in results.overall if each.model != results.baseline):
        old, new = (
            earlier.get(results.title(series)),
            results.baseline_entry(results.overall, series),
        )
        direction, now = results.direction(series), number_of(new)
        is_comparable = direction > 0 or series.output not in rescaled
        if old and now is not None and is_comparable and not results.is_count(series):
            ends: list[Any] = [each.get(end) for each in (old, new) for end in ("upper", "lower")]
            error = None
            if None not in ends and series.output not in excused:
                error = math.hypot(ends[0] - ends[1], ends[2] - ends[3]) / _ERRORS_IN_AN_INTERVAL
            then, is_gated = old["value"], series in results.checks
            yield _Change(
                old["name"], series.output, then, now, (then - now) * direction, error, is_gated
            )


def _of_losses(results: Results, blessed: Json) -> Iterator[_Change]:
    earlier = {(each["output"], each["measure"]): each for each in blessed["losses"]}
    for new in (each for each in results.content["losses"] if each["model"] == results.baseline):
        if old := earlier.get((output := new["output"], new["measure"])):
            measure = "error rate" if new["measure"] == "mistakes" else f"mean {new['measure']}"
            fall = new["mean"] - new["excused"] - old["mean"]
            error = math.hypot(old["error"], new["error"])
            name = f"its {measure}" + f" for {output}" * bool(output)
            yield _Change(name, output, old["mean"], new["mean"], fall, error)


def _drifted(results: Results) -> str:
    features = [
        f for each in results.content["drift"] if each["is_baseline"] for f in each["features"]
    ]
    drifted = [f"{text.name(f['feature'])} ({f['distance']:.2f})" for f in features if f["drifted"]]
    if not drifted:
        return " None of its features has drifted." * bool(features)
    return f" What drifted most since its training: {', '.join(drifted[:_FEATURES_QUOTED])}."
