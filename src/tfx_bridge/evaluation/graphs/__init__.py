"""Reads and calls TensorFlow graphs: a model's signatures, and transform graphs."""
