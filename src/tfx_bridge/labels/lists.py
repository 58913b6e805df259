"""Features of varying length as padded tensors, in TensorFlow ops."""

from typing import Any

import tensorflow as tf


def densify(tensor: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns `tensor` padded to a dense one, and where it really has values."""
    if isinstance(tensor, tf.RaggedTensor):
        return tensor.to_tensor(), tf.ones_like(tensor, tf.bool).to_tensor()
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.sparse.reorder(tensor)
        if tf.executing_eagerly() and len(tensor.values) == tensor.shape.num_elements():
            return densify(tf.reshape(tensor.values, tensor.dense_shape))
        present = tensor.with_values(tf.ones_like(tensor.values, tf.bool))
        return tf.sparse.to_dense(tensor), tf.sparse.to_dense(present)
    tensor = tf.convert_to_tensor(tensor)
    return tensor, tf.ones_like(tensor, tf.bool)


def align_leading(tensor: tf.Tensor, rank: int) -> tf.Tensor:
    """Appends axes of size 1, so that a value for each row broadcasts over the row."""
    return tensor[(..., *[None] * (rank - tensor.shape.rank))]


def fit_positions(tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Crops or zero-pads `tensor` to the sizes of the leading axes of `like`."""
    sizes = tf.shape(like)[: tensor.shape.rank]
    padded = tf.pad(
        tensor, [[0, gap] for gap in tf.unstack(tf.maximum(sizes - tf.shape(tensor), 0))]
    )
    return tf.slice(padded, [0] * tensor.shape.rank, sizes)


def is_list(feature: Any) -> bool:
    """Whether each row is one list. A graph knows the size of a truly sparse feature's rows."""
    if isinstance(feature, tf.Tensor) or feature.shape.rank != 2:
        return False
    is_sparse = isinstance(feature, tf.SparseTensor)
    return feature.shape[1] is None or (is_sparse and tf.executing_eagerly())


def list_lengths(present: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(present, tf.int32), axis=1)


def spread_lists(
    values: tf.Tensor, present: tf.Tensor, like: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Fits padded lists to the shape of `like`. A list of one value stands for its whole row.

    Each row is read by itself, so that its meaning does not depend on the rest of its batch.
    """
    is_single = list_lengths(present)[:, None] == 1
    only = tf.reduce_sum(values, axis=1, keepdims=True)
    values = tf.where(is_single, only, fit_positions(values, like))
    return values, is_single | fit_positions(present, like)
