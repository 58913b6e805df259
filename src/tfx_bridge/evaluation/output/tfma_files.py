"""Writes TFMA's files. They wait in a folder of their own until the run has passed its checks."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_model_analysis as tfma

from tfx_bridge import storage
from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.aggregate.accumulator import Results
from tfx_bridge.evaluation.aggregate.intervals import Interval
from tfx_bridge.evaluation.collectors.drift import DRIFT
from tfx_bridge.evaluation.output import parts
from tfx_bridge.evaluation.output.validation import Validator
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import DETAILS, Json

_KEY_KINDS = (tfma.metrics.MetricKey, tfma.metrics.PlotKey, analysis.AttributionsKey)


class Gathered(NamedTuple):
    """What the workers wrote: details.json so far, a `ValidationResult`, and the shards' names."""

    details: Json
    validation: Any
    shards: list[str]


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

    def messages(self, key: tuple, values: Results) -> tuple[list[Any], Any]:
        """Returns a slice's message for each of `parts.OUTPUTS`, and its `ValidationResult`."""
        metrics, plots, attributions = (
            analysis.only_keys_of((key, values), kind) for kind in _KEY_KINDS
        )
        messages = [
            _message(analysis.metrics_message, *metrics),
            _message(analysis.plots_message, *plots),
            analysis.attributions_message(attributions),
        ]
        return messages, self.validator.of_slice(*metrics)

    def gather(self) -> Gathered:
        details: Json = {"rows": 0, "notes": [], "labels": [], DRIFT: []}
        sizes, results, shards = dict[str, int](), [], []
        for summary in parts.committed(self.waiting):
            details |= summary["fields"]
            sizes |= summary["slice_rows"]
            results += summary["validations"]
            shards += summary["shards"]
        validations = map(analysis.ValidationResult.FromString, results)
        details["slice_rows"] = dict(sorted(sizes.items()))
        return Gathered(details, self.validator.joined(validations, details[DRIFT]), shards)

    def publish(self, gathered: Gathered, config: Any, models: Mapping[str, str]) -> bool | None:
        """Returns the verdict, or None with no threshold. `models` are their paths, by name.

        The verdict's file comes last, so a folder that has one has all the others.
        """
        DETAILS.write(self.uri, gathered.details | self.validator.fields())
        if analysis.EVAL_CONFIG_NAME not in config.options.disabled_outputs.values:
            text = analysis.eval_run_json(config, models)
            storage.write(storage.join(self.uri, layout.EVAL_CONFIG), text.encode())
        for output in parts.OUTPUTS:
            paths = [parts.shard_path(self.waiting, each, output) for each in gathered.shards]
            paths = paths or [self._written(output, [])]
            for index, path in enumerate(paths):
                name = f"{output}-{index:05}-of-{len(paths):05}.tfrecord"
                storage.rename(path, storage.join(self.uri, name))
        verdict = self._written(tfma.VALIDATIONS_KEY, [gathered.validation])
        storage.rename(verdict, storage.join(self.uri, f"{tfma.VALIDATIONS_KEY}.tfrecord"))
        storage.remove(self.waiting)
        return bool(gathered.validation.validation_ok) if self.validator.has_verdict else None

    def _written(self, name: str, messages: Iterable[Any]) -> str:
        with tf.io.TFRecordWriter(path := storage.join(self.waiting, name)) as file:
            for message in messages:
                file.write(message.SerializeToString())
        return path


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
