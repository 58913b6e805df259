"""Runs the stock executor, with Fairness Indicators and the notes that explain why it ran."""

import logging
from collections.abc import Callable

from google.protobuf import json_format

from tfx_bridge import storage
from tfx_bridge.errors import brief_message
from tfx_bridge.evaluation import component_job
from tfx_bridge.evaluation.drop_in.run import NeedsStock
from tfx_bridge.evaluation.plan.metrics import fairness, thresholds
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import DETAILS

_LOG = logging.getLogger("tfx_bridge.evaluation")


def run_stock(
    do: Callable[[dict], None], uri: str, properties: dict, reason: NeedsStock | None
) -> None:
    """`do` is the stock executor, given its properties. With no `reason`, the user asked for it."""

    def run(own: dict) -> None:
        layout.clear_evaluation(uri)
        storage.make_folder(uri)
        do(own)

    notes = _notes(reason, properties) if reason else []
    for note in notes:
        _LOG.warning(note)
    try:
        run(_with_fairness(properties) if reason else properties)
    except Exception as error:
        if not (reason and component_job.fairness_thresholds(properties)):
            raise
        # Stock ignores that argument, so it must not be what fails the run.
        notes.append(f"Fairness Indicators cannot be computed here: {brief_message(error)}")
        run(properties)
    DETAILS.write(uri, {"engine": "stock", "rows": None, "notes": notes, "labels": []})


def _with_fairness(properties: dict) -> dict:
    """The stock executor has no Fairness Indicators, but can run ours."""
    if not properties.get("eval_config"):
        return properties
    given = component_job.eval_config_of(properties)
    config = fairness.expanded(given, component_job.fairness_thresholds(properties))
    if config == given:
        return properties
    return {**properties, "eval_config": json_format.MessageToJson(config)}


def _notes(reason: NeedsStock, properties: dict) -> list[str]:
    notes = [f"The stock executor ran, which is slower. {reason}", *dict.fromkeys(reason.doubts)]
    config = properties.get("eval_config") and component_job.eval_config_of(properties)
    if config and thresholds.has_cross_slice_thresholds(config):
        notes.append("The stock executor never passes a cross-slice threshold.")
    if component_job.worst_examples(properties):
        notes.append("The stock executor collects no worst examples.")
    return notes
