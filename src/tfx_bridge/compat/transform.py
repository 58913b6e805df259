"""The part of TensorFlow Transform that it does not export."""

from tensorflow_transform.saved.saved_transform_io import exported_as_v1
