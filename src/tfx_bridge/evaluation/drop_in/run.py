"""Runs a job that has no label transform, or says why only the stock executor can."""

import logging
from collections.abc import Callable

import apache_beam as beam

from tfx_bridge.compat.components import Artifacts
from tfx_bridge.compat.extraction import has_rubber_stamp
from tfx_bridge.errors import BridgeError, brief_message, root_message
from tfx_bridge.evaluation.drop_in.answers import StockAnswers
from tfx_bridge.evaluation.drop_in.doubts import Doubts
from tfx_bridge.evaluation.drop_in.plan import StockPlan, check_metrics, make_plan
from tfx_bridge.evaluation.plan.metrics.thresholds import has_cross_slice_thresholds
from tfx_bridge.evaluation.review import Review, locate
from tfx_bridge.evaluation.tfma.output import Output
from tfx_bridge.evaluation.tfma.stages import Work, evaluate_blocks
from tfx_bridge.evaluation.tfma.verdicts import Validator
from tfx_bridge.examples.on_beam import read_blocks
from tfx_bridge.storage.formats import DETAILS

_LOG = logging.getLogger("tfx_bridge.evaluation")
_BLOCK_ROWS, _TRIED_ROWS = 2**15, 256


class NeedsStock(BridgeError):
    """The message is the reason. `doubts` are the notes that the first rows have already earned."""

    def __init__(self, reason: str, doubts: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.doubts = doubts


def evaluate(
    inputs: Artifacts, output_uri: str, properties: dict, make_pipeline: Callable[[], beam.Pipeline]
) -> bool | None:
    """Writes what the stock executor would. Returns the verdict, or None with no threshold."""
    doubts: list[str] = []
    try:
        plan = make_plan(inputs, properties)
        work = work_of(plan, output_uri)
        _try_first_rows(plan, work, doubts)
        work.output.start()
        with make_pipeline() as pipeline:
            sizes = _BLOCK_ROWS, plan.scorer.max_batch_bytes // 8
            blocks = read_blocks(pipeline, plan.examples, *sizes, by_content=work.draws_rows)
            evaluate_blocks(blocks, work)
    except Exception as error:
        # Whatever failed here, stock may be able to do.
        reason = root_message(error) or f"In batches it failed: {brief_message(error)}"
        raise NeedsStock(reason.partition("\n")[0], tuple(doubts)) from error
    details = DETAILS.read(work.output.waiting)
    details["notes"] = list(dict.fromkeys([*plan.notes, *details["notes"]]))
    if has_cross_slice_thresholds(plan.metrics.config):
        details["notes"].append("Cross-slice thresholds were checked. Stock never passes one.")
    locate(details, plan.examples)
    for note in details["notes"]:
        _LOG.warning(note)
    locations = {each.model_name: each.model_path for each in plan.scorer.models}
    data = "<user provided PCollection>", "<unknown>"
    return work.output.publish(details, plan.stored_config, locations or {"": "<unknown>"}, *data)


def work_of(plan: StockPlan, output_uri: str) -> Work:
    config = plan.metrics.config
    is_stamp = has_rubber_stamp(plan.scorer.models or None)
    output = Output(output_uri, Validator(config, plan.thresholds_on, is_stamp))
    baseline = next((spec.name for spec in config.model_specs if spec.is_baseline), None)
    review = Review(StockAnswers(config), baseline, plan.worst_examples, plan.examples.format)
    return Work(plan.scorer.score, plan.metrics, Doubts(config), review, output)


def _try_first_rows(plan: StockPlan, work: Work, doubts: list[str]) -> None:
    """Most reasons show here, before a job is sent to a cluster."""
    doubts += plan.notes
    block = next(plan.examples.blocks(_TRIED_ROWS, plan.scorer.max_batch_bytes // 8), None)
    if block is None:
        raise BridgeError("There are no examples.")
    batch, slices, _ = next(plan.scorer.score(block))
    doubts += sorted(work.summary.add_input(work.summary.create_accumulator(), batch).notes)
    check_metrics(plan.metrics.config)
    list(plan.metrics.of_rows(batch, dict(list(slices.items())[:1]), None))
