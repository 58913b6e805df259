"""Taxi trips with every kind of feature, and a model that is fitted to them in closed form."""

import dataclasses
import json
import shutil

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from tests.evaluation import support
from tests.training.support import run_bridge
from tfx_bridge import LabelTransform, TransformBundle
from tfx_bridge.executors import trainer

LABEL = LabelTransform("label", vocabulary="tips")
SPECS = {
    **{name: tf.io.FixedLenFeature([1], tf.float32) for name in ("fare", "miles")},
    **{name: tf.io.FixedLenFeature([1], tf.string) for name in ("payment", "zone", "tip", "id")},
    "toll": tf.io.VarLenFeature(tf.float32),
    "note": tf.io.VarLenFeature(tf.string),
}
WORDS = ["quick", "slow", "clean", "loud", "late", "kind"]


def trips(size, seed, *, cents=False, card="card", tolls=0.8, words=3, card_share=0.6, shift=0):
    random = np.random.default_rng(seed)
    fare = random.lognormal(2.5, 0.5, size)
    by_card = random.random(size) < card_share
    tip = np.where(by_card, np.where(fare > 12, "high", "low"), "none")
    tip = np.where(random.random(size) < 0.1, random.choice(["high", "low", "none"], size), tip)
    return support.rows_of(
        fare=fare * (100 if cents else 1),
        miles=random.normal(5 + shift, 1, size),
        payment=np.where(by_card, card, "cash"),
        zone=random.choice(["north", "south", "east"], size, p=[0.5, 0.3, 0.2]),
        tip=tip,
        id=[f"secret-{seed}-{at}" for at in range(size)],
        toll=[[1.5] if each else [] for each in random.random(size) < tolls],
        note=[random.choice(WORDS, length) for length in random.poisson(words, size)],
    )


def plain_fn(inputs):
    label = tft.compute_and_apply_vocabulary(inputs["tip"], vocab_filename="tips")
    payment = tft.compute_and_apply_vocabulary(inputs["payment"], num_oov_buckets=1)
    outputs = {"fare": tft.scale_to_z_score(inputs["fare"]), "payment": payment, "label": label}
    return {name: tf.reshape(each, [-1]) for name, each in outputs.items()}


def every_kind_fn(inputs):
    tokens = tft.compute_and_apply_vocabulary(inputs["note"])
    padded = tf.RaggedTensor.from_sparse(tokens.with_values(tokens.values + 1))
    zone = tft.compute_and_apply_vocabulary(inputs["zone"])
    numbers = tf.concat([inputs["fare"], inputs["miles"]], axis=1)
    return plain_fn(inputs) | {
        "id": inputs["id"],
        "toll": inputs["toll"],
        "tokens": tokens,
        "padded": padded.to_tensor(shape=[None, 16]),
        "zone": tf.reshape(tf.one_hot(zone, 4), [-1, 4]),
        "numbers": tft.scale_to_z_score(numbers, elementwise=True),
    }


def run_fn(fn_args):
    """Counts the classes in each cell of a fare above or below its median, by payment."""
    bundle = fn_args.bundle
    rows = bundle.dataset("train", bundle.num_examples("train"), features=["fare", "payment"])
    ((features, label, _),) = rows.as_numpy_iterator()
    median, counts = float(np.median(features["fare"])), np.ones((2, 4, bundle.num_classes))
    np.add.at(counts, ((features["fare"] > median).astype(int), features["payment"], label), 1)
    model = tf.Module()
    model.scores = tf.Variable(counts / counts.sum(axis=2, keepdims=True), dtype=tf.float32)
    inputs = [tf.TensorSpec([None], tf.float32, "fare"), tf.TensorSpec([None], tf.int64, "payment")]

    @tf.function(input_signature=inputs, autograph=False)
    def serve(fare, payment):
        cells = tf.stack([tf.cast(fare > median, tf.int64), payment], axis=1)
        return {"scores": tf.gather_nd(model.scores, cells)}

    tf.saved_model.save(model, fn_args.serving_model_dir, serve)


@dataclasses.dataclass
class Trained:
    model: object
    bundle: object
    transformed: support.Transformed


def train(folder, rows, fn=plain_fn, *, label=LABEL, specs=SPECS, run=f"{__name__}.run_fn"):
    """Runs Transform, the Bridge and the Trainer. The eval split is a copy of the train split."""
    transformed = support.transform(folder, fn, specs, rows)
    shutil.copytree(folder / "out/Split-eval", folder / "out/Split-train")
    bundle = run_bridge(folder, folder / "out", transformed.graph, labels=label)
    inputs = {"bundle": [support.artifact(TransformBundle, bundle.uri)]}
    outputs = {
        k: [support.artifact(support.TYPES.Model, folder / k)] for k in ("model", "model_run")
    }
    properties = {"run_fn": run, "train_args": "{}", "eval_args": "{}"}
    trainer.Executor().Do(inputs, outputs, properties)
    return Trained(outputs["model"][0], inputs["bundle"][0], transformed)


def gate(folder, rows, trained, baseline=None, *, metrics=None, max_drift=None, **inputs):
    """Runs the Evaluator on raw rows."""
    config = support.config(*(metrics or [support.metric("MacroF1", at_least=0.1)]))
    place = folder / f"rows-{len(list(folder.glob('rows-*')))}"
    inputs |= {"baseline_model": baseline} if baseline else {}
    return support.evaluate(
        folder,
        config,
        properties={"max_drift": json.dumps(max_drift)},
        examples=support.write_examples(place, rows, shards=2),
        bundle=trained.bundle,
        model=trained.model,
        **inputs,
    )
