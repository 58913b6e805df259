"""The executor of Trainer."""

import json
import logging
import os
from typing import Any

from tfx import v1 as tfx

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle
from tfx_bridge.bundle.model_record import write_model_record
from tfx_bridge.compat.components import Artifacts, StockTrainerExecutor, uris_in
from tfx_bridge.evaluation.drift.training import training_statistics
from tfx_bridge.storage.formats import Json
from tfx_bridge.training.inputs import TrainingInputs
from tfx_bridge.training.properties import (
    ModelProperties,
    publish_model_properties,
    storable,
    write_model_properties,
)

_LOG = logging.getLogger(__name__)


class _FnArgs(tfx.components.FnArgs):
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "model_properties":
            storable(value)
        super().__setattr__(name, value)


class Executor(StockTrainerExecutor):
    """The stock executor, with more for `run_fn` and a record of the bundle in the model."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        self._inputs = TrainingInputs(input_dict, exec_properties)
        (model,) = output_dict["model"]
        storage.require_reachable(model.uri)
        with storage.explaining_failure(uris_in(input_dict)):
            super().Do(self._inputs.stock_inputs(), output_dict, exec_properties)
        if not _is_chief():
            return
        if (bundle := self._inputs.bundle) is not None:
            write_model_record(model.uri, bundle, _statistics(bundle))
        write_model_properties(model.uri, self._fn_args.model_properties)
        publish_model_properties(model)

    def _GetFnArgs(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict
    ) -> Any:
        self._fn_args = _FnArgs()
        stock = super()._GetFnArgs(input_dict, output_dict, exec_properties)
        self._fn_args.__dict__.update(vars(stock), model_properties=ModelProperties())
        self._inputs.add_to(self._fn_args)
        return self._fn_args


def _statistics(bundle: Bundle) -> Json | None:
    try:
        return training_statistics(bundle)
    # They are not worth a model that has just been trained. `max_drift` refuses one without them.
    except Exception:
        _LOG.exception("The model's record gets no statistics, so its drift cannot be measured.")
        return None


def _is_chief() -> bool:
    """Whether this is the one process of a distributed job that writes to the artifact."""
    config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    cluster, task = config.get("cluster", {}), config.get("task", {})
    leader = next((role for role in ("chief", "master", "worker") if role in cluster), None)
    return leader is None or (task.get("type"), task.get("index", 0)) == (leader, 0)
