"""Text, Transform, Bridge, Trainer, Evaluator, Pusher."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.components import Trainer
from tfx_bridge.pipelines.language_model import features, model, tokens
from tfx_bridge.pipelines.language_model.data import Corpus
from tfx_bridge.pipelines.locations import Locations
from tfx_bridge.pipelines.shared import common_nodes, keras_models

# These do not reach the Trainer, so that a new threshold does not defeat its cache.
_OTHER_OPTIONS = ("name", "max_perplexity", "baseline", "baseline_tolerance", "pushed_baseline")


@dataclasses.dataclass(frozen=True)
class Options:
    """The model's size, and what it takes to be blessed.

    Attributes:
        epochs: The most epochs. Training also ends at `max_steps`, and when it stops improving.
        max_perplexity: The highest perplexity that is blessed.
        baseline: Whether to score the latest blessed model too.
        baseline_tolerance: By what share perplexity may exceed the baseline's. None shows the
            baseline without holding the model to it.
        pushed_baseline: Takes the latest pushed model as the baseline, which needs no MLMD.
    """

    name: str = "language-model"
    epochs: int = 20
    max_steps: int = 500
    batch_size: int = 16
    embedding_size: int = 64
    lstm_units: int = 128
    dropout: float = 0.2
    learning_rate: float = 0.02
    seed: int = 0
    max_perplexity: float = tokens.MAX_CLASSES
    baseline: bool = True
    baseline_tolerance: float | None = 0.01
    pushed_baseline: bool = False

    @classmethod
    def for_data(cls, corpus: Corpus, **changes: Any) -> "Options":
        """Options under which only a model that beats the unigram model is blessed."""
        return cls(**{"max_perplexity": corpus.unigram_perplexity, **changes})


def create_pipeline(
    locations: Locations, options: Options, beam_pipeline_args: Sequence[str] | None = None
) -> Any:
    """Returns the pipeline, for any runner. Building it reads and writes no data."""
    nodes = common_nodes.up_to_bridge(locations, features, tokens, fixed_shapes=True)
    *_, transform, bridge = nodes
    trainer = Trainer(
        run_fn=f"{model.__name__}.run_fn",
        bundle=bridge.outputs["bundle"],
        post_transform_stats=transform.outputs["post_transform_stats"],
        eval_args=tfx.proto.EvalArgs(splits=["validation"]),
        custom_config={k: v for k, v in vars(options).items() if k not in _OTHER_OPTIONS}
        | common_nodes.code_version(model, keras_models),
    )
    nodes.append(trainer)
    return common_nodes.evaluate_and_push(
        nodes, eval_config(options), options, locations, beam_pipeline_args
    )


def eval_config(options: Options) -> config_pb2.EvalConfig:
    threshold = config_pb2.MetricThreshold()
    threshold.value_threshold.upper_bound.value = options.max_perplexity
    if options.baseline and options.baseline_tolerance is not None:
        threshold.change_threshold.direction = config_pb2.MetricDirection.LOWER_IS_BETTER
        threshold.change_threshold.relative.value = options.baseline_tolerance
    others = ["CategoricalAccuracy", "TopKCategoricalAccuracy", "TokenCount"]
    return common_nodes.eval_config("Perplexity", threshold, others, ["part"])
