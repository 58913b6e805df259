"""The executor of Pusher."""

from tfx_bridge import storage
from tfx_bridge.bundle import pushed
from tfx_bridge.bundle.model_record import copy_record_into
from tfx_bridge.compat.components import Artifacts, StockPusherExecutor, single


class Executor(StockPusherExecutor):
    """The stock executor, which then puts the model's record inside what it has pushed."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        folder = pushed.destination_folder(exec_properties["push_destination"])
        earlier = storage.names_in(folder)
        super().Do(input_dict, output_dict, exec_properties)
        model, (result,) = single(input_dict, "model"), output_dict["pushed_model"]
        if model is None or not result.get_int_custom_property("pushed"):
            return
        copy_record_into(storage.location(result), model)
        # Stock pushes nothing if this second's version is taken, and that is another model.
        if (version := result.get_string_custom_property("pushed_version")) not in earlier:
            copy_record_into(storage.join(folder, version), model)
