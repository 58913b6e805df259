"""Runs a candidate and a baseline whose scores a test chooses."""

import dataclasses
import tempfile
import types
from pathlib import Path

import numpy as np

from tests.evaluation import support, without_beam
from tfx_bridge import LabelTransform
from tfx_bridge.bundle.model_record import write_model_record
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.labels import resolve
from tfx_bridge.report import Evaluation

BINARY, CLASSES = LabelTransform("y", encoding="identity"), LabelTransform("y")


@dataclasses.dataclass
class Gate:
    folder: Path
    is_given: bool

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def examples(self, **columns):
        return support.write_examples(self.new_folder(), support.rows_of(**columns))

    def run(self, metrics, label=BINARY, *, through=without_beam.evaluate, **arguments):
        whole = metrics if hasattr(metrics, "model_specs") else support.config(*metrics)
        for spec in whole.model_specs:
            spec.label_key = spec.label_key or label.key
        return through(self.folder, whole, label if self.is_given else None, **arguments)

    def scores(self, metrics, y, new, old=None, label=BINARY, properties=None, **columns):
        scores = {"new": np.float32(new)} | ({} if old is None else {"old": np.float32(old)})
        inputs = {"examples": self.examples(y=y, **scores, **columns)}
        for key, (name, each) in zip(("model", "baseline_model"), scores.items(), strict=False):
            inputs[key] = support.echo_model(self.new_folder(), **{name: each.shape[1:]})
        return self.run(metrics, label, properties=properties, **inputs)


def spec_of(*metrics, **fields):
    whole = support.config()
    whole.metrics_specs[0].CopyFrom(config_pb2.MetricsSpec(metrics=metrics, **fields))
    return whole


def both(result, name):
    return [result.slices(model)[()][name] for model in ("candidate", "baseline")]


def reason(result):
    return Evaluation.load(result.uri).reason


def with_record(model, run, label):
    """Gives a model the record that our Trainer would have left."""
    resolved = resolve(label, run.output.transformed_metadata.schema, run.output)
    bundle = types.SimpleNamespace(
        uri="", transform_graph_uri=run.graph.uri, label_transforms=[resolved]
    )
    write_model_record(model.uri, bundle)
    return model
