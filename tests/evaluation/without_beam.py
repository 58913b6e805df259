"""The Evaluator's own steps in a plain loop, which spares a test the seconds that Beam takes."""

import collections
import functools

import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.evaluators.metrics_validator import validate_metrics
from tensorflow_model_analysis.writers.metrics_plots_and_validations_writer import (
    convert_slice_metrics_to_proto,
)

from tests.evaluation import support
from tfx_bridge.compat.analysis import metric_computations
from tfx_bridge.evaluation.component_job import job_of
from tfx_bridge.evaluation.plan.metrics.thresholds import thresholds_by_key
from tfx_bridge.evaluation.plan.trials.trial import combine
from tfx_bridge.evaluation.tfma.audit import run_audited
from tfx_bridge.evaluation.tfma.label_summary import SummarizeLabels
from tfx_bridge.evaluation.tfma.run import name_classes


class Result(support.Result):
    """Has no differences from a baseline, no intervals and no plots, which TFMA adds on Beam."""

    messages = details = blessed = None

    def __init__(self, job):
        by_slice = collections.defaultdict(list)

        def run(plan):
            by_slice.clear()
            batches, rows_read = [], 0
            for block in plan.job.examples.blocks(plan.block_rows, plan.block_bytes):
                rows_read += len(block)
                for rows, slices in plan.scorer.score(block):
                    batches.append(rows)
                    for key, members in slices.items():
                        by_slice[key].append(rows.take(members))
            summarize = SummarizeLabels(plan.scorer.models, plan.metrics.fast)
            return combine(summarize, batches) | {"rows": rows_read}

        plan, self.details = run_audited(job, run)
        config, models = plan.metrics.config, plan.scorer.models
        labels = {(model.name, head.name): head.label for model in models for head in model.heads}
        sliced = [name_classes((k, _values(config, v)), labels) for k, v in by_slice.items()]
        self.messages = [convert_slice_metrics_to_proto(each, None) for each in sliced]
        if thresholds_by_key(config):
            self.blessed = all(validate_metrics(each, config).validation_ok for each in sliced)


def _values(config, batches):
    values = {}
    for computation in dict.fromkeys(metric_computations(config.metrics_specs, config)):
        is_leaf = isinstance(computation, tfma.metrics.MetricComputation)
        values |= combine(computation.combiner, batches) if is_leaf else computation.result(values)
    is_hidden = lambda key: key.name.startswith("_") or isinstance(key, tfma.metrics.PlotKey)  # noqa: E731
    return {key: value for key, value in values.items() if not is_hidden(key)}


def evaluate(folder, eval_config, label, *, properties=None, **inputs):
    inputs, properties = support.arguments_of(eval_config, label, properties, inputs)
    return Result(job_of(inputs, str(folder), properties))


evaluate_scores = functools.partial(support.evaluate_scores, run=evaluate)
