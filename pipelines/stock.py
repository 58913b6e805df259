"""The stock TFX nodes that begin and end both demo pipelines."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.pipelines.locations import Locations
from tfx_bridge.pipelines.records import SPLITS, file_name, short_digest


def example_nodes(locations: Locations, *, fixed_shapes: bool) -> tuple[Any, Any, Any]:
    """Returns ExampleGen, StatisticsGen and SchemaGen for the files that `Records` wrote."""
    splits = [tfx.proto.Input.Split(name=split, pattern=file_name(split)) for split in SPLITS]
    example_gen = tfx.components.ImportExampleGen(
        input_base=locations.data_root, input_config=tfx.proto.Input(splits=splits)
    )
    statistics_gen = tfx.components.StatisticsGen(examples=example_gen.outputs["examples"])
    schema_gen = tfx.components.SchemaGen(
        statistics=statistics_gen.outputs["statistics"], infer_feature_shape=fixed_shapes
    )
    return example_gen, statistics_gen, schema_gen


def latest_blessed_model() -> Any:
    """Returns the resolver whose output `model` is the baseline. It is empty on the first run."""
    artifacts = tfx.types.standard_artifacts
    return tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=artifacts.Model),
        model_blessing=tfx.dsl.Channel(type=artifacts.ModelBlessing),
    ).with_id("LatestBlessedModel")


def pusher(name: str, locations: Locations, trainer: Any, evaluator: Any) -> Any:
    folder = tfx.proto.PushDestination.Filesystem(
        base_directory=posixpath.join(locations.serving_root, name)
    )
    return tfx.components.Pusher(
        model=trainer.outputs["model"],
        model_blessing=evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=folder),
    )


def pipeline(
    name: str, locations: Locations, nodes: Sequence[Any], beam_pipeline_args: Sequence[str] | None
) -> Any:
    """Returns a caching pipeline of the nodes that are not None."""
    metadata = None
    if locations.metadata_path:
        metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(
            locations.metadata_path
        )
    return tfx.dsl.Pipeline(
        pipeline_name=name,
        pipeline_root=locations.pipeline_root,
        components=[node for node in nodes if node is not None],
        enable_cache=True,
        metadata_connection_config=metadata,
        beam_pipeline_args=list(beam_pipeline_args or local_beam_args()),
    )


def code_version(*modules: ModuleType) -> dict[str, str]:
    """Returns a `custom_config` entry that defeats the cache when the modules are edited.

    TFX does that for a `module_file`, but not for a function that is named by its import path.
    """
    sources = [Path(str(module.__file__)).read_text(encoding="utf-8") for module in modules]
    return {"code_version": short_digest(sources)}
