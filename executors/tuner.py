"""The executor of Tuner."""

from typing import Any

from tfx_bridge.compat.components import StockTunerExecutor
from tfx_bridge.training.tuning import as_stock_call


class Executor(StockTunerExecutor):
    """The stock executor, with more for `tuner_fn`."""

    def Do(
        self,
        input_dict: dict[str, list[Any]],
        output_dict: dict[str, list[Any]],
        exec_properties: dict[str, Any],
    ) -> None:
        inputs, properties = as_stock_call(input_dict, exec_properties)
        super().Do(inputs, output_dict, properties)
