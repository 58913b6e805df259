"""What the committed fixtures hold. `python -m tests.data.samples` writes this TensorFlow's."""

from pathlib import Path

import tensorflow as tf

from tests.data.values import Pair
from tfx_bridge.data import save_dataset, save_tensors

FIXTURES = Path(__file__).parent.parent / "fixtures" / "saved_datasets"


def datasets():
    features = {
        "title": tf.constant(["Amélie", "", "M\0"]),
        "tokens": tf.ragged.constant([[1, 2, 3], [], [4]]),
        "seen": tf.SparseTensor([[0, 1], [2, 0], [2, 4]], [0.5, 1.5, -2.0], [3, 5]),
    }
    rows = tf.data.Dataset.from_tensor_slices((features, [1, 0, 1]))
    stacked = rows.map(lambda row, label: Pair(row["tokens"], {7: label, 8: row["title"]}))
    return {"rows": rows, "batches": rows.batch(2), "stacked": stacked.ragged_batch(2).unbatch()}


def tensors():
    return {"vocabulary": tf.constant(["a", "é"]), "more": [tf.eye(2), tf.sparse.eye(2)]}


def save_all(folder):
    for name, dataset in datasets().items():
        save_dataset(dataset, folder / name)
    save_tensors(tensors(), folder / "tensors")


if __name__ == "__main__":
    save_all(FIXTURES / f"tf-{tf.__version__.rpartition('.')[0]}")
