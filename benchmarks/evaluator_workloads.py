"""The models and examples that the Evaluator's benchmarks run on."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

LENGTH, DEPTH, UNITS = 72, 30_004, 128
FLOATS, CLASSES = 16, 10
_LISTS = {"f": "float_list", "S": "bytes_list"}


def make_sequences(
    folder: str,
    sizes: list[int],
    *,
    padding: float = 0.03,
    softmax: bool = True,
    temperature: float | None = None,
    transformer: bool = False,
    depth: int = DEPTH,
    length: int = LENGTH,
) -> Callable[[], None]:
    """An untrained model whose bias follows the words' Zipf law, so that some guesses are right."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    prior = 1 / np.arange(1, depth)
    prior /= prior.sum()
    model = (_transformer if transformer else _lstm)(np.log([prior[-1], *prior]), length)

    def ids(examples: Any, name: str) -> Any:
        spec = {name: tf.io.FixedLenFeature([length], tf.int64)}
        return tf.io.parse_example(examples, spec)[name]

    def serve(examples: Any) -> Any:
        scores = model(ids(examples, "ids"))
        scores = scores / temperature if temperature else scores
        return {"scores": tf.nn.softmax(scores) if softmax else scores}

    export(
        model,
        folder,
        serving_default=serve,
        one_hot=lambda examples: {"dense_label": tf.one_hot(ids(examples, "label"), depth)},
    )

    def write() -> None:
        for size in sizes:
            random = np.random.default_rng(0)
            words = 1 + random.choice(depth - 1, size=(size, length + 1), p=prior)
            gaps = random.integers(round(2 * padding * length) + 1, size=(size, 1))
            mask = np.arange(length) < length - gaps
            columns = {"ids": words[:, :-1], "label": words[:, 1:] * mask, "mask": mask * 1.0}
            write_rows(folder, size, {**columns, "group": np.arange(size)[:, None] % 3})

    return write


def _lstm(bias: np.ndarray, length: int) -> Any:
    import keras

    scores = keras.layers.Dense(len(bias))
    layers = [
        keras.layers.Embedding(len(bias), 64),
        keras.layers.LSTM(UNITS, return_sequences=True),
    ]
    model = keras.Sequential([keras.Input([length], dtype="int64"), *layers, scores])
    scores.bias.assign(bias)
    return model


def _transformer(bias: np.ndarray, length: int) -> Any:
    """Two causal blocks, and the embedding transposed as the last layer."""
    import keras
    from keras import layers, ops

    places = np.sin(np.outer(range(length), np.geomspace(1, 1e-4, UNITS))).astype("f4")

    class Tied(layers.Embedding):
        def call(self, inputs: Any, reverse: bool = False) -> Any:
            if reverse:
                return ops.matmul(inputs, ops.transpose(self.embeddings)) + bias.astype("f4")
            return super().call(inputs) + places

        def compute_output_spec(self, inputs: Any, reverse: bool = False) -> Any:
            return keras.KerasTensor((None, length, len(bias) if reverse else UNITS))

    ids, embedding = keras.Input([length], dtype="int64"), Tied(len(bias), UNITS, autocast=False)
    states = embedding(ids)
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, UNITS // 4)(states, states, use_causal_mask=True)
        states = layers.LayerNormalization()(states + attended)
        widened = layers.Dense(4 * UNITS, "gelu")(states)
        states = layers.LayerNormalization()(states + layers.Dense(UNITS)(widened))
    return keras.Model(ids, embedding(states, reverse=True))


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
