"""The kinds of model. Each is one file with a `Model`."""
