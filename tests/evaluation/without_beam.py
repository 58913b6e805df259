"""The Evaluator's own steps in a plain loop, which spares a test the time that Beam takes."""

import collections
import functools

import tensorflow_model_analysis as tfma

from tests.evaluation import support
from tfx_bridge.evaluation.component_job import job_of
from tfx_bridge.evaluation.review import Findings, locate
from tfx_bridge.evaluation.tally.draws import RowDraws
from tfx_bridge.evaluation.tfma.audit import run_audited
from tfx_bridge.evaluation.tfma.run import work_of


def run_work(work, blocks):
    """Returns the serialized messages of each output, and the fields of details.json."""
    found, draw, findings = collections.defaultdict(list), RowDraws(), Findings()
    for block in blocks:
        for tag, element in work.add_up(block, draw, findings, buckets=3):
            found[tag].append(element)
    for bucket in _grouped(found["by_query"]):
        found["by_slice"] += work.add_up_queries(bucket)
    sampled = [
        (key, work.metrics.samples(functools.reduce(work.metrics.merge, states)))
        for key, states in _grouped(found["by_slice"])
    ]
    bases = list(filter(work.results.is_subtracted_from, sampled))
    records = dict(_grouped(record for each in sampled for record in work.records(each, bases)))
    fields = work.summary.extract_output(work.summary.merge_accumulators(found["summary"]))
    return records, fields | work.review.fields(findings)


def _grouped(pairs):
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups.items()


class Result(support.Result):
    messages = details = blessed = None

    def __init__(self, job):
        def run(plan):
            work = work_of(plan)
            blocks = plan.job.examples.pieces(plan.block_rows, plan.block_bytes)
            records, fields = run_work(work, blocks)
            self.messages = list(map(tfma.MetricsForSlice.FromString, records.get("metrics", ())))
            if work.output.validator.has_thresholds:
                results = map(tfma.ValidationResult.FromString, records.get("validations", ()))
                self.blessed = work.output.validator.joined(results).validation_ok
            return fields

        plan, self.details = run_audited(job, run)
        locate(self.details, plan.job.examples)


def evaluate(folder, eval_config, label, *, properties=None, **inputs):
    inputs, properties = support.arguments_of(eval_config, label, properties, inputs)
    return Result(job_of(inputs, str(folder), properties))


evaluate_scores = functools.partial(support.evaluate_scores, run=evaluate)
evaluate_ids = functools.partial(support.evaluate_ids, run=evaluate)
