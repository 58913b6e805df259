"""Evaluates models against labels that a `LabelTransform` describes, and writes TFMA's output.

`plan` checks a `Job`, `score` turns rows into outcomes, and `tfma` runs both on Beam and writes.
docs/architecture.md defines the terms row, position, head, block and step.
"""
