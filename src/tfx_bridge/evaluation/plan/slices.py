"""Plans the config's slices, their buckets, and which features the search for weak ones reads."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_bridge.compat.slices import MISSING, Range
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.models.one_column import OneColumn
from tfx_bridge.evaluation.models.saved_model import takes_stored_records
from tfx_bridge.evaluation.models.stored_columns import StoredColumns
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.scoring.scorer import Scorer
from tfx_bridge.evaluation.scoring.slicing import Slicer, has_numbers, slice_features
from tfx_bridge.evaluation.search.bins import Ranges
from tfx_bridge.evaluation.search.scan import Scan, Searchable
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.examples.table_rows import TableRows

_SCANNED_ROWS = 2**17
# A column of documents or images is not even read.
_MOST_BYTES_A_ROW = 1000


def slicer_of(config: Any, examples: ExampleFeatures, sample: Block, is_extracted: bool) -> Slicer:
    """Checks the slicing specs. The slicer has those that TFMA's extractors will not cover."""
    specs, buckets = list(config.slicing_specs), examples.job.options.buckets
    hint = ""
    if examples.graph and not examples.is_raw:
        hint = " To slice on a raw feature, pass the raw examples as examples=."
    for spec in specs:
        if not examples.job.custom_extractors or is_beyond_tfma(spec, buckets):
            _check(spec, sample.for_slices.keys(), hint)
    for name in buckets:
        if not has_numbers(sample, name) or name in examples.only_sliced_text:
            raise BridgeError(
                f"buckets has {name!r}, which holds text or times. Slice on its values instead, "
                "or add a column of numbers."
            )

    def is_ours(spec: Any) -> bool:
        names = set(slice_features(spec))
        is_computed = bool(names - sample.stored.keys()) and names <= sample.for_slices.keys()
        return not is_extracted or is_computed or is_beyond_tfma(spec, buckets)

    # Quantiles get their edges from the scan.
    ranges = {
        name: Ranges(name, [] if isinstance(edges, int) else [(each, False) for each in edges])
        for name, edges in buckets.items()
    }
    return Slicer.of(list(filter(is_ours, specs)), ranges)


def is_beyond_tfma(spec: Any, buckets: Collection[str]) -> bool:
    has_range = any(text == MISSING or Range.parse(text) for text in spec.feature_values.values())
    return has_range or any(name in buckets for name in spec.feature_keys)


def _check(spec: Any, features: Collection[str], hint: str) -> None:
    if both := set(spec.feature_keys) & set(spec.feature_values):
        raise BridgeError(f"A slicing spec has {sorted(both)} as a key and as a value.")
    for name in slice_features(spec):
        if name not in features:
            error = unknown_name("A slice's feature", name, "features", features)
            raise BridgeError(f"{error}{hint}")


def with_scan(
    read: ExampleSource, examples: ExampleFeatures, planned: Sequence[PlannedModel], scorer: Scorer
) -> tuple[ExampleSource, Scan | None]:
    """Takes what a run reads. Returns that with the searched features, and any scan."""
    options, sample = examples.job.options, planned[0].sample
    quantiles = {name: count for name, count in options.buckets.items() if isinstance(count, int)}
    if not (quantiles or options.find_slices):
        return read, None
    source, rows = planned[0].evaluated.source, _SCANNED_ROWS
    searchable = _searchable(examples, planned, scorer) if options.find_slices else None
    searched = source.seen.keys() - searchable.left_out if searchable else set()
    if all(name in sample.stored and name not in source.stacks for name in quantiles):
        source = dataclasses.replace(source, is_raw=False, preprocessors=())
    source = source.narrowed(quantiles, sample)
    rows = min(rows, source.rows_within(options.batch_bytes))
    scanned = read.narrowed(None if source.columns is None else source.columns | searched)
    scan = Scan(scanned, source, quantiles, searchable, rows, options.batch_bytes)
    return read if read.columns is None else read.narrowed({*read.columns, *searched}), scan


def _searchable(
    examples: ExampleFeatures, planned: Sequence[PlannedModel], scorer: Scorer
) -> Searchable:
    source, sample = planned[0].evaluated.source, planned[0].sample
    left_out = {*scorer.features}.union(*map(_not_features, planned))
    for name, column in (
        examples.rows.columns.items() if isinstance(examples.rows, TableRows) else ()
    ):
        is_large = np.mean(column.sizes()) > _MOST_BYTES_A_ROW
        if is_large or column.problem() or column.lengths.max() > 1:
            left_out.add(name)
    described = source.schema.feature if source.schema else ()
    return Searchable(
        left_out,
        {f.name for f in described if f.type == schema_pb2.BYTES or f.int_domain.is_categorical},
        scorer.slicer.features,
        set(sample.computed) if source.follows_stock else (),
        examples.spells_times_out,
    )


def _not_features(planned: PlannedModel) -> set[str]:
    """Returns the stored features that are a model's labels, predictions or weights."""
    model, source = planned.evaluated.model, planned.evaluated.source
    model = model.whole if isinstance(model, OneColumn) else model
    heads = planned.evaluated.heads
    keys = {
        k for h in heads for k in (h.label_read().key, h.label_read().mask_key, h.weight_key) if k
    }
    keys.update(model.required_features if isinstance(model, StoredColumns) else ())
    keys.update(*(source.stacks.get(key, ()) for key in keys.copy()))
    if source.graph:
        inputs = {name: trace.inputs for name, trace in source.graph.traces.items()}
        read = inputs.keys() & set(model.required_features) or inputs.keys()
        # A fare may go into the label "tips over a fifth of the fare", and still be a feature.
        used = set().union(*(inputs[name] for name in read - keys))
        made_of = (inputs[key] for key in keys & inputs.keys())
        raw = set().union(*(each - used if len(each) > 1 else each for each in made_of))
        copies = (name for name, each in inputs.items() if each and each <= raw)
        return keys | raw if source.is_raw else keys.union(copies)
    if made := keys & planned.sample.computed.keys():
        # A model's own preprocessing reads the raw label, and what serves it does not.
        stored, serving = planned.sample.stored, takes_stored_records(model)
        keys.update(name for name in stored if any(key.startswith(f"{name}_") for key in made))
        if serving and serving.parsing.features:
            parsed = (name for each in source.preprocessors for name, _ in each.parsing.features)
            keys.update(set(parsed) - {name for name, _ in serving.parsing.features})
    return keys
