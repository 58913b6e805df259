"""Text, Transform, Bridge, Trainer, Evaluator, Pusher."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.components import Evaluator, Trainer, TransformedExampleBridge
from tfx_bridge.pipelines import stock, training
from tfx_bridge.pipelines.language_model import features, model, tokens
from tfx_bridge.pipelines.language_model.data import Corpus
from tfx_bridge.pipelines.locations import Locations

# Only these reach the Trainer, so that a new threshold does not defeat its cache.
_TRAINING_OPTIONS = (
    "epochs",
    "max_steps",
    "batch_size",
    "embedding_size",
    "lstm_units",
    "dropout",
    "learning_rate",
    "seed",
)


@dataclasses.dataclass(frozen=True)
class Options:
    """The model's size, and what it takes to be blessed.

    Attributes:
        epochs: The most epochs. Training also ends at `max_steps`, and when it stops improving.
        max_perplexity: The highest perplexity that is blessed.
        baseline: Whether to score the latest blessed model too.
        baseline_tolerance: By what share perplexity may exceed the baseline's. None shows the
            baseline without holding the model to it.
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

    @classmethod
    def for_data(cls, corpus: Corpus, **changes: Any) -> "Options":
        """Options under which only a model that beats the unigram model is blessed."""
        return cls(**{"max_perplexity": corpus.unigram_perplexity, **changes})


def create_pipeline(
    locations: Locations, options: Options, beam_pipeline_args: Sequence[str] | None = None
) -> Any:
    """Returns the pipeline, for any runner. Building it reads and writes no data."""
    example_gen, statistics_gen, schema_gen = stock.example_nodes(locations, fixed_shapes=True)
    transform = tfx.components.Transform(
        examples=example_gen.outputs["examples"],
        schema=schema_gen.outputs["schema"],
        preprocessing_fn=f"{features.__name__}.preprocessing_fn",
        custom_config=stock.code_version(features, tokens),
        disable_analyzer_cache=True,
    )
    bridge = TransformedExampleBridge.from_transform(transform, label_transform=features.LABELS)
    trainer = Trainer(
        run_fn=f"{model.__name__}.run_fn",
        bundle=bridge.outputs["bundle"],
        post_transform_stats=transform.outputs["post_transform_stats"],
        eval_args=tfx.proto.EvalArgs(splits=["validation"]),
        custom_config={name: getattr(options, name) for name in _TRAINING_OPTIONS}
        | stock.code_version(model, training),
    )
    baseline = stock.latest_blessed_model() if options.baseline else None
    evaluator = Evaluator(
        # Raw examples, so that a baseline with another vocabulary is scored with its own graph.
        examples=example_gen.outputs["examples"],
        bundle=bridge.outputs["bundle"],
        model=trainer.outputs["model"],
        baseline_model=baseline.outputs["model"] if baseline else None,
        eval_config=eval_config(options),
    )
    pusher = stock.pusher(options.name, locations, trainer, evaluator)
    nodes = [example_gen, statistics_gen, schema_gen, transform, bridge, trainer, baseline]
    return stock.pipeline(options.name, locations, [*nodes, evaluator, pusher], beam_pipeline_args)


def eval_config(options: Options) -> config_pb2.EvalConfig:
    threshold = config_pb2.MetricThreshold()
    threshold.value_threshold.upper_bound.value = options.max_perplexity
    if options.baseline and options.baseline_tolerance is not None:
        threshold.change_threshold.direction = config_pb2.MetricDirection.LOWER_IS_BETTER
        threshold.change_threshold.relative.value = options.baseline_tolerance
    # A plain threshold would hold for every slice, but the bar is that of the whole eval split.
    overall = config_pb2.PerSliceMetricThreshold(
        slicing_specs=[config_pb2.SlicingSpec()], threshold=threshold
    )
    metrics = [
        config_pb2.MetricConfig(class_name="Perplexity", per_slice_thresholds=[overall]),
        config_pb2.MetricConfig(class_name="CategoricalAccuracy"),
        config_pb2.MetricConfig(class_name="TopKCategoricalAccuracy", config='{"k": 5}'),
        *(
            config_pb2.MetricConfig(class_name=name)
            for name in (
                "ExampleCount",
                "TokenCount",
                "PerClassReport",
                "TopConfusions",
                "ExpectedCalibrationError",
            )
        ),
    ]
    return config_pb2.EvalConfig(
        model_specs=[config_pb2.ModelSpec()],
        metrics_specs=[config_pb2.MetricsSpec(metrics=metrics)],
        slicing_specs=[config_pb2.SlicingSpec(), config_pb2.SlicingSpec(feature_keys=["part"])],
    )
