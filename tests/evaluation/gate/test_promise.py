"""The promise itself: a spoiled model is never blessed, and a good one never loses to itself.

DRAWS=500 tries more.
"""

import os

import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from sklearn import metrics as sk

from tests.evaluation import reference, support
from tests.evaluation.gate.cases import Gate
from tests.evaluation.like_stock.drawing import pick
from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError

DRAWS, ROWS = int(os.environ.get("DRAWS", 36)), 240
# A gate allows this much, since two forms of one model round differently.
SLACK = 1e-4
SPOILERS = ("noise", "constant", "prior", "nan", "fewer classes", "smaller vocabulary")


def clipped_loss(y, p):
    return -np.log(p[np.arange(len(y)), y].clip(1e-7)).mean()


# By task: each metric's arguments, and a function of labels and predictions. Higher is better.
METRICS = {
    "binary": {
        "AUC": ({}, lambda y, p: sk.roc_auc_score(y, p[:, 1])),
        "BinaryAccuracy": ({}, lambda y, p: np.mean(y == (p[:, 1] > 0.5))),
        "BinaryCrossentropy": ({}, lambda y, p: -clipped_loss(y, p)),
        "F1Score": ({}, lambda y, p: sk.f1_score(y, p[:, 1] > 0.5)),
    },
    "classes": {
        "SparseCategoricalAccuracy": ({}, lambda y, p: np.mean(y == p.argmax(axis=1))),
        "SparseTopKCategoricalAccuracy": ({"k": 2}, lambda y, p: reference.top_k(p, y, 2)),
        "SparseCategoricalCrossentropy": ({}, lambda y, p: -clipped_loss(y, p)),
        "MacroF1": ({}, lambda y, p: sk.f1_score(y, p.argmax(axis=1), average="macro")),
        "MeanReciprocalRank": ({}, lambda y, p: reference.reciprocal_rank(p, y)),
        "Recall": ({"top_k": 1}, lambda y, p: reference.top_k(p, y, 1)),
    },
    "regression": {
        "MeanAbsoluteError": ({}, lambda y, p: -sk.mean_absolute_error(y, p)),
        "MeanSquaredError": ({}, lambda y, p: -sk.mean_squared_error(y, p)),
        "R2Score": ({}, sk.r2_score),
    },
}


