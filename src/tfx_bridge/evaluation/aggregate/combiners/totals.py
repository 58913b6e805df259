"""Combiners that are a few weighted totals: counts, means, errors, correlations and flips."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from tfx_bridge.compat import analysis
from tfx_bridge.compat.combiners import CLASS_SHARES, mean_of_totals, settings_of
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, Results, Sums
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.pairing import Pairing, by_example, row_sums
from tfx_bridge.metrics import ratio
from tfx_bridge.metrics.reductions import clipped_loss

_Terms = Sequence[np.ndarray]
_NEGLIGIBLE = 1e-7


class _Totals(Sums):
    """Puts its totals in the `fields` of TFMA's own accumulator, and lets TFMA finish."""

    fields: ClassVar[Sequence[str]] = ()

    def __init__(self, combiner: Any, keys: Sequence[Any]) -> None:
        self.combiner, self.keys, self.settings = combiner, keys, settings_of(combiner)
        self.pairing = Pairing.of(combiner, keys[0])

    def values(self, *totals: float) -> Results:
        accumulator = self.combiner.create_accumulator()
        for field, total in zip(self.fields, totals, strict=True):
            setattr(accumulator, field, total)
        return dict(self.combiner.extract_output(accumulator))

    def flat(self, batch: Examples, **changes: Any) -> list[np.ndarray]:
        pairs = dataclasses.replace(self.pairing, **changes).flat(batch)
        return [each.astype(float, copy=False) for each in pairs]


class _Mean(_Totals):
    def values(self, *totals: float) -> Results:
        return {self.keys[0]: ratio(*totals)}


class _ExampleCount(_Totals):
    """Of queries. Rows are counted by `metrics.ExampleCount`."""

    def terms(self, batch: Examples) -> _Terms:
        is_weighted = self.keys[0].example_weighted
        return [by_example(batch.weight).sum(1, float) if is_weighted else np.ones(len(batch))]

    def values(self, *totals: float) -> Results:
        return dict.fromkeys(self.keys, totals[0])


class _LabelsAndPredictions(_Totals):
    fields = ("total_weighted_labels", "total_weighted_predictions", "total_weighted_examples")

    def terms(self, batch: Examples) -> _Terms:
        if self.pairing.sub_key and (self.pairing.sub_key.top_k or 0) > 1:
            raise BridgeError("TFMA has no mean label, mean prediction or calibration at top_k.")
        label, prediction, weight = self.flat(batch)
        return _weighted(weight, label, prediction, 1)


def quicker(derived: Any) -> Any:
    """TFMA's means take longer than the rest of a slice, and are NaN if all weights are tiny."""
    if (found := mean_of_totals(derived)) is None:
        return derived
    (source, total), (key,) = found, derived.keys

    def result(values: Results) -> Results:
        totals = values[source]
        return {key: ratio(getattr(totals, total), totals.total_weighted_examples)}

    return type(derived)(derived.keys, result)


class _Pearson(_Totals):
    fields = tuple(
        f"total_weighted_{name}"
        for name in (
            *("labels", "predictions", "squared_labels", "squared_predictions"),
            *("labels_times_predictions", "examples"),
        )
    )

    def terms(self, batch: Examples) -> _Terms:
        y, p, weight = self.flat(batch, sub_key=None)
        return _weighted(weight, y, p, y * y, p * p, y * p, 1)


class _Tjur(_Totals):
    fields = tuple(
        f"total_{side}_weighted_{name}"
        for name in ("labels", "predictions")
        for side in ("negative", "positive")
    )

    def terms(self, batch: Examples) -> _Terms:
        y, p, weight = self.flat(batch)
        return _weighted(weight, 1 - y, y, (1 - y) * p, y * p)


_ERRORS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "_MeanAbsoluteErrorCombiner": lambda y, p: np.abs(y - p),
    "_MeanSquaredErrorCombiner": lambda y, p: (y - p) ** 2,
    "_MeanAbsolutePercentageErrorCombiner": lambda y, p: (
        100 * np.abs(y - p) / np.maximum(np.abs(y), np.finfo(float).eps)  # As in scikit-learn.
    ),
    "_MeanSquaredLogarithmicErrorCombiner": lambda y, p: (np.log1p(y) - np.log1p(p)) ** 2,
}


class _RegressionError(_Mean):
    def terms(self, batch: Examples) -> _Terms:
        label, prediction, weight = self.flat(batch)
        error = _ERRORS[type(self.combiner).__name__](label, prediction)
        if not np.isfinite(error := np.where(weight == 0, 0, error)).all():
            at = np.flatnonzero(~np.isfinite(error))[0]
            raise BridgeError(
                f"It is undefined for the label {label.flat[at]:g} and the prediction "
                f"{prediction.flat[at]:g}. Use another metric, or limit the model's output."
            )
        return _weighted(weight, error, 1)


