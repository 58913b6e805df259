"""The slices of both kinds that a `Tally` shows, as entries of details.json."""

import itertools
import math
from typing import Any

import numpy as np
from google.protobuf import text_format
from scipy import special

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.evaluation.search.candidates import MOST_LISTED, Slice
from tfx_bridge.evaluation.search.search import Search, Totals
from tfx_bridge.evaluation.search.significance import Sums
from tfx_bridge.evaluation.search.tables import ACCURACY, Coded, Sample, Tally
from tfx_bridge.storage.formats import Json

# With enough rows, any difference is clear. These are the least that are worth a look.
_LEAST_RATIO = {"weak": 1.1, "regressed": 1.02}


class Findings:
    """`losses` has each kind's measure: the first that all rows allow."""

    def __init__(self, tally: Tally, fewest_rows: int = 0) -> None:
        self._fewest_rows = fewest_rows
        self._tally, self._rows = tally, Coded.joined(tally.waiting)
        self._totals = {
            target: Totals(tally, self._rows, target)
            for target in self._rows.targets
            if len(self._rows.weight) and all(target in each.columns for each in tally.added)
        }
        self.losses: dict[str, Any] = {}
        for loss, is_change in (each for each in self._totals if each[0] != ACCURACY):
            self.losses.setdefault("regressed" if is_change else "weak", loss)

    def slices(self, level: float) -> list[Json]:
        """Returns the worst first. `level` is the chance of any, where there is none to find."""
        sample = Sample.joined([Sample.of(self._rows), *self._tally.samples])
        found: list[tuple[float, Json]] = []
        with np.errstate(all="ignore"):
            for kind, loss in self.losses.items():
                target = loss, kind == "regressed"
                search = Search(self._tally, self._rows, target, level / len(self.losses))
                listed = (
                    (each.merit, self._described(kind, each)) for each in search.slices(sample)
                )
                found += itertools.islice(
                    (each for each in listed if self._matters(each[1])), MOST_LISTED
                )
        return [entry for _, entry in sorted(found, key=lambda each: -each[0])]

    def _described(self, kind: str, found: Slice) -> Json:
        loss, is_change = self.losses[kind], kind == "regressed"
        names = [self._tally.features[at].name for at in found.group]
        pairs = sorted(zip(names, found.conditions, strict=True))
        values = {name: each.value for name, each in pairs}
        config = config_pb2.EvalConfig(slicing_specs=[{"feature_values": values}])
        own = self._totals[loss, False].by_row(found.group, found.conditions)
        value, other = self._compared(loss, found, is_change)
        accuracy, other_accuracy = self._compared(ACCURACY, found, is_change)
        margin = self._margin(self._totals[loss, is_change], found)
        if is_change:
            lower, upper = value - other - margin, value - other + margin
        else:
            # A mean of losses is skewed, and never negative.
            lower, upper = (value * math.exp(min(50, side * margin / value)) for side in (-1, 1))
        return {
            "kind": kind,
            "slice": " and ".join(each.text for _, each in pairs),
            "feature_values": values,
            "config": text_format.MessageToString(config, as_utf8=True, as_one_line=True),
            "rows": int(own.count),
            "measure": loss.measure,
            "value": value,
            "other": other,
            "lower": lower,
            "upper": upper,
            "share_of_loss": float(own.total / self._totals[loss, False].by_row().total),
            "accuracy": accuracy,
            "other_accuracy": other_accuracy,
        }

    def _compared(self, measure: Any, found: Slice, is_change: bool) -> tuple[Any, Any]:
        """Returns the slice's mean, and then the baseline's there or that of all other rows."""
        if (measure, is_change) not in self._totals:
            return None, None
        totals = self._totals[measure, False]
        own = totals.by_row(found.group, found.conditions)
        if not is_change:
            return float(own.mean), float(totals.by_row().without(own).mean)
        change = self._totals[measure, True].by_row(found.group, found.conditions)
        return float(own.mean), max(0.0, float(own.mean - change.mean))

    def _margin(self, totals: Totals, found: Slice) -> float:
        """Half the width of a 95% interval."""
        if self._tally.are_related:
            sums = Sums.of_units(*totals.by_unit(found.group, found.conditions))
        else:
            sums = totals.by_row(found.group, found.conditions)
        return float(special.stdtrit(sums.freedom, 0.975) * np.sqrt(sums.squared_error()))

    def _matters(self, entry: Json) -> bool:
        """The search caps the losses, and what it finds must show without that too."""
        is_worse = entry["value"] >= _LEAST_RATIO[entry["kind"]] * entry["other"]
        return bool(is_worse and entry["lower"] > 0 and entry["rows"] >= self._fewest_rows)
