"""Reads a table as people save it. Needs pandas and pyarrow, but not TensorFlow."""
