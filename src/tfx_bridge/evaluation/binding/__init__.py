"""Binds the metrics and thresholds of an `EvalConfig` to the heads that they are for."""
