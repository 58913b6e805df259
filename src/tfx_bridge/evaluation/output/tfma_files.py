"""Writes TFMA's files. They wait in a folder of their own until the run has passed its checks."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_model_analysis as tfma

from tfx_bridge import storage
from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.aggregate.accumulator import Results
from tfx_bridge.evaluation.aggregate.intervals import Interval
from tfx_bridge.evaluation.collectors.drift import DRIFT
from tfx_bridge.evaluation.output.validation import Validator
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import DETAILS, Json

FIELDS, SLICE = "fields", "slice"
_BY_SLICE = {
    tfma.METRICS_KEY: tfma.metrics.MetricKey,
    tfma.PLOTS_KEY: tfma.metrics.PlotKey,
    tfma.ATTRIBUTIONS_KEY: analysis.AttributionsKey,
}

# FIELDS and some of details.json; or SLICE and its rows by key, then its serialized messages.
Record = tuple[str, Any]


@dataclasses.dataclass(frozen=True)
class Output:
    uri: str
    validator: Validator

    @property
    def waiting(self) -> str:
        return storage.join(self.uri, layout.UNAUDITED)

    def start(self) -> None:
        layout.clear_evaluation(self.uri)
        storage.make_folder(self.waiting)

    def record(self, key: tuple, values: Results, rows: int | None) -> Record:
        """`rows` is None for a slice whose size is not to be told."""
        metrics, plots, attributions = (
            analysis.only_keys_of((key, values), kind) for kind in _BY_SLICE.values()
        )
        messages = (
            _message(analysis.metrics_message, *metrics),
            _message(analysis.plots_message, *plots),
            analysis.attributions_message(attributions),
            self.validator.of_slice(*metrics),
        )
        size = {messages[0].slice_key.SerializeToString().hex(): rows} if rows else {}
        return SLICE, [size, *(message.SerializeToString() for message in messages)]

    def write(self, records: Iterable[Record]) -> None:
        """One process writes everything, since each of Beam's sinks takes longer than most runs."""
        results = []
        fields: Json = {"rows": 0, "notes": [], "labels": [], DRIFT: [], "slice_rows": {}}
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(self._file(f"{n}-00000-of-00001")) for n in _BY_SLICE]
            for name, content in records:
                if name == FIELDS:
                    fields |= content
                    continue
                size, *messages, validation = content
                fields["slice_rows"] |= size
                results.append(validation)
                for file, message in zip(files, messages, strict=True):
                    file.write(message)
        total = self.validator.joined(
            map(analysis.ValidationResult.FromString, results), fields[DRIFT]
        )
        with self._file(tfma.VALIDATIONS_KEY) as file:
            file.write(total.SerializeToString())
        fields["slice_rows"] = dict(sorted(fields["slice_rows"].items()))
        DETAILS.write(self.waiting, fields)

    def validation(self) -> Any:
        """Returns the `ValidationResult` that waits to be published."""
        return tfma.load_validation_result(self.waiting)

    def publish(self, details: Json, config: Any, models: Mapping[str, str]) -> bool | None:
        """Returns the verdict, or None with no threshold. `models` are their paths, by name."""
        is_ok = bool(self.validation().validation_ok)
        DETAILS.write(self.uri, details | self.validator.fields())
        if analysis.EVAL_CONFIG_NAME not in config.options.disabled_outputs.values:
            text = analysis.eval_run_json(config, models)
            storage.write(storage.join(self.uri, layout.EVAL_CONFIG), text.encode())
        storage.remove(DETAILS.path(self.waiting))
        for name in storage.names_in(self.waiting):
            storage.rename(storage.join(self.waiting, name), storage.join(self.uri, name))
        storage.remove(self.waiting)
        return is_ok if self.validator.has_verdict else None

    def _file(self, name: str) -> Any:
        return tf.io.TFRecordWriter(storage.join(self.waiting, f"{name}.tfrecord"))


def _message(convert: Callable[..., Any], key: tuple, values: Results) -> Any:
    """TFMA sorts the metrics' keys, and can fail to if only some are weighted."""
    if analysis.ERROR in values:
        return convert((key, values), [])
    bounds = {name: each.bounds for name, each in values.items() if isinstance(each, Interval)}
    weighted = {name: value for name, value in values.items() if name.example_weighted}
    message = convert((key, {n: value for n, value in values.items() if n not in weighted}), [])
    if weighted:
        more = convert(((), weighted), [])
        more.ClearField("slice_key")
        message.MergeFrom(more)
    by_key = {name.to_proto().SerializeToString(): each for name, each in bounds.items() if each}
    for entry in getattr(message, "metric_keys_and_values", ()) if by_key else ():
        if ends := by_key.get(entry.key.SerializeToString()):
            entry.confidence_interval.lower_bound.double_value.value = ends[0]
            entry.confidence_interval.upper_bound.double_value.value = ends[1]
    return message