class _BinaryCrossEntropy(_Mean):
    def terms(self, batch: Examples) -> _Terms:
        pairs, smoothing = self.pairing.whole(batch), self.settings.label_smoothing
        y, p = by_example(pairs.label), by_example(pairs.prediction).astype(float)
        y = y * (1 - smoothing) + smoothing / 2
        if self.settings.from_logits:
            loss = np.maximum(p, 0) - p * y + np.log1p(np.exp(-np.abs(p)))
        else:
            loss = y * clipped_loss(p) + (1 - y) * clipped_loss(1 - p)
        weight = _only_weight(pairs.weight)
        return loss.mean(axis=1) * weight, weight


class _CategoricalCrossEntropy(_Mean):
    def terms(self, batch: Examples) -> _Terms:
        (y, p, weight), smoothing = self.pairing.whole(batch), self.settings.label_smoothing
        if p.ndim > 2 or y.ndim > 2:
            raise BridgeError("TFMA's CategoricalCrossEntropy is wrong for sequences. Use Keras's.")
        y = y * (1 - smoothing) + smoothing / p.shape[1]
        if self.settings.from_logits:
            losses = -special.log_softmax(p.astype(float), axis=1)
        else:
            losses = clipped_loss(p / p.sum(axis=1, keepdims=True, dtype=float))
        loss = np.where(y == 0, 0, y * losses).sum(axis=1)
        return loss * _only_weight(weight), _only_weight(weight)


class _ClassShares(_Totals):
    """The weights of `weighted_macro_average`."""

    def terms(self, batch: Examples) -> _Terms:
        pairs = self.pairing.whole(batch)
        label, weight = pairs.label, pairs.single_weight()
        if label.ndim > 2:
            raise BridgeError("weighted_macro_average needs one position a row.")
        ids = sorted(self.settings.class_ids)
        shares = (label[:, 0] == i if label.shape[1] == 1 else label[:, i] for i in ids)
        return [share * weight for share in shares] or [weight]

    def values(self, *totals: float) -> Results:
        by_class = dict(zip(sorted(self.settings.class_ids), totals, strict=False))
        return dict(self.combiner.extract_output(by_class))


class _Comparison(_Totals):
    def both(self, batch: Examples, *, first_only: bool) -> list[np.ndarray]:
        """Returns the baseline's scores, the candidate's, and the baseline's weights."""
        candidate = dataclasses.replace(self.pairing, sub_key=None, reads_no_label=True)
        baseline = dataclasses.replace(candidate, model=self.settings.baseline_model_name)
        (_, old, weight), (_, new, _) = baseline.flat(batch), candidate.flat(batch)
        width = 1 if first_only else min(old.shape[1], new.shape[1])
        return [each[:, :width] for each in (old, new, weight)]


class _Flips(_Comparison):
    fields = tuple(
        f"num_weighted_{name}"
        for name in ("examples", "neg_to_neg", "neg_to_pos", "pos_to_neg", "pos_to_pos")
    )

    def terms(self, batch: Examples) -> _Terms:
        old, new, weight = self.both(batch, first_only=analysis.IS_BEFORE_0_52)
        if not analysis.IS_BEFORE_0_52:
            old, new = old.astype(float), new.astype(float)
        was, is_now = old > self.settings.threshold, new > self.settings.threshold
        return _weighted(weight, 1, ~was & ~is_now, ~was & is_now, was & ~is_now, was & is_now)


class _PredictionDifference(_Comparison, _Mean):
    def terms(self, batch: Examples) -> _Terms:
        old, new, weight = self.both(batch, first_only=True)
        gap, size = 2 * np.abs(old - new), np.abs(old + new)
        are_zero = (gap < _NEGLIGIBLE) & (size < _NEGLIGIBLE)
        return _weighted(weight, np.where(are_zero, 0, gap / size), 1)


def _weighted(weight: np.ndarray, *terms: Any) -> _Terms:
    return [row_sums(weight * term) for term in terms]


def _only_weight(weight: np.ndarray) -> np.ndarray:
    if weight.shape[1:] != (1,):
        raise BridgeError("TFMA's cross-entropies take one weight a row. Use Keras's.")
    return weight[:, 0].astype(float)


COMBINERS: dict[str, Callable[..., Accumulator | None]] = {
    "_ExampleCountCombiner": _ExampleCount,
    "_WeightedLabelsPredictionsExamplesCombiner": _LabelsAndPredictions,
    "_SquaredPearsonCorrelationCombiner": _Pearson,
    "_TjurDiscriminationCombiner": _Tjur,
    "_BinaryCrossEntropyCombiner": _BinaryCrossEntropy,
    "_CategoricalCrossEntropyCombiner": _CategoricalCrossEntropy,
    CLASS_SHARES: _ClassShares,
    "_BooleanFlipCountsCombiner": _Flips,
    "_SymmetricPredictionDifferenceCombiner": _PredictionDifference,
    **dict.fromkeys(_ERRORS, _RegressionError),
}
