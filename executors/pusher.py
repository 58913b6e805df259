"""The executor of Pusher."""

import json
import uuid

from tfx_bridge import storage
from tfx_bridge.bundle import history, pushed
from tfx_bridge.bundle.model_record import copy_record_into
from tfx_bridge.compat.components import Artifacts, StockPusherExecutor, single


class Executor(StockPusherExecutor):
    """Lets the stock executor push to a hidden folder, and then moves the whole version in."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        folder = pushed.destination_folder(exec_properties["push_destination"])
        if not (folder and self.CheckBlessing(input_dict)):
            super().Do(input_dict, output_dict, exec_properties)
            return
        hidden = storage.join(folder, f".pushing-{uuid.uuid4().hex}")
        destination = json.dumps({"filesystem": {"base_directory": hidden}})
        (result,) = output_dict["pushed_model"]
        try:
            super().Do(input_dict, output_dict, exec_properties | {"push_destination": destination})
            version = result.get_string_custom_property("pushed_version")
            whole = storage.join(hidden, version)
            model, blessing = single(input_dict, "model"), single(input_dict, "model_blessing")
            runs = history.to_push(model or whole, blessing, folder)
            for copy in (storage.location(result), whole):
                if model:
                    copy_record_into(copy, model)
                history.write_into(copy, runs)
            # As late as it can be, since another run may push while this one copies.
            if blessing:
                pushed.require_compared(blessing, whole, folder)
            version = pushed.add_version(whole, folder, at_least=int(version))
        except BaseException:
            result.set_int_custom_property("pushed", 0)
            raise
        finally:
            storage.remove(hidden)
        result.set_string_custom_property("pushed_version", version)
        result.set_string_custom_property("pushed_destination", storage.join(folder, version))
