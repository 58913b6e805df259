"""Our three Beam components, and what they need before them."""

import sys

import tensorflow as tf
from tensorflow_model_analysis.proto import config_pb2
from tfx import v1 as tfx

from tests.deploy import small_pipeline
from tests.evaluation.search.test_in_the_evaluator import scored
from tfx_bridge.components import Evaluator, GroupExamples, Trainer, TransformedExampleBridge

METRICS = ("ExampleCount", "CategoricalAccuracy", "Perplexity", "MacroF1", "PerClassReport")
INTERVALS = {"compute_confidence_intervals": {"value": True}}
WORST_EXAMPLES, SEARCHED_ROWS = 20, 400_000


def run_fn(fn_args):
    """Exports a model that says, on its process's standard error, how many rows it scores."""
    module = tf.Module()
    module.weights = tf.Variable([[1.0, -1.0, 0.3]])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def serve(examples):
        x = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"]
        tf.print("scored rows:", tf.shape(x)[0], output_stream=sys.stderr)
        return {"scores": tf.nn.softmax(x @ module.weights)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def rank(examples):
        x = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"]
        # Rows that tie are ranked in the order of their arrival, so only equal ones may tie.
        return {"score": tf.sigmoid(x + 3e-5 * tf.cast(labels(examples)["is_cat"], tf.float32))}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def labels(examples):
        spec = {"animal": tf.io.FixedLenFeature([1], tf.string)}
        return {"is_cat": tf.cast(tf.io.parse_example(examples, spec)["animal"] == "cat", tf.int64)}

    signatures = {"serving_default": serve, "rank": rank, "labels": labels}
    tf.saved_model.save(module, fn_args.serving_model_dir, signatures)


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
                {"metrics": [*({"class_name": name} for name in METRICS), *more_metrics]},
                {"metrics": [{"class_name": "AUC"}], "binarize": {"class_ids": {"values": [0]}}},
                {"metrics": [{"class_name": "QueryStatistics"}], "query_key": "group"},
            ],
            options=INTERVALS,
            slicing_specs=[{}, {"feature_keys": ["group"]}],
        ),
        **arguments,
    )


def drop_in(upstream):
    """An Evaluator with no label transform, which must not fall back to the stock executor."""
    example_gen, *_, trainer = upstream
    model = {"signature_name": "rank", "preprocessing_function_names": ["labels"]}
    ndcg = {"class_name": "NDCG", "config": '"gain_key": "is_cat", "top_k_list": [100]'}
    return Evaluator(
        examples=example_gen.outputs["examples"],
        model=trainer.outputs["model"],
        eval_config=config_pb2.EvalConfig(
            model_specs=[{"label_key": "is_cat", **model}],
            metrics_specs=[
                {"metrics": [{"class_name": "AUC"}, {"class_name": "BinaryCrossentropy"}]},
                {"metrics": [ndcg, {"class_name": "QueryStatistics"}], "query_key": "group"},
            ],
            options=INTERVALS,
        ),
        engine="bridge",
        worst_examples=WORST_EXAMPLES,
    ).with_id("DropIn")


def searching(folder):
    """An importer of stored predictions, more than can wait in memory, and an Evaluator's maker."""
    (rows := folder / "scored/Split-eval").mkdir(parents=True)
    frame = scored(SEARCHED_ROWS)[0].sort_values("fare")
    for index, start in enumerate(range(0, len(frame), 50_000)):
        frame[start : start + 50_000].to_parquet(rows / f"part-{index}.parquet")
    kind, splits = tfx.types.standard_artifacts.Examples, {"split_names": '["eval"]'}
    importer = tfx.dsl.Importer(str(rows.parent), kind, properties=splits).with_id("Scored")
    models = [
        {"name": name, "label_key": "y", "prediction_key": name, "is_baseline": name == "old"}
        for name in ("new", "old")
    ]
    metrics = [{"class_name": name} for name in ("ExampleCount", "BinaryCrossentropy")]

    def node():
        return Evaluator(
            examples=importer.outputs["result"],
            eval_config=config_pb2.EvalConfig(
                model_specs=models, metrics_specs=[{"metrics": metrics}]
            ),
            find_slices=True,
            buckets={"fare": 5},
        ).with_id("Search")

    return importer, node


def beam_nodes(upstream):
    """A new Bridge, two Evaluators and GroupExamples."""
    example_gen, *_, transform, _, _ = upstream
    return [
        TransformedExampleBridge.from_transform(transform, label_transform=small_pipeline.LABELS),
        evaluator(upstream, worst_examples=WORST_EXAMPLES),
        drop_in(upstream),
        GroupExamples(examples=example_gen.outputs["examples"], key="group"),
    ]
