"""Evaluates a model, or predictions that it has made, with no pipeline and no metadata store.

evaluation = tfx_bridge.evaluate(frame, "churned", model=classifier, slices=["plan"])
"""

import copy
import functools
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import json_format, text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle, history
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation import run, sources
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.evaluation.job import Job, ModelFiles
from tfx_bridge.evaluation.options import PROPERTY_TYPES, Options, as_one_name
from tfx_bridge.examples.in_memory import InMemory
from tfx_bridge.labels import LabelTransform, as_label_transforms
from tfx_bridge.report import runs
from tfx_bridge.report.evaluation import Evaluation, announce
from tfx_bridge.storage import layout

_Slice = str | Sequence[str] | Mapping[str, Any]
_Labels = LabelTransform | Sequence[LabelTransform]


def evaluate(
    data: Any,
    label: str | _Labels | None,
    *,
    model: Any = None,
    prediction: str | Sequence[str] | None = None,
    baseline_model: Any = None,
    baseline_prediction: str | Sequence[str] | None = None,
    slices: Sequence[_Slice] = (),
    eval_config: Any = None,
    output: Any = None,
    weight: str | None = None,
    transform_graph: Any = None,
    bundle: Any = None,
    schema: Any = None,
    are_transformed: bool | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    beam_args: Sequence[str] = (),
    **options: Any,
) -> Evaluation:
    """Does what the Evaluator does, in this process unless there are `beam_args`.

    Args:
        data: A pandas frame, an Arrow table, or CSV, Parquet or TFRecord files, folders of them
            or patterns.
        label: A column, whose task is then inferred, or a `LabelTransform`. A model's record
            describes the column that it was trained on.
        model, baseline_model: A SavedModel, a Model artifact, an .onnx file, an estimator with
            `predict_proba` or `predict`, or a function from a frame to an array.
        prediction, baseline_prediction: In place of a model, the column of its predictions, or a
            column for each class.
        slices: Columns, tuples of them for crosses, or dicts from columns to one value or range.
        eval_config: An `EvalConfig`, or its text or JSON. If it has no metric, it gets those that
            suit the task.
        output: The folder for the results. By default it is a temporary one.
        weight: The column of example weights.
        transform_graph: For raw rows, unless the model has a record of it.
        bundle: A `Bundle` or its folder. It gives the transform graph, and counts to check.
        schema: A `Schema`, its text file or its artifact's folder. A transform graph has its own.
        are_transformed: Whether the rows are Transform's output, where nothing else shows it.
        encoding, decimal: For CSV files, as `read_table` takes them.
        options: The Evaluator's, as `Options` describes them.
    """
    name = None if output is None else storage.name_of(storage.location(output))
    output = tempfile.mkdtemp(prefix="tfx-bridge-") if output is None else os.fspath(output)
    with layout.new_evaluation(output), run.imports_frozen():
        checked = _options(options)
        if (model is None) == (prediction is None):
            raise BridgeError("Give either model=, or prediction= for a column of its predictions.")
        if any(hasattr(each, "shape") for each in (prediction, baseline_prediction)):
            raise BridgeError("A prediction must be a column's name. Add its values to the data.")
        if baseline_model is not None and baseline_prediction is not None:
            raise BridgeError("Give baseline_model= or baseline_prediction=, and not both.")
        candidate = sources.model_of(model)
        key, labels = _labels_of(label, candidate, has_config=bool(eval_config))
        config = _with_slices(parse_config(eval_config, "eval_config"), slices)
        has_baseline = baseline_model is not None or baseline_prediction is not None
        stored = [prediction, baseline_prediction][: 1 + has_baseline]
        _name_columns(config, {"label_key": key, "example_weight_key": weight}, stored)
        if bundle is not None and not isinstance(bundle, Bundle):
            bundle = Bundle.load(bundle)
        graph = transform_graph or (bundle and bundle.transform_graph_uri)
        # With a graph, the label need not be a column.
        column = None if graph or (candidate and candidate.labels) else key
        examples, notes = sources.examples_of(
            data, label=column, encoding=encoding, decimal=decimal
        )
        job = Job(
            eval_config=config,
            labels=labels,
            splits={"examples": examples},
            output_uri=output,
            model=candidate,
            baseline=sources.model_of(baseline_model),
            has_stored_baseline=baseline_prediction is not None,
            finds_task=True,
            transform_graph_uri=os.fspath(graph) if graph else None,
            are_transformed=are_transformed,
            from_example_gen=isinstance(examples.format, InMemory),
            bundle=bundle,
            schema=None if schema is None else _schema(schema),
            options=checked,
            notes=notes,
        )
        started = runs.new_run(examples.files, run=name)
        has_past = job.baseline and job.baseline.is_stored
        earlier = history.of_pushed_model(baseline_model) if has_past else []
        run.evaluate(job, functools.partial(run.pipeline_of, beam_args) if beam_args else None)
        return announce(output, started, earlier)


