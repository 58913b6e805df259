"""The models and examples that the Evaluator's benchmarks run on."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

LENGTH, DEPTH = 72, 30_004
FLOATS, CLASSES = 16, 10
_LISTS = {"f": "float_list", "S": "bytes_list"}


def make_sequences(folder: str, sizes: list[int]) -> Callable[[], None]:
    """An untrained LSTM whose bias follows the words' Zipf law, so that some guesses are right."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    prior = 1 / np.arange(1, DEPTH)
    prior /= prior.sum()
    scores = keras.layers.Dense(DEPTH, activation="softmax")
    layers = [keras.layers.Embedding(DEPTH, 64), keras.layers.LSTM(128, return_sequences=True)]
    model = keras.Sequential([keras.Input([LENGTH], dtype="int64"), *layers, scores])
    scores.bias.assign(np.log([prior[-1], *prior]))

    def ids(examples: Any, name: str) -> Any:
        spec = {name: tf.io.FixedLenFeature([LENGTH], tf.int64)}
        return tf.io.parse_example(examples, spec)[name]

    export(
        model,
        folder,
        serving_default=lambda examples: {"scores": model(ids(examples, "ids"))},
        one_hot=lambda examples: {"dense_label": tf.one_hot(ids(examples, "label"), DEPTH)},
    )

    def write() -> None:
        for size in sizes:
            random = np.random.default_rng(0)
            words = 1 + random.choice(DEPTH - 1, size=(size, LENGTH + 1), p=prior)
            # Little padding, since the Evaluator skips it and the forward pass does not.
            mask = np.arange(LENGTH) < random.integers(LENGTH - 4, LENGTH + 1, size=(size, 1))
            columns = {"ids": words[:, :-1], "label": words[:, 1:] * mask, "mask": mask * 1.0}
            write_rows(folder, size, {**columns, "group": np.arange(size)[:, None] % 3})

    return write


def make_table(folder: str, sizes: list[int]) -> Callable[[], None]:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(32, "relu"), keras.layers.Dense(CLASSES, "softmax")]
    model = keras.Sequential([keras.Input([FLOATS]), *layers])
    spec = {"x": tf.io.FixedLenFeature([FLOATS], tf.float32)}
    export(
        model,
        folder,
        serving_default=lambda rows: {"scores": model(tf.io.parse_example(rows, spec)["x"])},
    )

    def write() -> None:
        for size in sizes:
            random = np.random.default_rng(0)
            limits = {"label": CLASSES, "group": 5, "fine_group": 999}
            columns = {name: random.integers(n, size=(size, 1)) for name, n in limits.items()}
            write_rows(folder, size, {**columns, "x": random.normal(size=(size, FLOATS))})

    return write


def examples_uri(folder: str, size: int) -> str:
    return f"{folder}/examples-{size}"


def export(model: Any, folder: str, **endpoints: Callable[[Any], Any]) -> None:
    import keras
    import tensorflow as tf

    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, function in endpoints.items():
        archive.add_endpoint(name, function, [tf.TensorSpec([None], tf.string, "examples")])
    archive.write_out(f"{folder}/model/Format-Serving")


def write_rows(folder: str, size: int, columns: dict[str, np.ndarray]) -> None:
    import tensorflow as tf

    split = Path(examples_uri(folder, size), "Split-eval")
    split.mkdir(parents=True)
    kinds = [_LISTS.get(each.dtype.kind, "int64_list") for each in columns.values()]
    rows: Iterable[Any] = zip(*(each.tolist() for each in columns.values()), strict=True)
    with tf.io.TFRecordWriter(str(split / "examples.gz"), "GZIP") as writer:
        for row in rows:
            example = tf.train.Example()
            for name, kind, values in zip(columns, kinds, row, strict=True):
                getattr(example.features.feature[name], kind).value.extend(values)
            writer.write(example.SerializeToString())
