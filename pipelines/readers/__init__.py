"""Reads text and CSV files as people save them. Imports neither TensorFlow nor TFX."""
