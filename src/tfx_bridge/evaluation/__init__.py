"""Evaluates models, and writes TFMA's output.

`plan` checks a `Job`, `score` turns rows into outcomes, `tally` adds them up, `review` finds what
went wrong, and `tfma` runs all that on Beam and writes. With no `LabelTransform`, `drop_in` stands
in for the first two.
docs/architecture.md defines the terms row, position, head, block and step.
"""
