"""A training step at 30,004 classes: `keras_loss()` beside Keras's one-hot and sparse losses."""

import statistics
import time

import numpy as np

from benchmarks.harness import measure, print_table

CLASSES, TOKENS, BATCH_SIZE, STEPS = 30_004, 72, 32, 6
LOSSES = {
    "ours": "`labels.keras_loss()`",
    "one_hot": "`tf.one_hot` and `CategoricalCrossentropy`",
    "sparse": "`SparseCategoricalCrossentropy`",
}


def train(loss):
    import keras
    import tensorflow as tf

    from tfx_bridge import LabelTransform

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((TOKENS,), dtype="int64"),
            keras.layers.Embedding(CLASSES, 64),
            keras.layers.LSTM(128, return_sequences=True),
            keras.layers.Dense(CLASSES),
        ]
    )
    masked_mean = {"from_logits": True, "reduction": "mean_with_sample_weight"}
    losses = {
        "ours": LabelTransform("ids", ignore_id=0, from_logits=True).keras_loss(),
        "one_hot": keras.losses.CategoricalCrossentropy(**masked_mean),
        "sparse": keras.losses.SparseCategoricalCrossentropy(**masked_mean),
    }
    model.compile("adam", losses[loss])
    random = np.random.default_rng(0)
    ids = random.integers(1, CLASSES, (BATCH_SIZE, TOKENS))
    mask = np.arange(TOKENS) < random.integers(10, TOKENS + 1, (BATCH_SIZE, 1))
    ids, mask = tf.constant(ids * mask), tf.constant(mask, tf.float32)

    @tf.function
    def step(ids, mask):
        labels = tf.one_hot(ids, CLASSES) if loss == "one_hot" else ids
        model.reset_metrics()
        return model.train_step((ids, labels, mask))["loss"]

    step(ids, mask)

    def run():
        seconds = []
        for _ in range(STEPS):
            start = time.perf_counter()
            value = float(step(ids, mask))
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds), value

    return run


def main():
    runs = {name: measure(train, loss=name) for name in LOSSES}
    np.testing.assert_allclose(runs["ours"].result[1], runs["one_hot"].result[1], rtol=1e-4)
    rows = [
        (LOSSES[name], run.result[0], run.peak_gib, f"{run.result[1]:.4f}")
        for name, run in runs.items()
    ]
    print_table(["Loss", "Seconds a step", "Peak GiB", "Loss at the last step"], rows)


if __name__ == "__main__":
    main()
