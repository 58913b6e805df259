"""`LibraryMetrics`: the TFMA and Keras metrics that take one view of a head, as one accumulator."""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.errors import BridgeError, brief_message
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, Results, Together
from tfx_bridge.evaluation.aggregate.combiners import batched, histograms, totals
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.aggregate.metric_adapters import check_one_label_a_row
from tfx_bridge.evaluation.aggregate.views import View
from tfx_bridge.evaluation.scoring.batch import ScoredBatch

_MAP = re.compile(r"(?<=class_weights=)\{(.*?)\}")

# The examples in each fold, and the combiners' states; or None where nothing counts.
_State = tuple[np.ndarray, Any] | None


class LibraryMetrics(Accumulator):
    """`computations` are TFMA's, each with the class name of the metric that it is for.

    Equal ones are made once. A slice in which nothing counts has no results.
    """

    def __init__(self, view: View, computations: Sequence[tuple[str, Any]]) -> None:
        owners = {each: class_name for class_name, each in computations}
        combined, derived, self.across_slices, self.after_intervals = analysis.separated(owners)
        self.view = view
        distinct = {_name(each): each for each in combined}
        self.combiners = {n: Explained(batched(each), owners[each]) for n, each in distinct.items()}
        # Keys that differ only in the order of their class weights have one value.
        made = {_text(key): key for each in distinct.values() for key in each.keys}
        keys = (key for each in combined for key in each.keys)
        self._aliases = {key: made[_text(key)] for key in keys if key != made[_text(key)]}
        self._together = Together(self.combiners)
        self._derived = [(totals.quicker(histograms.quicker(e)), owners[e]) for e in derived]
        self.features, self.wants_extracts = self._together.features, self._together.wants_extracts

    def add(self, batch: ScoredBatch, groups: Groups) -> list[_State]:
        self._check(batch)
        states: list[_State] = [None] * groups.slices
        for counts, examples in self.view.of(batch):
            spread = groups if counts is None else groups.spread(counts)
            if (sizes := spread.sizes()).any():
                pairs = zip(sizes, self._together.add(examples, spread), strict=True)
                found = (p if n else None for p, n in zip(pairs, sizes.sum(axis=1), strict=True))
                states = list(map(self.merge, states, found))
        return states

    def merge(self, first: _State, second: _State) -> _State:
        if first is None or second is None:
            return first or second
        return first[0] + second[0], self._together.merge(first[1], second[1])

    def results(self, state: _State, leave_out: Sequence[int]) -> list[Results]:
        if state is None:
            return [{} for _ in range(1 + len(leave_out))]
        sizes, inner = state
        folds = [fold for fold in leave_out if sizes[fold] < sizes.sum()]
        whole, *others = self._together.results(inner, folds)
        for results in (whole, *others):
            results.update({alias: results[key] for alias, key in self._aliases.items()})
        for computation, class_name in self._derived:
            is_plot = others and computation.keys and all(map(_is_plot, computation.keys))
            with explained(class_name):
                for results in [whole] if is_plot else [whole, *others]:
                    results.update(computation.result(results))
        without = dict(zip(folds, others, strict=True))
        return [whole, *(without.get(fold, {}) for fold in leave_out)]

    def _check(self, batch: ScoredBatch) -> None:
        outcomes = batch.head(self.view.model, self.view.output)
        name = next((each.class_name for each in self.combiners.values()), "A metric")
        if not self.view.is_weighted and (outcomes.mask != 1).any():
            raise BridgeError(
                f"{name} is unweighted, so it cannot follow a mask that holds fractions. Make the "
                "mask 0 or 1, and give weights as example_weight_key."
            )
        if batch.query_rows:
            check_one_label_a_row(outcomes)
        elif self.view.needs_one_position and (outcomes.counted > 1).any():
            raise BridgeError(
                f"{name} was given single labels, and only later rows have several. If it takes "
                'single positions, set its level to "position"; if whole rows, give the label '
                "shape=."
            )


class Explained(Accumulator):
    def __init__(self, inner: Accumulator, class_name: str) -> None:
        self.inner, self.class_name = inner, class_name
        self.features, self.wants_extracts = inner.features, inner.wants_extracts

    def add(self, batch: Any, groups: Groups) -> Sequence[Any]:
        with explained(self.class_name):
            return self.inner.add(batch, groups)

    def merge(self, first: Any, second: Any) -> Any:
        with explained(self.class_name):
            return self.inner.merge(first, second)

    def results(self, state: Any, leave_out: Sequence[int]) -> list[Results]:
        with explained(self.class_name):
            return self.inner.results(state, leave_out)


@contextlib.contextmanager
def explained(class_name: str) -> Iterator[None]:
    """Shortens the errors of TFMA and TensorFlow, which print whole batches."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, BridgeError) and str(error).startswith(class_name):
            raise
        raise BridgeError(
            f"{class_name} cannot be computed on these labels and scores: {brief_message(error)} "
            "Check its arguments, and the label's encoding."
        ) from None


def _is_plot(key: Any) -> bool:
    return isinstance(key, tfma.metrics.PlotKey) and not analysis.is_private(key)


def _name(computation: Any) -> bytes:
    """What TFMA tells computations apart by. It is the same in every process."""
    kinds = [type(computation.combiner).__name__, *(p.name for p in computation.preprocessors)]
    texts = sorted(map(_text, computation.keys))
    return hashlib.sha256(repr([kinds, texts]).encode()).digest()[:12]


def _text(key: Any) -> str:
    """A private key's name lists the class weights, in whatever order a proto's map gave them."""
    return _MAP.sub(lambda match: str(sorted(match[1].split(", "))), repr(tuple(key)))