class Draw:
    """Predictions are probabilities of all the classes, or values. `kept` are a model's classes."""

    def __init__(self, seed, folder):
        random = self.random = np.random.default_rng(seed)
        self.task, self.gate = list(METRICS)[seed % 3], Gate(folder, is_given=random.random() < 0.5)
        self.metric = pick(random, list(METRICS[self.task]))
        self.depth = {"binary": 2, "classes": int(random.integers(3, 7)), "regression": 0}[
            self.task
        ]
        if self.depth:
            self.y = random.permutation(np.resize([0, 0, *range(self.depth)], ROWS))
            signal = 2 * np.eye(self.depth)[self.y] + random.normal(size=(ROWS, self.depth))
            self.good = special.softmax(signal, axis=1)
        else:
            self.y = np.float32(100 + 10 * random.normal(size=ROWS))
            self.good = self.y + random.normal(size=ROWS)
        self.are_stored, self.says_logits = random.random() < 0.2, False
        self.columns = {"y": self.y}

    def spoiled(self, how):
        good, kept = self.good, list(range(self.depth))
        if how == "nan":
            return np.where(np.arange(ROWS) % 7 == 3, np.nan, good.T).T, kept
        if how in ("constant", "prior"):
            usual = (
                good.mean(axis=0) if how == "prior" else np.ones_like(good[0]) / (self.depth or 1)
            )
            return np.broadcast_to(usual, good.shape), kept
        if how == "noise" or self.task != "classes":
            noise = self.random.normal(size=good.shape)
            return special.softmax(np.log(good) + noise, 1) if self.depth else good + noise, kept
        kept = kept[:-1] if how == "fewer classes" or self.are_stored else kept[1:]
        smaller = good * np.isin(np.arange(self.depth), kept)
        return smaller / smaller.sum(axis=1, keepdims=True), kept

    def exported(self, name, predictions, kept):
        """Returns a model, or None if its scores are a column."""
        random, values, ending = self.random, predictions, tf.identity
        is_listed = (
            self.task == "classes" and not self.are_stored and (kept[0] or random.random() < 0.5)
        )
        if self.depth:
            kept = random.permutation(kept) if is_listed else kept
            values = predictions[:, kept] if self.task == "classes" else predictions[:, 1:]
            logits = np.log(values) if self.task == "classes" else special.logit(values)
            form = pick(random, ["probabilities", "logits", "activation", "rescaled"])
            if form == "rescaled" and self.metric == "AUC":
                values = values * pick(random, [1e-6, 100])
            elif form == "logits" or (form == "activation" and self.are_stored):
                values, self.says_logits = logits, True
            elif form == "activation" or self.says_logits:
                values, ending = logits, tf.nn.softmax if self.task == "classes" else tf.sigmoid
        self.columns[name], has_several = np.float32(values), random.random() < 0.3

        def serve(examples):
            spec = {name: tf.io.FixedLenFeature(values.shape[1:], tf.float32)}
            given = tf.io.parse_example(examples, spec)[name]
            outputs = {"scores": ending(given)}
            if is_listed:
                outputs["classes"] = tf.tile([list(map(str, kept))], [tf.shape(given)[0], 1])
            if has_several:
                outputs |= {"logits": given, "embedding": tf.ones([tf.shape(given)[0], 9])}
            return outputs

        return (
            None
            if self.are_stored
            else support.save_model(self.gate.new_folder(), serving_default=serve)
        )

    def is_blessed(self, candidate, baseline):
        self.says_logits = False
        models = {
            "model": self.exported("new", *candidate),
            "baseline_model": self.exported("old", *baseline),
        }
        arguments, _ = METRICS[self.task][self.metric]
        asked = support.metric(self.metric, **arguments)
        is_loss = "Error" in self.metric or "entropy" in self.metric
        change = asked.threshold.change_threshold
        change.direction = 1 if is_loss else 2
        pick(self.random, [change.absolute, change.relative]).value = SLACK if is_loss else -SLACK
        metrics = support.config(asked)
        if self.are_stored:
            metrics.model_specs[0].MergeFrom(
                type(metrics.model_specs[0])(name="a", prediction_key="new")
            )
            metrics.model_specs.add(name="b", prediction_key="old", is_baseline=True)
        label = LabelTransform(
            "y",
            encoding="one_hot" if self.task == "classes" else "identity",
            from_logits=self.says_logits or None,
        )
        models = {role: model for role, model in models.items() if model}
        return self.gate.run(
            metrics, label, examples=self.gate.examples(**self.columns), **models
        ).blessed


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_spoiled_model_is_never_blessed(tmp_path, seed):
    draw, how = Draw(seed, tmp_path), SPOILERS[seed // 3 % len(SPOILERS)]
    good, spoiled = (draw.good, list(range(draw.depth))), draw.spoiled(how)
    if how == "nan":
        with pytest.raises(BridgeError, match="NaN"):
            draw.is_blessed(spoiled, good)
        return
    _, quality = METRICS[draw.task][draw.metric]
    loss = quality(draw.y, good[0]) - quality(draw.y, spoiled[0])
    if loss > 10 * SLACK * max(1, abs(quality(draw.y, good[0]))):
        try:
            assert draw.is_blessed(spoiled, good) is False
            assert draw.is_blessed(good, spoiled) is True
        except BridgeError as error:
            # One score from 0 to 1 for all rows, said to be a logit, could as well be either.
            assert how in ("constant", "prior") and "may be probabilities" in str(error)


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_model_is_never_refused_or_beaten_by_itself(tmp_path, seed):
    draw = Draw(seed, tmp_path)
    good = draw.good, list(range(draw.depth))
    assert draw.is_blessed(good, good) is True
