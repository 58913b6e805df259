"""A TFX pipeline as a native KFP 2 pipeline, and the body of its tasks."""
