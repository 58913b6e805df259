"""Evaluates models, and writes TFMA's output. docs/architecture.md shows the stages."""