def evaluate_saved_model(
    model: str,
    examples: str | Sequence[str],
    label_transform: _Labels | None,
    output: str,
    *,
    eval_config: Any = None,
    transform_graph: str | None = None,
    baseline_model: str | None = None,
    max_batch_bytes: int | None = None,
    beam_args: Sequence[str] = (),
    **arguments: Any,
) -> bool | None:
    """Calls `evaluate`, and returns whether the thresholds hold, or None if there are none."""
    return evaluate(
        examples,
        label_transform,
        model=model,
        baseline_model=baseline_model,
        eval_config=eval_config,
        output=output,
        transform_graph=transform_graph,
        beam_args=beam_args,
        max_batch_bytes=max_batch_bytes,
        **arguments,
    ).blessed


def parse_config(given: Any, source: str) -> Any:
    """Returns an `EvalConfig` of its own, given one, its text, its JSON, or None."""
    config = config_pb2.EvalConfig()
    if given is None or isinstance(given, config_pb2.EvalConfig):
        return copy.deepcopy(given) or config
    if not isinstance(given, str):
        raise BridgeError(f"{source} must be an EvalConfig or its text, not {given!r}.")
    parser: Any = json_format if given.lstrip().startswith("{") else text_format
    try:
        return parser.Parse(given, config)
    except parser.ParseError as error:
        problem = str(error).partition("\n")[0]
        raise BridgeError(f"{source} is not an EvalConfig: {problem}") from None


def _labels_of(
    label: Any, model: ModelFiles | None, *, has_config: bool
) -> tuple[str | None, Sequence[LabelTransform]]:
    """Returns a column whose meaning is to be inferred, or the labels that are known."""
    recorded = model.labels if model else ()
    if label is None and not (has_config or recorded):
        raise BridgeError("Give a label, or an eval_config that has a label_key.")
    if hasattr(label, "shape") and not isinstance(label, LabelTransform):
        raise BridgeError(
            "label must be a column's name, and not its values. Add them to the data."
        )
    if not isinstance(label, str | int):
        return None, as_label_transforms(label) or (() if has_config else recorded)
    if model and model.transform_graph_uri and len(recorded) == 1 and recorded[0].key != label:
        # People name their own column, and Transform may have given the label another name.
        trace = TransformGraph(model.transform_graph_uri).traces.get(recorded[0].key)
        if trace and trace.inputs == {label}:
            return None, recorded
    return str(label), ()


def _options(given: Mapping[str, Any]) -> Options:
    known = PROPERTY_TYPES.keys() - {"engine"}
    for name in sorted(given.keys() - known):
        raise unknown_name("An argument", name, "options", known)
    return Options(**given)


def _with_slices(config: Any, slices: Sequence[_Slice]) -> Any:
    crosses = [slices] if isinstance(slices, str | Mapping) else list(slices)
    for cross in [(), *crosses] if crosses and not config.slicing_specs else crosses:
        keys = [cross] if isinstance(cross, str | int) else cross
        spec = config_pb2.SlicingSpec(feature_keys=map(str, keys))
        if isinstance(cross, Mapping):
            values = {str(k): str(int(v) if isinstance(v, bool) else v) for k, v in cross.items()}
            spec = config_pb2.SlicingSpec(feature_values=values)
        if spec not in config.slicing_specs:
            config.slicing_specs.append(spec)
    return config


def _name_columns(config: Any, shared: Mapping[str, str | None], stored: Sequence[Any]) -> None:
    """Puts the arguments in the ModelSpecs. `stored` has each model's predictions, or None."""
    specs = config.model_specs
    if not (specs or any(shared.values()) or stored != [None] * len(stored)):
        return
    if not specs:
        specs.add()
    if len(stored) > len(specs) and stored != [None, None]:
        specs.append(specs[0])
        specs[0].name, specs[1].name, specs[1].is_baseline = (
            specs[0].name or "candidate",
            "baseline",
            True,
        )
        for metrics in config.metrics_specs:
            metrics.ClearField("model_names")
    for spec in specs:
        own = stored[spec.is_baseline] if spec.is_baseline < len(stored) else None
        for field, name in {**shared, "prediction_key": as_one_name(own)}.items():
            if (
                name is not None
                and field != "prediction_key"
                and getattr(spec, field) not in ("", name)
            ):
                raise BridgeError(
                    f"The EvalConfig has {field} {getattr(spec, field)!r}, and the call has "
                    f"{name!r}. Leave one out."
                )
            if name is not None:
                setattr(spec, field, str(name))


def _schema(given: Any) -> Any:
    if isinstance(given, schema_pb2.Schema):
        return given
    path = layout.schema_file(storage.location(given))
    return parse_schema(storage.read(path).decode("utf-8-sig", "replace"), path)


def parse_schema(text: str, path: str) -> Any:
    try:
        schema = text_format.Parse(text, schema_pb2.Schema())
    except text_format.ParseError as error:
        problem = str(error).partition("\n")[0][:200]
        raise BridgeError(
            f"{path} is not a Schema in protobuf's text form, as SchemaGen writes it: {problem}"
        ) from None
    if not schema.feature:
        raise BridgeError(f"The schema in {path} has no feature. Pass another, or none.")
    return schema
