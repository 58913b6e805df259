"""Our three Beam components, and what they need before them."""

import sys

import tensorflow as tf
from tensorflow_model_analysis.proto import config_pb2

from tests.deploy import small_pipeline
from tfx_bridge.components import Evaluator, GroupExamples, Trainer, TransformedExampleBridge

METRICS = ("ExampleCount", "CategoricalAccuracy", "Perplexity", "MacroF1", "PerClassReport")


def run_fn(fn_args):
    """Exports a model that says, on its process's standard error, how many rows it scores."""
    module = tf.Module()
    module.weights = tf.Variable([[1.0, -1.0, 0.3]])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def serve(examples):
        x = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"]
        tf.print("scored rows:", tf.shape(x)[0], output_stream=sys.stderr)
        return {"scores": tf.nn.softmax(x @ module.weights)}

    tf.saved_model.save(module, fn_args.serving_model_dir, signatures=serve)


def upstream_nodes(folder, eval_rows):
    small_pipeline.write_rows(folder / "data", train=500, eval=eval_rows)
    start = small_pipeline.up_to_bridge(folder / "data")
    return [*start, Trainer(run_fn=f"{__name__}.run_fn", bundle=start[-1].outputs["bundle"])]


def evaluator(upstream, *more_metrics, **arguments):
    example_gen, *_, bridge, trainer = upstream
    return Evaluator(
        examples=example_gen.outputs["examples"],
        bundle=bridge.outputs["bundle"],
        model=trainer.outputs["model"],
        eval_config=config_pb2.EvalConfig(
            model_specs=[{}],
            metrics_specs=[
                {"metrics": [*({"class_name": name} for name in METRICS), *more_metrics]}
            ],
            slicing_specs=[{}, {"feature_keys": ["group"]}],
        ),
        **arguments,
    )


def beam_nodes(upstream):
    """A new Bridge, Evaluator and GroupExamples."""
    example_gen, *_, transform, _, _ = upstream
    return [
        TransformedExampleBridge.from_transform(transform, label_transform=small_pipeline.LABELS),
        evaluator(upstream),
        GroupExamples(examples=example_gen.outputs["examples"], key="group"),
    ]
