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
from tfx_bridge.evaluation.plan.job_plan import make_plan
from tfx_bridge.evaluation.plan.metrics.thresholds import thresholds_by_key
from tfx_bridge.evaluation.tfma.label_summary import SummarizeLabels
from tfx_bridge.evaluation.tfma.run import name_classes


class Result(support.Result):
    """Has no differences from a baseline, no intervals and no plots, which TFMA adds on Beam."""

    messages = details = blessed = None

    def __init__(self, plan):
        by_slice, batches = collections.defaultdict(list), []
        for block in plan.job.examples.blocks(plan.block_rows):
            for rows, slices in plan.scorer.score(block):
                batches.append(rows)
                for key, members in slices.items():
                    by_slice[key].append(rows.take(members))
        config, models = plan.metrics.config, plan.scorer.models
        self.details = _combine(SummarizeLabels(models, plan.metrics.fast, plan.notes), batches)
        labels = {(model.name, head.name): head.label for model in models for head in model.heads}
        sliced = [name_classes((k, _values(config, v)), labels) for k, v in by_slice.items()]
        self.messages = [convert_slice_metrics_to_proto(each, None) for each in sliced]
        if thresholds_by_key(config):
            self.blessed = all(validate_metrics(each, config).validation_ok for each in sliced)


def _combine(combiner, batches):
    combiner.setup()
    states = [combiner.add_input(combiner.create_accumulator(), rows) for rows in batches]
    return combiner.extract_output(combiner.merge_accumulators(states))


def _values(config, batches):
    values = {}
    for computation in dict.fromkeys(metric_computations(config.metrics_specs, config)):
        is_leaf = isinstance(computation, tfma.metrics.MetricComputation)
        values |= _combine(computation.combiner, batches) if is_leaf else computation.result(values)
    is_hidden = lambda key: key.name.startswith("_") or isinstance(key, tfma.metrics.PlotKey)  # noqa: E731
    return {key: value for key, value in values.items() if not is_hidden(key)}


def evaluate(folder, eval_config, label, *, properties=None, **inputs):
    inputs, properties = support.arguments_of(eval_config, label, properties, inputs)
    return Result(make_plan(job_of(inputs, str(folder), properties)))


evaluate_scores = functools.partial(support.evaluate_scores, run=evaluate)
