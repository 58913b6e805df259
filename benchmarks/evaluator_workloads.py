"""The models and examples that the Evaluator's benchmarks run on."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

LENGTH, DEPTH, UNITS = 72, 30_004, 128
_LISTS = {"f": "float_list", "S": "bytes_list"}


def make_sequences(
    folder: str,
    sizes: list[int],
    *,
    padding: float = 0.03,
    softmax: bool = True,
    temperature: float | None = None,
    depth: int = DEPTH,
    length: int = LENGTH,
) -> Callable[[], None]:
    """An untrained model whose bias follows the words' Zipf law, so that some guesses are right."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    prior = 1 / np.arange(1, depth)
    prior /= prior.sum()
    model = _lstm(np.log([prior[-1], *prior]), length)

    def ids(examples: Any, name: str) -> Any:
        spec = {name: tf.io.FixedLenFeature([length], tf.int64)}
        return tf.io.parse_example(examples, spec)[name]

    def serve(examples: Any) -> Any:
        scores = model(ids(examples, "ids"))
        scores = scores / temperature if temperature else scores
        return {"scores": tf.nn.softmax(scores) if softmax else scores}

    export(model, folder, serving_default=serve)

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
