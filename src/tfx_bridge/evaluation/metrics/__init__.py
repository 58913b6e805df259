"""Metrics over outcomes, and how an `EvalConfig` is turned into them."""
