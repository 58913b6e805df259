"""Plain-Python views of tensors, and random datasets, for comparing with a reference."""

import collections

import numpy as np
import tensorflow as tf

Pair = collections.namedtuple("Pair", ["left", "right"])
DTYPES = [tf.float32, tf.float64, tf.float16, tf.int64, tf.int32, tf.uint8, tf.bool, tf.string]


def plain(structure):
    """Each leaf as something that == compares exactly: kind, dtype, shape and every bit."""

    def view(leaf):
        if leaf is None:
            return None
        if isinstance(leaf, tf.SparseTensor | tf.RaggedTensor):
            parts = tf.nest.flatten(leaf, expand_composites=True)
            return [type(leaf).__name__, *map(view, parts)]
        array = np.asarray(leaf.numpy(), object if leaf.dtype == tf.string else None)
        content = array.tolist() if leaf.dtype == tf.string else array.tobytes()
        return [leaf.dtype.name, array.shape, content]

    return [view(leaf) for leaf in tf.nest.flatten(structure)]


def plain_rows(dataset):
    return [plain(row) for row in dataset]


def from_rows(rows, spec):
    return tf.data.Dataset.from_generator(lambda: iter(rows), output_signature=spec)


def random_values(rng, shape, dtype):
    if dtype == tf.string:
        words = [rng.bytes(rng.integers(4)) for _ in range(int(np.prod(shape)))]
        return tf.reshape(tf.constant(words, tf.string), shape)
    return tf.constant(
        np.asarray(rng.uniform(0, 99, shape) * rng.integers(2, size=shape)).astype(
            dtype.as_numpy_dtype
        )
    )


def random_spec(rng, depth=2):
    """A nest of dense, varying, ragged and sparse specs."""
    if depth and rng.random() < 0.35 * depth + 0.1:
        first, second = random_spec(rng, depth - 1), random_spec(rng, depth - 1)
        nests = [(first, second), Pair(first, second), {"z": first, "a": second}]
        return nests[rng.integers(len(nests))]
    dtype = DTYPES[rng.integers(len(DTYPES))]
    specs = [
        *(tf.TensorSpec(shape, dtype) for shape in ([], [3], [2, 0], [None], [None, 2], [2, None])),
        tf.RaggedTensorSpec([None, None], dtype, 1),
        tf.RaggedTensorSpec([2, None, 3], dtype, 1, tf.int32),
        tf.SparseTensorSpec([None], dtype),
        tf.SparseTensorSpec([3, None], dtype),
    ]
    return specs[rng.integers(len(specs))]


def random_row(rng, spec):
    def leaf(spec):
        shape = [int(rng.integers(4)) if dim is None else dim for dim in spec.shape]
        if isinstance(spec, tf.RaggedTensorSpec):
            lengths = rng.integers(4, size=shape[0])
            values = random_values(rng, [lengths.sum(), *shape[2:]], spec.dtype)
            splits = tf.constant([0, *np.cumsum(lengths).tolist()], spec.row_splits_dtype)
            return tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        if isinstance(spec, tf.SparseTensorSpec):
            indices = np.argwhere(rng.random(shape) < 0.5)
            return tf.SparseTensor(indices, random_values(rng, [len(indices)], spec.dtype), shape)
        return random_values(rng, shape, spec.dtype)

    return tf.nest.map_structure(leaf, spec)
