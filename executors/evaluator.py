"""The Evaluator's executor."""

import contextlib
import functools
from collections.abc import Iterator

from tfx_bridge import storage
from tfx_bridge.bundle import pushed
from tfx_bridge.compat import evaluator as compat
from tfx_bridge.compat.components import Artifacts
from tfx_bridge.evaluation import blessing, component_job, stock
from tfx_bridge.evaluation.job import Unsupported
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.run import evaluate, imports_frozen
from tfx_bridge.executors.beam import BeamExecutor
from tfx_bridge.report.evaluation import announce
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import DETAILS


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
                inputs, notes = _with_current_baseline(input_dict)
                with storage.explaining_failure(examples, by_beam=True):
                    verdict = self._evaluate(inputs, output_dict, exec_properties)
                if notes:
                    details = DETAILS.read(evaluation_uri)
                    DETAILS.write(evaluation_uri, {**details, "notes": notes + details["notes"]})
                reason = announce(evaluation_uri).reason
                if verdict is not None:
                    blessing.record(blessings[0], verdict, inputs, exec_properties)
                for artifact in filter(blessing.has_verdict, blessings):
                    blessing.explain(artifact, reason)
                    for baseline in input_dict.get("baseline_model") or ():
                        pushed.note_baseline(artifact, baseline)
        except BaseException:
            for artifact in blessings:
                blessing.withdraw(artifact)
            raise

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


def _with_current_baseline(inputs: Artifacts) -> tuple[Artifacts, list[str]]:
    """Checks a baseline from LatestPushedModel, and leaves it out, with a note, if it is empty."""
    for baseline in inputs.get("baseline_model") or ():
        pushed.require_latest(baseline, inputs.get("model") or ())
        if pushed.is_absent(baseline):
            folder = baseline.get_string_custom_property(pushed.DESTINATION)
            note = f"There is no baseline, because no model has been pushed to {folder}."
            return {**inputs, "baseline_model": []}, [note]
    return inputs, []
