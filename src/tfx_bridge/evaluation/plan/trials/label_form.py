"""Whether a metric takes class ids or one-hot labels. Given the wrong ones, many run all the same.

Keras's own classes are known, and any class may declare `sparse_y_true`. For the rest there is an
experiment: a metric that understands its labels notices when two rows swap their predictions.
"""

import itertools
from typing import Any

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.plan.metrics import stock_classes
from tfx_bridge.evaluation.plan.trials.trial import Trial, agree

# With two classes, the first column of a one-hot label looks like an id.
_CLASSES_SWAPPED = 4
_DECLARE = "set sparse_y_true on the class: True for class ids, False for one-hot labels."


def settle(trial: Trial, notes: list[str]) -> dict[str, bool]:
    """Returns the arguments `label_ids` and `predicted_ids` of the metric's `StockStandIn`."""
    config, classes = trial.metric, stock_classes.ancestry(trial.metric)
    built = trial.built
    takes_ids = getattr(built, "sparse_y_true", None)
    if takes_ids is None and stock_classes.runs_users_code(config):
        takes_ids = _by_experiment(trial, classes, notes)
    if takes_ids is None:
        takes_ids = classes & stock_classes.TAKE_IDS
    return {
        "label_ids": bool(takes_ids),
        "predicted_ids": stock_classes.IOU in classes and bool(built.sparse_y_pred),
    }


def _by_experiment(trial: Trial, classes: set[str], notes: list[str]) -> bool | None:
    """Returns None if the form does not matter, or is left to the class that it inherits from."""
    name, widths = trial.metric.class_name, trial.widths_to_try
    widths = [*widths, _CLASSES_SWAPPED] if widths == [trial.width] else widths
    has_run = False
    for width in (each for each in widths if each > 1):
        with_ids, one_hot = (_swap(trial, width, label_ids) for label_ids in (True, False))
        if _noticed(with_ids) != _noticed(one_hot):
            takes_ids = _noticed(with_ids) > _noticed(one_hot)
            form = "class ids" if takes_ids else "one-hot labels"
            notes.append(
                f"{name} is given {form}, which it read in a trial. To be sure, {_DECLARE}"
            )
            return takes_ids
        has_run |= bool(with_ids)
        if with_ids and all(map(agree, itertools.chain(*with_ids), itertools.chain(*one_hot))):
            return None
    known = stock_classes.READ_THE_ORDER | stock_classes.READ_A_DISTRIBUTION
    if has_run and not classes & (known | stock_classes.READ_PROBABILITIES):
        raise BridgeError(
            f"{name} gives one value for class ids and another for one-hot labels, and a trial "
            f"does not show which it expects. To say which, {_DECLARE}"
        )
    notes.append(f"A trial does not show which labels {name} expects. To be sure, {_DECLARE}")
    return None


def _swap(trial: Trial, width: int, label_ids: bool) -> list[tuple[Any, Any]]:
    """For pairs of classes, the values with right and with swapped predictions; [] on an error."""
    classes = range(min(width, _CLASSES_SWAPPED))
    values = []
    try:
        run = trial.runner(label_ids=label_ids)
        for a, b in itertools.combinations(classes, 2):
            # The other rows give every class a hit, so that ratios are defined.
            others = [_scores(width, each, (each + 1) % width) for each in classes]
            pair = [_scores(width, a, b), _scores(width, b, a)]
            ids = np.array([a, b, *classes])
            right, swapped = (np.stack([*rows, *others]) for rows in (pair, pair[::-1]))
            values.append((run([trial.rows(ids, right)]), run([trial.rows(ids, swapped)])))
    except BridgeError:
        return []
    return values


def _noticed(values: list[tuple[Any, Any]]) -> int:
    return sum(not agree(*pair) for pair in values) if values else -1


def _scores(width: int, first: int, last: int) -> np.ndarray:
    scores = np.ones(width)
    scores[first], scores[last] = 3 * width, 0.5
    return scores / scores.sum()
