"""Evaluates models against labels that a `LabelTransform` describes, and writes TFMA's output.

Terms used throughout:

- A *row* is one example. A *position* is one prediction in a row: its class, a token, a pixel.
- A position is *counted* unless it is masked (padding) or skipped (an unknown label).
- A *head* is one output of one model, with the label that it predicts.
- A *block* is the rows that are parsed together. A *step* is the part of a block that a model
  runs on at once; its scores fit the byte budget.

`planning` checks a `Job` and makes a `Plan`. `pipeline` runs it on Beam: `scoring` reduces each
block's scores to `Outcomes`, `slicing` groups the rows, and `metrics` add the outcomes up.
"""
