"""Runs the Evaluator's stages in this process, which spares a test the time that Beam takes."""

import functools
import tempfile

from tests.evaluation import support
from tfx_bridge.evaluation import run
from tfx_bridge.evaluation.component_job import job_of


class Result(support.Result):
    blessed = None

    def __init__(self, job):
        self.uri, self.blessed = job.output_uri, run.evaluate(job)


def evaluate(folder, eval_config, label=None, *, properties=None, **inputs):
    inputs, properties = support.arguments_of(eval_config, label, properties, inputs)
    return Result(job_of(inputs, tempfile.mkdtemp(dir=folder), properties))


evaluate_scores = functools.partial(support.evaluate_scores, run=evaluate)
evaluate_ids = functools.partial(support.evaluate_ids, run=evaluate)
