"""Turns the metrics of an `EvalConfig` into the stand-ins that TFMA runs."""
