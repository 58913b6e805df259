"""The Evaluator's executor."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from tfx_bridge import storage
from tfx_bridge.bundle import history, pushed
from tfx_bridge.compat import evaluator as compat
from tfx_bridge.compat.components import Artifacts, single
from tfx_bridge.evaluation import blessing, component_job, stock
from tfx_bridge.evaluation.job import Unsupported
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.run import evaluate, imports_frozen
from tfx_bridge.executors.beam import BeamExecutor
from tfx_bridge.report import runs
from tfx_bridge.report.evaluation import announce
from tfx_bridge.report.results import Results
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import Json


class Executor(BeamExecutor, compat.StockEvaluatorExecutor):
    """Runs the stock executor only when it is asked for, or for what is listed as unsupported."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        # The stock executor reads examples with Beam alone, so it may reach what TensorFlow cannot.
        needed = {k: v for k, v in input_dict.items() if k != "examples"}
        has_label = component_job.described_by(input_dict, exec_properties)
        self._require_reachable(input_dict if has_label else needed, output_dict)
        examples = [artifact.uri for artifact in input_dict.get("examples") or ()]
        evaluation_uri = output_dict["evaluation"][0].uri
        blessings = output_dict.get("blessing", [])
        try:
            for artifact in blessings:
                blessing.withdraw(artifact)
            with layout.new_evaluation(evaluation_uri), imports_frozen():
                run = self._new_run(input_dict, evaluation_uri, exec_properties)
                inputs, notes = _with_current_baseline(input_dict)
                earlier = _history_of_baseline(inputs)
                with storage.explaining_failure(examples, by_beam=True):
                    verdict = self._evaluate(inputs, output_dict, exec_properties)
                evaluation = announce(evaluation_uri, run, earlier, notes)
                if verdict is not None:
                    blessing.record(blessings[0], verdict, inputs, exec_properties)
                for artifact in filter(blessing.has_verdict, blessings):
                    blessing.explain(artifact, evaluation.reason)
                    if blessing.is_blessed(artifact) and (model := single(inputs, "model")):
                        own = runs.summary(Results(evaluation.content))
                        history.keep_in_blessing(artifact, model, own, earlier)
                    for baseline in input_dict.get("baseline_model") or ():
                        pushed.note_baseline(artifact, baseline)
        except BaseException:
            for artifact in blessings:
                blessing.withdraw(artifact)
            raise

    def _new_run(self, inputs: Artifacts, uri: str, properties: dict) -> Json:
        """On Vertex AI and Kubeflow, only the output's place names the run."""
        context, examples = self._context, inputs.get("examples") or inputs.get("bundle") or ()
        pipeline = getattr(context, "pipeline_info", None)
        return runs.new_run(
            [each.uri for each in examples],
            pipeline=pipeline.id if pipeline else properties.get("pipeline_name"),
            run=getattr(context, "pipeline_run_id", None) or runs.run_name(uri),
            span=max((n for n in map(_span, examples) if n is not None), default=None),
            split=", ".join(component_job.splits_of(properties)),
        )

    def _evaluate(self, inputs: Artifacts, outputs: Artifacts, properties: dict) -> bool | None:
        """Returns the verdict, unless there is none or the stock executor has recorded it."""
        uri, options = outputs["evaluation"][0].uri, Options.from_properties(properties)
        described_by, reason = component_job.described_by(inputs, properties), None
        if options.engine == "stock":
            stock.check_allowed(options, described_by)
        else:
            try:
                with self._users_packages(properties):
                    job = component_job.job_of(inputs, uri, properties)
                    return evaluate(job, self._make_beam_pipeline)
            except Unsupported as error:
                stock.check_allowed(options, described_by, error)
                # Without its traceback, which holds the loaded models.
                reason = str(error)
        stock.run_stock(
            functools.partial(super().Do, inputs, outputs), inputs, uri, properties, reason
        )
        return None

    @contextlib.contextmanager
    def _users_packages(self, properties: dict) -> Iterator[None]:
        wheels, arguments = compat.user_packages(properties), self._beam_pipeline_args
        self._beam_pipeline_args = [*arguments, *(f"--extra_package={each}" for each in wheels)]
        try:
            with compat.installed_packages(wheels):
                yield
        finally:
            self._beam_pipeline_args = arguments


def _span(examples: Any) -> int | None:
    """ExampleGen sets a custom property, and an importer may set the declared one."""
    if examples.has_custom_property("span"):
        return int(examples.get_int_custom_property("span"))
    return int(examples.span) if "span" in examples.mlmd_artifact.properties else None


def _history_of_baseline(inputs: Artifacts) -> list[Json]:
    baseline = single(inputs, "baseline_model")
    return history.of_baseline(baseline, single(inputs, "baseline_blessing")) if baseline else []


def _with_current_baseline(inputs: Artifacts) -> tuple[Artifacts, list[str]]:
    """Checks a baseline from LatestPushedModel, and leaves it out, with a note, if it is empty."""
    for baseline in inputs.get("baseline_model") or ():
        pushed.require_latest(baseline, inputs.get("model") or ())
        if pushed.is_absent(baseline):
            folder = baseline.get_string_custom_property(pushed.DESTINATION)
            note = f"There is no baseline, because no model has been pushed to {folder}."
            return {**inputs, "baseline_model": []}, [note]
    return inputs, []
