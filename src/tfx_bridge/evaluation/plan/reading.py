"""Settles what a run reads: only what is needed, and parsed once for the models and the metrics.

Parsing takes most of a small model's time. A table's rows then need not be made into records.
"""

import dataclasses
import logging
from collections.abc import Collection, Sequence

import numpy as np

from tfx_bridge import storage
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.models.model import Model
from tfx_bridge.evaluation.models.one_column import OneColumn
from tfx_bridge.evaluation.models.saved_model import takes_stored_records
from tfx_bridge.evaluation.models.unparsed import FedWithFeatures
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.evaluation.scoring.scorer import Scorer
from tfx_bridge.examples.source import ExampleSource

_LOG = logging.getLogger("tfx_bridge.evaluation")
# With less data, taking a graph apart costs more than it saves.
_FEWEST_ROWS, _FEWEST_BYTES = 20_000, 8 << 20
_CHECKED_ROWS = 4


def narrowed(
    models: Sequence[EvaluatedModel],
    samples: Sequence[Block],
    examples: ExampleFeatures,
    features: Collection[str] | None,
) -> list[EvaluatedModel]:
    """`features` are those that the accumulators read, or None if they may read any."""
    needed = {*(features or ()), *(name for m in models for name in m.model.required_features)}
    needed.update(*(m.watch.keys for m in models if m.watch.are_stored and not m.watch.source))
    names = None if features is None else examples.named - examples.only_sliced_text | needed
    pairs = list(zip(models, samples, strict=True))
    sources = {id(model.source): model.source.narrowed(names, sample) for model, sample in pairs}
    fed, only_sliced = [model.model for model in models], examples.only_sliced - needed
    if features is not None and _pays(examples.job.examples):
        for index, (model, sample) in enumerate(pairs):
            key = id(model.source)
            fed[index], sources[key] = _parsed_once(model.model, sources[key], sample, only_sliced)
    return [
        dataclasses.replace(model, model=own, source=sources[id(model.source)])
        for model, own in zip(models, fed, strict=True)
    ]


def with_columns_of(examples: ExampleSource, scorer: Scorer) -> ExampleSource:
    wanted = [each for m in scorer.models for each in (m.source.columns, m.model.columns)]
    wanted += [m.watch.source.columns for m in scorer.models if m.watch.source]
    if None in wanted:
        return examples
    return examples.narrowed(scorer.slicer.features.union(*filter(None, wanted)))


def _pays(examples: ExampleSource) -> bool:
    if examples.table:
        return examples.count_rows(_FEWEST_ROWS) >= _FEWEST_ROWS
    return sum(storage.size(path) or 0 for path in examples.files[:100]) >= _FEWEST_BYTES


def _parsed_once(
    model: Model, source: BlockSource, sample: Block, only_sliced: Collection[str]
) -> tuple[Model, BlockSource]:
    """Returns both as they are unless they can share a parser, and give the same on a few rows."""
    if isinstance(model, OneColumn):
        whole, source = _parsed_once(model.whole, source, sample, only_sliced)
        return dataclasses.replace(model, whole=whole), source
    if not (signature := takes_stored_records(model)):
        return model, source
    try:
        fed = FedWithFeatures.of(signature)
        if not (fed and (wider := source.with_specs(fed.specs, only_sliced))):
            return model, source
        block = wider.read(sample.rows[:_CHECKED_ROWS])
        own, expected = (each.predict(each.inputs(block)) for each in (fed, model))
        if all(np.array_equal(np.asarray(own[n]), np.asarray(expected[n])) for n in expected):
            return fed, wider
    # A model that fails by itself does so again in the run.
    except Exception as error:
        _LOG.info("The model parses its examples itself, because of this error: %s", error)
    return model, source
