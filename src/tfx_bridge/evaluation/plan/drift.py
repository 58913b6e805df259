"""Plans the comparison of each model's features with its record's statistics, and `max_drift`."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_bridge.bundle.model_record import ModelRecord
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.drift.distribution import Distribution
from tfx_bridge.evaluation.drift.views import Values
from tfx_bridge.evaluation.drift.watch import Feature, Watch
from tfx_bridge.evaluation.graphs.tracing import Trace
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.plan.opening import OpenedModel
from tfx_bridge.storage.formats import Json

_Limits = float | Mapping[str, float] | None


def check_can_gate(job: Job) -> None:
    """Refuses `max_drift` where it could not be checked, before any model is loaded."""
    if (limits := job.options.max_drift) is None:
        return
    models = {"model": job.model}
    if job.baseline or job.has_stored_baseline:
        models["baseline"] = job.baseline
    known: set[str] = set()
    for whose, files in models.items():
        if not (statistics := files and files.record and files.record.statistics):
            where = f" at {files.path}" if files else ", a column of predictions,"
            raise BridgeError(
                f"max_drift is set, but the {whose}{where} has no statistics of its training data. "
                "Our Trainer records them when it is given a bundle, and our Pusher keeps them. "
                "Run without max_drift until every model has them."
            )
        known.update(n for f in statistics["features"] for n in (f["name"], f["key"], *f["inputs"]))
    for name in sorted(limits.keys() - known) if isinstance(limits, Mapping) else ():
        raise unknown_name("A feature in max_drift", name, "models' features", known)


def with_watches(
    planned: Sequence[PlannedModel], opened: Sequence[OpenedModel], job: Job, config: Any
) -> list[PlannedModel]:
    """If no model has a record, nothing is said of drift."""
    records = [each.files.record if each.files else None for each in opened]
    if not (graphs := [each.transform_graph_uri for each in records if each]):
        return list(planned)

    @functools.cache
    def with_a_graph() -> ExampleFeatures:
        return ExampleFeatures(
            dataclasses.replace(job, transform_graph_uri=graphs[0]), config, opened, {}
        )

    watched = []
    for each, model, record in zip(planned, opened, records, strict=True):
        whose = "baseline" if each.evaluated.is_baseline else "model"
        watch = Watch(note=f"The {whose} has no statistics of its training data.")
        if record and record.statistics:
            try:
                source = each.evaluated.source
                own = TransformGraph(record.transform_graph_uri)
                if source.graph is None:
                    source = with_a_graph().source(own, model)
                watch = _watch(record, own, source, each, job.options.max_drift)
            except BridgeError as error:
                if job.options.max_drift is not None:
                    raise BridgeError(
                        f"max_drift cannot be checked for the {whose}. {error}"
                    ) from None
                watch = Watch(note=f"The {whose}'s features were not compared. {error}")
        evaluated = dataclasses.replace(each.evaluated, watch=watch)
        watched.append(dataclasses.replace(each, evaluated=evaluated))
    return watched


def _watch(
    record: ModelRecord,
    own: TransformGraph,
    source: BlockSource,
    model: PlannedModel,
    limits: _Limits,
) -> Watch:
    """`own` is the model's graph. Transformed rows may have been made by another."""
    assert record.statistics is not None and source.graph is not None
    graph = source.graph
    is_own = source.is_raw or own.is_same_as(graph)
    features, left_out = [], []
    for stored in record.statistics["features"]:
        key, limit = stored["key"], _limit(stored, limits)
        named = [
            each
            if is_own
            else _across_graphs(
                each, own.traces[key], graph.traces.get(key), is_label=stored["is_label"]
            )
            for each in map(Distribution.from_json, stored["distributions"])
        ]
        if all(named):
            about = stored["name"], key, stored["inputs"], stored["is_label"]
            features.append(Feature(*about, list(filter(None, named)), limit))
        else:
            left_out.append((stored["name"], limit))
    note = ""
    if left_out:
        note = (
            f"Another transform graph made {[name for name, _ in left_out[:10]]} in these rows, "
            "so they cannot be compared with the training data. Pass the raw examples."
        )
    if any(limit is not None for _, limit in left_out):
        raise BridgeError(note)
    watch = Watch(features, note, are_stored=not source.is_raw)
    if source is model.evaluated.source or not features:
        return watch
    block = source.read(model.sample.rows)
    # A model's own preprocessing signature is usually this very graph.
    if source.is_raw and all(_are_equal(key, block, model.sample) for key in watch.keys):
        return watch
    return dataclasses.replace(watch, source=source.narrowed(watch.keys, block))


def _across_graphs(
    trained: Distribution, own: Trace, other: Trace | None, *, is_label: bool
) -> Distribution | None:
    """Returns it ready to count what `other` makes, if that differs from `own` only in its ids."""
    if own == other:
        return trained
    if other is None or own.structure != other.structure:
        return None
    if trained.view.of_lengths:
        return trained
    if not (trained.has_names and (tokens := trained.view.tokens(other.origins, None))):
        return None
    renumbered = trained.with_ids_of(tokens)
    # A name that the ids have lost would be taken for a new one. The label was checked for that.
    return renumbered if is_label or None not in renumbered.ids else None


def _limit(feature: Json, limits: _Limits) -> float | None:
    """A feature goes by its name, by the vector that it is part of, or by a raw feature."""
    if not isinstance(limits, Mapping):
        return limits
    by_input = min((limits[name] for name in feature["inputs"] if name in limits), default=None)
    return limits.get(feature["name"], limits.get(feature["key"], by_input))


def _are_equal(key: str, first: Block, second: Block) -> bool:
    pair = (Values.of(each.computed.get(key), len(each)) for each in (first, second))
    return all(np.array_equal(a, b) for a, b in zip(*pair, strict=True))
