"""Executors that run Trainer and Tuner as Vertex AI training jobs, and wait for them."""

from tfx_bridge.compat.cloud import CloudTrainerExecutor, CloudTunerExecutor
from tfx_bridge.compat.components import Artifacts
from tfx_bridge.executors import trainer
from tfx_bridge.training.inputs import TrainingInputs
from tfx_bridge.training.properties import publish_model_properties
from tfx_bridge.training.tuning import as_stock_call


class TrainerExecutor(CloudTrainerExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        # The job checks its inputs too, but only once its machines have started.
        TrainingInputs(input_dict, exec_properties).stock_inputs()
        super().Do(input_dict, output_dict, exec_properties)
        (model,) = output_dict["model"]
        publish_model_properties(model)

    def _GetExecutorClass(self) -> type:
        return trainer.Executor


class TunerExecutor(CloudTunerExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        inputs, properties = as_stock_call(input_dict, exec_properties)
        super().Do(inputs, output_dict, properties)
