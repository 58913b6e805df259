"""The readings of TFMA's own labels and predictions, which only the metrics say anything about."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from tfx_bridge.evaluation.plan.metrics import stock_classes
from tfx_bridge.evaluation.review.answers import Answers, Counted, Guesses, readings_of
from tfx_bridge.evaluation.review.findings import Readings
from tfx_bridge.evaluation.tally.batch import Batch
from tfx_bridge.evaluation.tally.reading import Pairs, Reading, by_example
from tfx_bridge.metrics import Need


class StockAnswers:
    def __init__(self, config: Any) -> None:
        self._config = config
        self._needs: dict[tuple[str, str], Need] = {}
        for head, metric, _ in stock_classes.by_head(config):
            needs = stock_classes.needs_of(metric, "identity")
            self._needs[head] = needs | self._needs.get(head, Need.NOTHING)

    def __call__(self, batch: Batch, wants_all: bool) -> Readings:
        readings: dict[tuple[str, str], list[Answers]] = {head: [] for head in self._needs}
        for head, needs in self._needs.items():
            try:
                pairs = Reading(self._config, *head, example_weighted=True).stored(batch)
            except ValueError:
                continue  # It is for a metric that reads them to object.
            are_numbers = all(each.ndim > 1 and each.dtype.kind in "biuf" for each in pairs)
            if are_numbers and all(each.size for each in pairs):
                readings[head] = list(_readings(pairs, needs, wants_all))
        return readings


def _readings(pairs: Pairs, needs: Need, wants_all: bool) -> Iterator[Answers]:
    label, scores, weight = map(by_example, pairs)
    size, width, are_ids = scores.shape[1], pairs.prediction.shape[-1], scores.dtype.kind != "f"
    if label.shape[1] == size and (weight.shape[1] == size or are_ids):
        width = 1
    positions = size // width
    is_paired = label.shape[1] in (size, positions) and weight.shape[1] in (1, positions)
    if not is_paired or (width > 2 and not wants_all):
        return
    weight = np.broadcast_to(weight, (len(weight), positions)).ravel().astype(float)
    scores, label = scores.reshape(-1, width), label.reshape(len(weight), -1)
    if label.shape[1] < width:
        if (label != np.floor(label)).any():
            return
        # As in TFMA, an id such as -1 is no class.
        label = label[:, 0].astype(int)
        weight = weight * ((label >= 0) & (label < width))
    counted, kept = Counted.among(np.full(len(pairs.label), positions), weight)
    label, scores, logits = label[kept], scores[kept], None
    if are_ids and label.ndim == 2 and label.dtype.kind != "f":
        label, ids = label[:, 0], scores[:, 0]
        yield Guesses(counted, label, ids, list, label == ids)
        return
    if Need.LOGITS in needs:
        are_rivals = label.ndim == 1 or (Need.EXCLUSIVE in needs and width > 1)
        with np.errstate(all="ignore"):
            logits = scores
            scores = special.softmax(logits, axis=1) if are_rivals else special.expit(logits)
    must_be_shares = Need.UNIT_RANGE in needs
    yield from readings_of(counted, label, scores, logits=logits, must_be_shares=must_be_shares)
