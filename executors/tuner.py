"""The executor of Tuner."""

from tfx_bridge import storage
from tfx_bridge.compat.components import Artifacts, StockTunerExecutor, uris_in
from tfx_bridge.training.tuning import as_stock_call


class Executor(StockTunerExecutor):
    """The stock executor, with more for `tuner_fn`."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        storage.require_reachable(output_dict["best_hyperparameters"][0].uri)
        inputs, properties = as_stock_call(input_dict, exec_properties)
        with storage.explaining_failure(uris_in(input_dict)):
            super().Do(inputs, output_dict, properties)
