"""The content of results.json, looked up by slice and series.

A *series* is one metric of one model and output, followed across the slices.
"""

import math
import re
from collections import defaultdict
from typing import NamedTuple

from tfx_bridge.storage.formats import Json

# For TFMA's and Keras's metrics, which declare nothing about themselves.
_COUNT = re.compile(r"(^|_)count($|\[)|^skipped_labels|^(true|false)_(posi|nega)tives")
_LOWER_IS_BETTER = re.compile(r"loss|entropy|error|perplexity|divergence|hinge|^r?m[as]e$")
_HIGHER_IS_BETTER = re.compile(r"accuracy|precision|recall|f1|^auc|reciprocal_rank|ndcg|^r2")


class Series(NamedTuple):
    model: str
    output: str
    metric: str
    class_id: int | None

    @classmethod
    def of(cls, entry: Json) -> "Series":
        return cls(entry["model"], entry["output"], entry["metric"], entry.get("class_id"))


class Slice(NamedTuple):
    name: str
    features: Json
    versus: Json | None
    hidden: str | None
    note: str | None
    entries: dict[Series, Json]
    rows: int | None

    @property
    def is_overall(self) -> bool:
        return not self.features and self.versus is None

    @property
    def size(self) -> int | None:
        """The stock executor gives no `rows`, but it may have counted them."""
        plain = (e for e in self.entries.values() if not e.get("weighted"))
        counts = (e.get("value") for e in plain if e["name"] == "example_count")
        return self.rows or next((int(each) for each in counts if each is not None), None)


class Results:
    def __init__(self, content: Json) -> None:
        self.content = content
        self.baseline = next((m["name"] for m in content["models"] if m["is_baseline"]), None)
        self.candidates = [m["name"] for m in content["models"] if not m["is_baseline"]]
        self.slices = [
            Slice(
                each["name"],
                each["features"],
                each["versus"],
                each["hidden"],
                each["note"],
                {Series.of(entry): entry for entry in each["metrics"]},
                each.get("rows"),
            )
            for each in content["slices"]
        ]
        self.overall = next((each.entries for each in self.slices if each.is_overall), {})
        self.checks: dict[Series, list[Json]] = {}
        for check in content["verdict"]["checks"]:
            self.checks.setdefault(Series.of(check), []).append(check)
        self._class_names: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for label in content["labels"]:
            names = self._class_names[label["model"], label["output"]]
            names.update({row["id"]: name for name, row in (label["per_class"] or {}).items()})
            names.update({int(at): name for at, name in (label.get("class_names") or {}).items()})

    def class_name(self, series: Series) -> str | None:
        if series.class_id is None:
            return None
        names = self._class_names[series.model, series.output]
        return names.get(series.class_id, str(series.class_id))

    def title(self, series: Series) -> str:
        """Returns a name that tells a series from the candidates' other ones."""
        title = "/".join(
            filter(None, (self.output_title(series.model, series.output), series.metric))
        )
        return title if series.class_id is None else f"{title} of {self.class_name(series)}"

    def output_title(self, model: str, output: str) -> str:
        """Is empty for the only output of the only candidate."""
        return "/".join(filter(None, (model if len(self.candidates) > 1 else "", output)))

    def is_count(self, series: Series) -> bool:
        return bool(self._declared(series).get("is_count", _COUNT.search(series.metric.lower())))

    def direction(self, series: Series) -> int:
        """Returns 1 if higher is better, -1 if lower is, and 0 if nothing says which."""
        checks, name = self.checks.get(series, []), series.metric.lower()
        stated = {check["threshold"].get("higher_is_better") for check in checks} - {None}
        if len(stated) == 1 and not self.is_count(series):
            return 1 if stated.pop() else -1
        if declared := self._declared(series):
            return int(declared["direction"])
        return -1 if _LOWER_IS_BETTER.search(name) else int(bool(_HIGHER_IS_BETTER.search(name)))

    def _declared(self, series: Series) -> Json:
        by_name = self.content.get("declared", {}).get(series.output, {})
        return dict(by_name.get(series.metric.partition("[")[0], {}))

    def baseline_entry(self, entries: dict[Series, Json], series: Series) -> Json:
        return (
            {} if self.baseline is None else entries.get(series._replace(model=self.baseline), {})
        )

    def numbers(
        self, entries: dict[Series, Json], *, of_baseline: bool = False
    ) -> dict[str, float]:
        """Returns one slice's numbers by name."""
        return {
            self.title(series): value
            for series, entry in entries.items()
            if (series.model == self.baseline) == of_baseline
            and (value := number_of(entry)) is not None
        }


def number_of(entry: Json | None) -> float | None:
    """Returns an entry's number, NaN and the infinities included, or None if it is no number."""
    if not entry or "value" not in entry:
        return None
    return float(entry.get("non_finite", math.nan) if entry["value"] is None else entry["value"])
