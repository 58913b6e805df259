"""Tries TFMA's and Keras's metrics on made-up scores, before any inference."""

from collections.abc import Sequence

import numpy as np

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.metrics import catalog, keras_metrics, stock_classes, stock_stand_in
from tfx_bridge.evaluation.plan.metrics.rewriting import MetricPlan
from tfx_bridge.evaluation.plan.model_plan import PlannedModel
from tfx_bridge.evaluation.plan.trials import cost, label_form, level
from tfx_bridge.evaluation.plan.trials.trial import Trial, agree
from tfx_bridge.evaluation.tally.leaves.keras import unmergeable
from tfx_bridge.metrics import Level

_MERGED_POSITIONS = 12


def try_stock_metrics(metrics: MetricPlan, planned: Sequence[PlannedModel], job: Job) -> list[str]:
    """Settles in `metrics.config` what each is given, refuses the unfit, and returns notes."""
    notes: list[str] = []
    candidate = planned[0]
    for spec in metrics.config.metrics_specs:
        if spec.metrics[0].class_name != stock_stand_in.StockStandIn.__name__ or spec.query_key:
            continue
        trials = [
            Trial(spec, metrics.config, planned, index)
            for index, head in enumerate(candidate.model.heads)
            if not head.name or head.name in spec.output_names
        ]
        arguments = metric_arguments(spec.metrics[0]) | _forms(trials, notes)
        catalog.stand_in(spec.metrics[0], stock_stand_in.StockStandIn, **arguments)
        for trial in trials:
            if trial.head.name not in arguments["rows"] and trial.label.prediction == "scores":
                cost.check_cost(trial, job)
                if keras_metrics.is_run_here(trial.metric) and trial.width:
                    _check_batches_do_not_matter(trial)
            notes += _notes(trial)
    return notes


def _forms(trials: Sequence[Trial], notes: list[str]) -> level.Form:
    """Returns the arguments of the `StockStandIn` for all the heads that one metric is for."""
    forms: level.Form = {}
    on_labels: list[str] = []
    on_levels: list[str] = []
    doubt = None
    for trial in [t for t in trials if (t.encoding, t.label.prediction) == ("one_hot", "scores")][
        :1
    ]:
        try:
            forms = label_form.settle(trial, on_labels)
        except BridgeError as error:
            doubt = error
    rows: dict[str, level.Form] = {}
    unsettled = []
    for trial in trials if stock_classes.runs_users_code(trials[0].metric) else ():
        declared = level.declared_level(trial)
        if declared is None and not trial.is_sequence:
            unsettled.append(trial.head.name)
        elif declared is not Level.POSITION and (trial.is_sequence or trial.is_ragged):
            form = level.settle(trial, None if doubt else forms, on_levels)
            rows |= form["rows"] if form else {}
    if len(rows) < len(trials):
        if doubt:
            raise doubt
        notes += on_labels
    notes += on_levels
    return forms | {"rows": rows, "unsettled": unsettled}


def _check_batches_do_not_matter(trial: Trial) -> None:
    rows, run = trial.random_rows(_MERGED_POSITIONS), trial.runner()
    parts = [rows.take(each) for each in np.split(np.arange(_MERGED_POSITIONS), [1, 2, 3, 4, 6])]
    if not agree(run([rows]), run(parts), 1e-4):
        raise unmergeable(trial.metric.class_name)


def _notes(trial: Trial) -> list[str]:
    name, notes = trial.metric.class_name, []
    is_of_classes = trial.encoding == "one_hot" or (
        trial.encoding == "identity" and trial.width > 1
    )
    if is_of_classes and stock_classes.pools_classes(trial.metric, trial.spec):
        notes.append(stock_classes.pooling_note(name, f"label {trial.label.key!r}"))
    arguments = metric_arguments(trial.metric)
    cuts = arguments.get("thresholds", arguments.get("threshold"))
    is_binary = stock_classes.ancestry(trial.metric) & stock_classes.POOL_CLASSES
    if is_binary and stock_classes.cuts_logits(trial.metric) and trial.label.from_logits:
        notes.append(
            f"{name} has the threshold {cuts}, but it is given probabilities, not logits. A logit "
            "of 0 is a probability of 0.5."
        )
    return notes
