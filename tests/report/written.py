"""Evaluations with chosen values, validated and serialized by TFMA's own code, without Beam."""

import json

import tensorflow as tf
import tensorflow_model_analysis as tfma
from google.protobuf import json_format, text_format
from tensorflow_model_analysis.evaluators import metrics_validator
from tensorflow_model_analysis.utils import config_util
from tensorflow_model_analysis.writers import metrics_plots_and_validations_writer as writer

from tfx_bridge.compat.analysis import config_pb2

OVERALL = ()
HIDDEN = {"__ERROR__": "Example count for this slice key is lower than the minimum"}
Key = tfma.metrics.MetricKey


def write(folder, slices, config="", *, details=None, stored_config=None):
    """`slices` maps slice keys to values by name or key. A pair is (candidate, baseline)."""
    folder.mkdir(parents=True, exist_ok=True)
    given = text_format.Parse(config, config_pb2.EvalConfig())
    slices = {key: _keyed(values) for key, values in slices.items()}
    has_baseline = any(getattr(k, "is_diff", False) for values in slices.values() for k in values)
    full = config_pb2.EvalConfig(model_specs=[{}])
    full.MergeFrom(given)
    full = config_util.update_eval_config_with_defaults(
        full, has_baseline=has_baseline, rubber_stamp=True
    )
    combine, validation = writer.CombineValidations(full), None
    for each in slices.items():
        validation = combine.add_input(validation, metrics_validator.validate_metrics(each, full))
    metrics = [writer.convert_slice_metrics_to_proto(each, None) for each in slices.items()]
    write_records(folder / "metrics-00000-of-00001.tfrecord", metrics)
    write_records(folder / "validations.tfrecord", [combine.extract_output(validation)])
    if stored_config is not None:
        given = text_format.Parse(stored_config, config_pb2.EvalConfig())
    run = config_pb2.EvalRun(eval_config=given, version="0")
    (folder / "eval_config.json").write_text(json_format.MessageToJson(run))
    if details is not None:
        (folder / "details.json").write_text(json.dumps(details))
    return folder


def write_records(path, messages):
    with tf.io.TFRecordWriter(str(path)) as file:
        for message in messages:
            file.write(message.SerializeToString())


def thresholded(name, rule, field="threshold"):
    """A `MetricsSpec` for a number called `name`."""
    config = json.dumps(json.dumps({"name": name}))
    metric = f"class_name: 'MeanLabel' config: {config} {field} {{ {rule} }}"
    return f"metrics_specs {{ metrics {{ {metric} }} }}"


def at_least(bound):
    return f"value_threshold {{ lower_bound {{ value: {bound} }} }}"


def gains(bound, kind="absolute"):
    return f"change_threshold {{ direction: HIGHER_IS_BETTER {kind} {{ value: {bound} }} }}"


def class_table(names, support=lambda index: 10.0):
    return {
        name: {
            "id": index,
            "precision": None if index % 7 == 6 else 0.5,
            "recall": (index % 10) / 10,
            "f1": (index * 37 % 100) / 100,
            "support": float(support(index)),
            "predicted": 3.0,
        }
        for index, name in enumerate(names)
    }


def details_of(*tables, notes=(), outputs=("",)):
    """details.json for one model's table of classes, or a candidate's and a baseline's."""
    models = ["candidate", "baseline"] if len(tables) > 1 else [""]
    bins = [{"lower": 0.9, "upper": 1.0, "weight": 9.0, "confidence": 0.95, "accuracy": 0.8}]
    labels = [
        {
            "model": model,
            "is_baseline": model == "baseline",
            "output": output,
            "key": "label_ids",
            "encoding": "one_hot",
            "num_classes": len(table),
            "counted": 1200,
            "masked": 345,
            "skipped": 6,
            "per_class": table,
            "top_confusions": {
                "pairs": [
                    {"actual": actual, "predicted": predicted, "count": 50.0 - index}
                    for index, (actual, predicted) in enumerate(
                        zip(list(table)[:50], list(table)[1:], strict=False)
                    )
                ],
                "undercount": 0.0,
            },
            "calibration": bins,
        }
        for model, table in zip(models, tables, strict=True)
        for output in outputs
    ]
    return {"version": 1, "rows": 100, "notes": list(notes), "labels": labels}


def _keyed(values):
    if values is HIDDEN:
        return values
    keyed = {}
    for key, value in values.items():
        key = Key(key) if isinstance(key, str) else key
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            key = key._replace(model_name="candidate")
            keyed[key], keyed[key._replace(model_name="baseline")] = value
            if not isinstance(value[0], str):
                keyed[key.make_diff_key()] = value[0] - value[1]
        else:
            keyed[key] = value
    return keyed
