"""The one reader of examples, for the Evaluator, the Bridge, GroupExamples and `Bundle.dataset`.

A *record* is one row as bytes. An `ExampleFormat` knows how a kind of file holds records and what
is in one; an `ExampleSource` is some files of one format. It gives `Rows`, which are records or,
for a table, its columns.
"""
