"""The nodes that begin and end both demo pipelines."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from tfx import v1 as tfx

from tfx_bridge import storage
from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.components import Evaluator, LatestPushedModel, Pusher, TransformedExampleBridge
from tfx_bridge.pipelines.locations import Locations
from tfx_bridge.pipelines.shared.splits import SPLITS, file_name, short_digest


def up_to_bridge(locations: Locations, *modules: ModuleType, fixed_shapes: bool) -> list[Any]:
    """Returns the nodes from ExampleGen to Transform and the Bridge.

    The first of `modules` has `preprocessing_fn` and `LABELS`. It imports the others.
    """
    splits = [tfx.proto.Input.Split(name=split, pattern=file_name(split)) for split in SPLITS]
    example_gen = tfx.components.ImportExampleGen(
        input_base=locations.data_root, input_config=tfx.proto.Input(splits=splits)
    )
    statistics_gen = tfx.components.StatisticsGen(examples=example_gen.outputs["examples"])
    schema_gen = tfx.components.SchemaGen(
        statistics=statistics_gen.outputs["statistics"], infer_feature_shape=fixed_shapes
    )
    transform = tfx.components.Transform(
        examples=example_gen.outputs["examples"],
        schema=schema_gen.outputs["schema"],
        preprocessing_fn=f"{modules[0].__name__}.preprocessing_fn",
        custom_config=code_version(*modules),
        disable_analyzer_cache=True,
    )
    bridge = TransformedExampleBridge.from_transform(transform, label_transform=modules[0].LABELS)
    return [example_gen, statistics_gen, schema_gen, transform, bridge]


def evaluate_and_push(
    nodes: Sequence[Any],
    eval_config: Any,
    options: Any,
    locations: Locations,
    beam_args: Sequence[str] | None,
) -> Any:
    """Returns a caching pipeline of `nodes`, which end in a Trainer, and what follows them."""
    example_gen, *_, trainer = nodes
    folder = {"base_directory": storage.join(locations.serving_root, options.name)}
    destination = tfx.proto.PushDestination(filesystem=folder)
    baseline = LatestPushedModel(destination) if options.pushed_baseline else _latest_blessed()
    evaluator = Evaluator(
        # Raw examples, so that a baseline with another vocabulary is scored with its own graph.
        examples=example_gen.outputs["examples"],
        bundle=trainer.inputs["bundle"],
        model=trainer.outputs["model"],
        baseline_model=baseline.outputs["model"] if options.baseline else None,
        baseline_blessing=baseline.outputs.get("model_blessing") if options.baseline else None,
        eval_config=eval_config,
        worst_examples=20,
        find_slices=True,
    )
    pusher = (Pusher if options.pushed_baseline else tfx.components.Pusher)(
        model=trainer.outputs["model"],
        model_blessing=evaluator.outputs["blessing"],
        push_destination=destination,
    )
    connect = tfx.orchestration.metadata.sqlite_metadata_connection_config
    return tfx.dsl.Pipeline(
        pipeline_name=options.name,
        pipeline_root=locations.pipeline_root,
        components=[*nodes, *([baseline] if options.baseline else []), evaluator, pusher],
        enable_cache=True,
        metadata_connection_config=connect(locations.metadata_path)
        if locations.metadata_path
        else None,
        beam_pipeline_args=list(beam_args or local_beam_args()),
    )


def _latest_blessed() -> Any:
    types = tfx.types.standard_artifacts
    return tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=types.Model),
        model_blessing=tfx.dsl.Channel(type=types.ModelBlessing),
    ).with_id("LatestBlessedModel")


def eval_config(gate: str, threshold: Any, others: Sequence[str], slice_keys: Sequence[str]) -> Any:
    """Holds the metric `gate` to `threshold` on the whole eval split, and not on each slice."""
    overall = {"slicing_specs": [{}], "threshold": threshold}
    names = [*others, "ExampleCount", "PerClassReport", "TopConfusions", "ExpectedCalibrationError"]
    metrics: list[dict[str, Any]] = [{"class_name": gate, "per_slice_thresholds": [overall]}]
    return config_pb2.EvalConfig(
        model_specs=[{}],
        metrics_specs=[{"metrics": metrics + [{"class_name": name} for name in names]}],
        slicing_specs=[{}, *({"feature_keys": [key]} for key in slice_keys)],
    )


def code_version(*modules: ModuleType) -> dict[str, str]:
    """Returns a `custom_config` entry that defeats the cache when the modules are edited.

    TFX does that for a `module_file`, but not for a function that is named by its import path.
    """
    sources = [Path(str(module.__file__)).read_text(encoding="utf-8") for module in modules]
    return {"code_version": short_digest(sources)}
