"""The Evaluator's executor."""

from tfx_bridge import report, storage
from tfx_bridge.compat import evaluator as compat
from tfx_bridge.compat.components import Artifacts
from tfx_bridge.evaluation import blessing
from tfx_bridge.evaluation.component_job import job_of
from tfx_bridge.evaluation.tfma.run import evaluate
from tfx_bridge.executors.beam import BeamExecutor
from tfx_bridge.storage import layout


class Executor(BeamExecutor, compat.StockEvaluatorExecutor):
    """Evaluates against a label transform if there is one, and else as the stock executor."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        evaluation_uri = output_dict["evaluation"][0].uri
        blessings = output_dict.get("blessing", [])
        try:
            for artifact in blessings:
                blessing.withdraw(artifact)
            with layout.new_evaluation(evaluation_uri):
                verdict = None
                if input_dict.get("bundle") or exec_properties.get("label_transform"):
                    verdict = self._evaluate(input_dict, evaluation_uri, exec_properties)
                else:
                    storage.make_folder(evaluation_uri)
                    super().Do(input_dict, output_dict, exec_properties)
                report.write_report(evaluation_uri)
                if verdict is not None:
                    blessing.record(blessings[0], verdict, input_dict, exec_properties)
        except BaseException:
            for artifact in blessings:
                blessing.withdraw(artifact)
            raise

    def _evaluate(self, inputs: Artifacts, output_uri: str, properties: dict) -> bool | None:
        wheels = compat.user_packages(properties)
        self._beam_pipeline_args += [f"--extra_package={wheel}" for wheel in wheels]
        with compat.installed_packages(wheels):
            return evaluate(job_of(inputs, output_uri, properties), self._make_beam_pipeline)
