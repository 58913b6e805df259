"""Runs the stock executor, once its files have been found whole."""

import itertools
import logging
from collections.abc import Callable

from google.protobuf import json_format

from tfx_bridge import storage
from tfx_bridge.compat import evaluator as compat
from tfx_bridge.compat.components import Artifacts
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation import component_job
from tfx_bridge.evaluation.binding import fairness
from tfx_bridge.evaluation.job import Unsupported
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.plan.example_files import whole_folders
from tfx_bridge.examples import parquet, tfrecord
from tfx_bridge.storage.formats import DETAILS

_LOG = logging.getLogger("tfx_bridge.evaluation")


def check_allowed(
    options: Options, described_by: list[str], reason: Unsupported | None = None
) -> None:
    """Refuses arguments that the stock executor would ignore, and whose loss changes the results.

    `described_by` are those that describe the label. With no `reason`, the user asked for stock.
    """
    forbidding = [f"{name}=" for name in described_by]
    forbidding += ['engine="bridge"'] if options.engine == "bridge" else []
    forbidding += ['thresholds_on="interval"'] if options.thresholds_on == "interval" else []
    forbidding += ["interval_key="] if options.interval_key else []
    forbidding += ["max_drift="] if options.max_drift is not None else []
    forbidding += ["input_features="] if options.input_features else []
    forbidding += ["buckets="] if options.buckets else []
    forbidding += ["worst_examples="] if options.worst_examples and not reason else []
    forbidding += ["find_slices="] if options.find_slices and not reason else []
    if forbidding and reason:
        raise BridgeError(
            f"{reason} Only the stock executor supports that, and it cannot use {forbidding[0]}."
        )
    if forbidding:
        raise BridgeError(
            f'The stock executor cannot use {forbidding[0]}. Leave out engine="stock".'
        )


def run_stock(
    do: Callable[[dict], None], inputs: Artifacts, uri: str, properties: dict, reason: str | None
) -> None:
    """`do` is the stock executor, given its properties. With no `reason`, the user asked for it."""
    for split in component_job.splits_of(properties):
        _check_whole(compat.files_of_split(inputs["examples"], split))
    notes = []
    if reason:
        notes.append(f"The stock executor ran, with none of this Evaluator's checks. {reason}")
        options = Options.from_properties(properties)
        notes += ["The stock executor collects no worst examples."] * bool(options.worst_examples)
        notes += ["The stock executor does not search for weak slices."] * options.find_slices
        properties = _with_fairness(properties)
    for note in notes:
        _LOG.warning(note)
    storage.make_folder(uri)
    do(properties)
    DETAILS.write(uri, {"engine": "stock", "rows": None, "notes": notes, "labels": []})


def _check_whole(files: list[str]) -> None:
    """Stock reads a file that was cut short as far as it goes."""
    for path in itertools.chain(*whole_folders(dict.fromkeys(files))):
        with compat.open_with_beam(path) as file:
            is_parquet = file.read(len(parquet.MAGIC)) == parquet.MAGIC
        for _ in () if is_parquet else tfrecord.read_records(path, compat.open_with_beam):
            pass


def _with_fairness(properties: dict) -> dict:
    """The stock executor has no Fairness Indicators, but can run ours."""
    if not properties.get("eval_config"):
        return properties
    given = component_job.eval_config_of(properties)
    config = fairness.expanded(given, component_job.fairness_thresholds(properties))
    if config == given:
        return properties
    return {**properties, "eval_config": json_format.MessageToJson(config)}
