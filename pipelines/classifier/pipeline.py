"""A table, Transform, Bridge, Tuner, Trainer, Evaluator, Pusher."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.components import Trainer, Tuner
from tfx_bridge.pipelines.classifier import features, model
from tfx_bridge.pipelines.classifier.data import LabelledRows
from tfx_bridge.pipelines.locations import Locations
from tfx_bridge.pipelines.shared import common_nodes, keras_models

# Only these reach the Tuner and the Trainer, so that a new threshold does not defeat their cache.
_TRAINING_OPTIONS = ("trials", "epochs", "max_steps_per_epoch", "batch_size", "seed")


@dataclasses.dataclass(frozen=True)
class Options:
    """The length of the search, and what it takes to be blessed.

    Attributes:
        name: The pipeline's name. Baselines are looked for under the same name only.
        slice_features: Raw features to report each value of.
        min_macro_f1: The lowest macro F1 that is blessed.
        baseline: Whether to score the latest blessed model too.
        baseline_tolerance: By how much macro F1 may fall short of the baseline's. None shows the
            baseline without holding the model to it.
        pushed_baseline: Takes the latest pushed model as the baseline, which needs no MLMD.
    """

    name: str = "classifier"
    trials: int = 4
    epochs: int = 30
    max_steps_per_epoch: int = 250
    batch_size: int = 32
    seed: int = 0
    slice_features: tuple[str, ...] = ()
    min_macro_f1: float = 0.0
    baseline: bool = True
    baseline_tolerance: float | None = 0.02
    pushed_baseline: bool = False

    @classmethod
    def for_data(cls, rows: LabelledRows, **changes: Any) -> "Options":
        """Options under which only a model that beats the majority class is blessed."""
        from_data = {
            # A model for other columns or classes cannot be a baseline.
            "name": f"classifier-{rows.task}",
            "slice_features": rows.slice_features,
            # Bounds are inclusive, and a model that always gives one answer must fail.
            "min_macro_f1": rows.majority_scores()[1] + 1e-6,
        }
        return cls(**{**from_data, **changes})


def create_pipeline(
    locations: Locations, options: Options, beam_pipeline_args: Sequence[str] | None = None
) -> Any:
    """Returns the pipeline, for any runner. Building it reads and writes no data."""
    # Without fixed shapes, a request may leave out a column that training always had.
    nodes = common_nodes.up_to_bridge(locations, features, fixed_shapes=False)
    *_, bridge = nodes
    shared = {
        "bundle": bridge.outputs["bundle"],
        "eval_args": tfx.proto.EvalArgs(splits=["validation"]),
        "custom_config": {name: getattr(options, name) for name in _TRAINING_OPTIONS}
        | common_nodes.code_version(model, keras_models),
    }
    tuner = Tuner(tuner_fn=f"{model.__name__}.tuner_fn", **shared)
    trainer = Trainer(
        run_fn=f"{model.__name__}.run_fn",
        hyperparameters=tuner.outputs["best_hyperparameters"],
        **shared,
    )
    nodes += [tuner, trainer]
    return common_nodes.evaluate_and_push(
        nodes, eval_config(options), options, locations, beam_pipeline_args
    )


def eval_config(options: Options) -> config_pb2.EvalConfig:
    threshold = config_pb2.MetricThreshold()
    threshold.value_threshold.lower_bound.value = options.min_macro_f1
    if options.baseline and options.baseline_tolerance is not None:
        threshold.change_threshold.direction = config_pb2.MetricDirection.HIGHER_IS_BETTER
        threshold.change_threshold.absolute.value = -options.baseline_tolerance
    others = ["CategoricalAccuracy", "CategoricalCrossentropy"]
    return common_nodes.eval_config("MacroF1", threshold, others, options.slice_features)
