"""The features that drifted most, each with its two distributions."""

from collections.abc import Sequence
from typing import NamedTuple

from tfx_bridge.report import text
from tfx_bridge.report.page.limits import Limits
from tfx_bridge.storage.formats import Json

_MOST_CATEGORIES = 10


class DriftChart(NamedTuple):
    whose: str
    feature: Json
    bins: Sequence[tuple[str, float, float]]  # A name, and its shares in training and today.

    @property
    def largest(self) -> float:
        return max(share for _, *shares in self.bins for share in shares)

    @property
    def has_failed(self) -> bool:
        limit = self.feature["limit"]
        return bool(limit is not None and self.feature["distance"] > limit)


class DriftView(NamedTuple):
    sentences: list[str]
    charts: Sequence[DriftChart]


def drift_view(models: Sequence[Json], limits: Limits) -> DriftView | None:
    sentences, charts = [], []
    for model in models:
        whose = "baseline" if model["is_baseline"] else "candidate" if models[1:] else "model"
        drifted = [each for each in model["features"] if each["drifted"]]
        if total := len(model["features"]):
            verb = "have" if drifted[1:] else "has"
            count = f"{len(drifted) or 'None'} of the {whose}'s {text.plural(total, 'feature')}"
            sentences.append(f"{count} {verb} drifted.")
        sentences += filter(None, [model["note"]])
        charts += [DriftChart(whose, each, _shown_bins(each)) for each in drifted]
    charts.sort(key=lambda each: (not each.has_failed, -each.feature["distance"]))
    shown = limits.take(charts, "drifted feature", "drifted features", "that drifted most")
    return DriftView(sentences, shown) if models else None


def _shown_bins(feature: Json) -> list[tuple[str, float, float]]:
    """Of many categories, those that changed most keep their own bars."""
    bins = [(name, old, new) for name, old, new in feature["bins"]]
    if feature["is_ordered"] or len(bins) <= _MOST_CATEGORIES + 1:
        return bins
    ranked = sorted(bins, key=lambda each: -abs(each[1] - each[2]))
    kept, (_, old, new) = ranked[:_MOST_CATEGORIES], zip(*ranked[_MOST_CATEGORIES:], strict=True)
    return [*(each for each in bins if each in kept), (f"{len(old)} others", sum(old), sum(new))]
