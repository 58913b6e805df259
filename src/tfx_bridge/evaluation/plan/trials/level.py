"""Whether a user's TFMA or Keras metric takes single positions or whole rows, and in what form.

A class may declare its `level`. For the rest there is an experiment on made-up sequences. A metric
that reads rows gives any perfect prediction one value, and notices a mistake late in a row.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.plan.metrics import stock_classes
from tfx_bridge.evaluation.plan.metrics.views import TO_DECLARE_LEVEL, Rows
from tfx_bridge.evaluation.plan.trials.trial import Trial, agree
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.metrics import Level

_LEVELS = {"position": Level.POSITION, "row": Level.ROW}
_SHORT_BY = np.array([0, 2, 1, 3, 0, 3, 2, 1])
_LENGTH, _CLASSES, _REAL_RUNS = 5, 6, 12

# The arguments of a `StockStandIn`.
Form = dict[str, Any]


def declared_level(trial: Trial) -> Level | None:
    level = getattr(trial.built, "level", None)
    if isinstance(level, Level) and level not in _LEVELS.values():
        raise unknown_name(f"The level of {trial.metric.class_name}", level.name, "levels", _LEVELS)
    return level if isinstance(level, Level) else _LEVELS.get(str(level).lower())


def settle(trial: Trial, by_position: Form | None, notes: list[str]) -> Form | None:
    """Returns the form of whole rows, or None for single positions, whose form is given."""
    name, is_declared = trial.metric.class_name, declared_level(trial) is Level.ROW
    small = tuple(min(size, 3) for size in trial.shape) if len(trial.shape) > 1 else (_LENGTH,)
    # A metric may be written for just the real shape or width, which can be slow to try.
    for width in trial.widths_to_try:
        shapes = dict.fromkeys([small, trial.shape or small])
        runs = next(filter(None, (_runs(trial, shape, width) for shape in shapes)), [])
        single = _Run(trial, small, width, None if is_declared else by_position)
        if runs or single.works:
            break
    rows = _choose(trial, runs, single)
    if rows is None and is_declared:
        # Made-up rows need not suit it, and real ones will show its own error.
        return next(_forms(trial, trial.shape))
    if rows is None and not single.works and single.error:
        raise BridgeError(
            f"{single.error} That was on made-up scores. To skip the trial, {TO_DECLARE_LEVEL}"
        )
    if not is_declared and (rows or single.works):
        what = "whole rows, which it read" if rows else "single positions, which it took"
        notes.append(f"{name} is given {what} in a trial. To be sure, {TO_DECLARE_LEVEL}")
    return rows.form_for(trial.shape) if rows else None


def _choose(trial: Trial, runs: list["_Run"], single: "_Run") -> "_Run | None":
    if not single.works:
        fitting = [run for run in runs if run.ignores_padding]
        return next((run for run in fitting if run.understands), next(iter(fitting), None))
    alike = [run for run in runs if run.equals(single, "perfect", "early", "late")]
    if alike and single.notices("late"):
        # Such a metric may still average by row, which shows in rows of different lengths.
        aware = [run for run in alike if run.is_as_in_stock and run.ignores_padding]
        return None if any(r.equals(single, "uneven") for r in aware) else next(iter(aware), None)
    if reader := next((r for r in runs if r.ignores_padding and r.understands), None):
        return reader
    reads_first = any(run.equals(single, "perfect") and run.notices("early") for run in runs)
    # One that reads features alone has each row once for each of its positions.
    is_blind = not any(run.notices(case) for run in runs for case in ("late", "uneven"))
    if (
        alike
        or not runs
        or (is_blind and trial.reads_features)
        or (single.understands and not reads_first)
    ):
        return None
    raise BridgeError(
        f"{trial.metric.class_name} gives one value for single positions and another for whole "
        f"rows, and a trial does not show which it expects. To say which, {TO_DECLARE_LEVEL}"
    )


def _runs(trial: Trial, shape: tuple[int, ...], width: int) -> list["_Run"]:
    runs = (_Run(trial, shape, width, form) for form in _forms(trial, shape))
    return [run for run in runs if run.works]


def _forms(trial: Trial, shape: tuple[int, ...]) -> Iterator[Form]:
    """From the likeliest, which is how stock would give the rows."""
    declared, label = getattr(trial.built, "sparse_y_true", None), trial.label
    has_choice = declared is None and trial.encoding == "one_hot" and label.prediction == "scores"
    is_masked = label.mask_key is not None or trial.has_position_weights
    for label_ids, is_padded, by_position in itertools.product(
        (True, False) if has_choice else (declared is not False,),
        (True, False) if len(shape) <= 1 else (True,),
        (is_masked, not is_masked),
    ):
        filler = (0 if by_position else -1) if label.ignore_id is None else label.ignore_id
        rows = Rows(label_ids, is_padded, by_position, filler, shape)
        yield {"rows": {trial.head.name: dataclasses.asdict(rows)}}


class _Run:
    """A metric's values in one form, on each of a few sets of rows of one shape."""

    def __init__(self, trial: Trial, shape: tuple[int, ...], width: int, form: Form | None) -> None:
        self._trial, self._shape, self._width, self.form = trial, shape, width, form
        self._values: dict[str, dict | None] = {}
        self.error: BridgeError | None = None

    def form_for(self, shape: tuple[int, ...]) -> Form:
        rows = (self.form or {})["rows"]
        return {"rows": {name: own | {"shape": shape} for name, own in rows.items()}}

    @property
    def works(self) -> bool:
        return self.form is not None and self._value("late") is not None

    @property
    def is_steady(self) -> bool:
        return self._are_equal("perfect", "also perfect")

    @property
    def understands(self) -> bool:
        return self.is_steady and self.notices("late")

    @property
    def is_as_in_stock(self) -> bool:
        """Stock pads nothing, and only TFMA's own kind of metric takes rows of any length."""
        is_keras = stock_classes.keras_version(stock_classes.class_of(self._trial.metric))
        is_bare = self._trial.label.ignore_id is None and self._trial.label.mask_key is None
        return self._is_padded or (is_bare and not self._trial.shape and not is_keras)

    @functools.cached_property
    def ignores_padding(self) -> bool:
        if not self._is_padded:
            return self._value("uneven") is not None
        wider = _Run(self._trial, self._shape, self._width, self.form_for((_LENGTH + 2,)))
        if self._shape == (_LENGTH,) and wider.works:
            return self.equals(wider, "uneven")
        return not self._trial.may_be_padded or self._are_equal("perfect", "also perfect")

    def notices(self, mistakes: str) -> bool:
        return self._value(mistakes) is not None and not self._are_equal("perfect", mistakes)

    def equals(self, other: "_Run", *cases: str) -> bool:
        is_same_data = self._shape == other._shape
        return is_same_data and all(_agree(self._value(c), other._value(c)) for c in cases)

    def data(self, case: str) -> ScoredRows:
        trial, width, size = self._trial, self._width, math.prod(self._shape)
        random = np.random.default_rng(case == "also perfect")
        classes = [each for each in trial.classes if each < width][:_CLASSES]
        classes = classes if len(classes) > 1 else [0, 1]
        ids = random.choice(classes, (len(_SHORT_BY), size))
        # Every row has two classes, so a ranking has something to order.
        ids[:, 1:2] = _others(ids[:, :1], classes)
        if self._shape == (_LENGTH,):
            # Only real labels are sure to hold what the metric looks for, such as an entity.
            ids = np.concatenate([ids, trial.real_runs(_LENGTH, _REAL_RUNS, width)])
        is_uneven = case in ("uneven", "also perfect") and trial.may_be_padded
        short_by = np.resize(_SHORT_BY, len(ids))
        lengths = np.maximum(size - short_by * is_uneven, min(2, size))
        is_kept = np.arange(size) < lengths[:, None]
        ids, offset = ids[is_kept], np.nonzero(is_kept)[1]
        late = (offset > 0) & (random.random(len(offset)) < 0.4)
        # With mistakes in the short rows alone, a mean of rows cannot equal one of positions.
        in_short = np.repeat(short_by > 1, lengths) & (late | (offset == 1))
        is_wrong = {"early": offset == 0, "late": late, "uneven": in_short}.get(case, False)
        predicted = np.where(is_wrong, _others(ids, classes), ids)
        # Barely rising, so that the highest score of a row is not that of its first position.
        sure = np.where(is_wrong, 0.95, 0.9) + 2e-7 * (offset % _LENGTH)
        scores = np.empty((len(ids), max(2, width)), np.float32)
        scores[:] = ((1 - sure) / (scores.shape[1] - 1))[:, None]
        scores[np.arange(len(ids)), predicted] = sure
        return trial.rows(ids, scores[:, :width], lengths)

    @property
    def _is_padded(self) -> bool:
        return any(rows["is_padded"] for rows in (self.form or {}).get("rows", {}).values())

    def _are_equal(self, first: str, second: str) -> bool:
        return _agree(self._value(first), self._value(second))

    def _value(self, case: str) -> dict | None:
        if case not in self._values:
            try:
                self._values[case] = self._runner([self.data(case)])
            except BridgeError as error:
                self._values[case], self.error = None, error
        return self._values[case]

    @functools.cached_property
    def _runner(self) -> Any:
        return self._trial.runner(**self.form or {})


def _others(ids: np.ndarray, classes: list[int]) -> np.ndarray:
    """Returns the class that follows each id."""
    return np.take(classes, np.searchsorted(classes, ids, "right"), mode="wrap")


def _agree(first: dict | None, second: dict | None) -> bool:
    return first is not None and second is not None and agree(first, second, 1e-4)
