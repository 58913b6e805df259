"""Any other combiner of TFMA's or of a user's, which is fed one example at a time."""

import copy
import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.combiners import only_filter
from tfx_bridge.evaluation.aggregate.accumulator import CellByCell, Results
from tfx_bridge.evaluation.aggregate.examples import Examples

_USUAL = {tfma.LABELS_KEY, tfma.PREDICTIONS_KEY, tfma.EXAMPLE_WEIGHTS_KEY}


class OneByOne(CellByCell):
    """The state holds the combiner's accumulator, which may itself be None."""

    def __init__(self, computation: Any) -> None:
        self._computation = computation
        self._is_standard = only_filter(computation.preprocessors)
        self.wants_extracts = not self._is_standard or any(
            each.include_filter.keys() - _USUAL for each in computation.preprocessors
        )

    @functools.cached_property
    def _combiner(self) -> Any:
        combiner, preprocessors = self._computation.combiner, self._computation.preprocessors
        for each in (combiner, *preprocessors):
            each.setup()
            weakref.finalize(self, each.teardown)
        for each in preprocessors:
            each.start_bundle()
        return combiner

    def state_maker(self, batch: Examples) -> Callable[[np.ndarray], list[Any]]:
        combiner = self._combiner

        def state_of(members: np.ndarray) -> list[Any]:
            accumulator = combiner.create_accumulator()
            for index in members.tolist():
                accumulator = combiner.add_inputs(accumulator, self._inputs(batch.extracts(index)))
            return [combiner.compact(accumulator)]

        return state_of

    def join(self, first: list[Any], second: list[Any]) -> list[Any]:
        # Some of TFMA's combiners add the first one twice, so it is empty.
        states = [self._combiner.create_accumulator(), *first, *second]
        return [self._combiner.merge_accumulators(states)]

    def values(self, state: list[Any] | None) -> Results:
        (accumulator,) = state or [self._combiner.create_accumulator()]
        return dict(self._combiner.extract_output(accumulator))

    def _inputs(self, extracts: dict[str, Any]) -> list[Any]:
        if self._is_standard:
            return [tfma.metrics.StandardMetricInputs(extracts)]
        results = [extracts]
        for preprocessor in self._computation.preprocessors:
            results = [new for each in results for new in preprocessor.process(copy.copy(each))]
        return results
