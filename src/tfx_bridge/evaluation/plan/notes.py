"""What a reader of the results should know about how a job was planned."""

from collections.abc import Iterator, Sequence

import numpy as np

from tfx_bridge.evaluation.binding.binding import Binding
from tfx_bridge.evaluation.binding.library_metrics import LibraryBinding
from tfx_bridge.evaluation.binding.own_metrics import OwnBinding
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.evaluation.scoring.predictions import Ids
from tfx_bridge.evaluation.scoring.predictions.probabilities import EXACT
from tfx_bridge.metrics import Need


def notes_on(job: Job, models: Sequence[EvaluatedModel], bindings: Sequence[Binding]) -> list[str]:
    return [
        *_on_baseline(job, models),
        *_on_lacking_classes(models),
        *_on_short_rankings(models, bindings),
        *_on_pooling(models[0], bindings),
        *(() if job.labels else _on_shown_logits(models, bindings)),
    ]


def _on_shown_logits(models: Sequence[EvaluatedModel], bindings: Sequence[Binding]) -> list[str]:
    return [
        f"The {'baseline' if model.is_baseline else 'model'}'s scores for label {head.label.key!r} "
        f"are logits, so {binding.name!r} was given the probabilities that they stand for."
        for model in models
        for head in model.heads
        for binding in bindings
        if head.prediction.meaning == "logits" and not binding.says_logits
        if binding.needs.get(head.name, Need.NOTHING) & (Need.UNIT_RANGE | EXACT)
    ]


def _on_pooling(candidate: EvaluatedModel, bindings: Sequence[Binding]) -> list[str]:
    return [
        f"{each.spec.metrics[0].class_name} pools all classes of label {head.label.key!r}, which "
        "makes it a micro average. For one class against the rest, give its MetricsSpec binarize, "
        "as in binarize { class_ids { values: [1] } }."
        for head in candidate.heads
        for each in bindings
        if isinstance(each, LibraryBinding) and head.name in each.needs
        if (asked := each.view.one_against_rest) and asked.columns(head.width or 2) == slice(None)
    ]


def _on_short_rankings(models: Sequence[EvaluatedModel], bindings: Sequence[Binding]) -> list[str]:
    metrics = [each.metric for each in bindings if isinstance(each, OwnBinding)]
    cuts = {getattr(each, name, None) for each in metrics for name in ("k", "top_k")}
    deepest = max((k for k in cuts if isinstance(k, int)), default=0)
    return [
        f"A model returns {head.width} ids for label {head.label.key!r}, and a metric looks at the "
        f"first {deepest}. An item that is not returned is a miss at any k."
        for model in models
        for head in model.heads
        if head.label.prediction == "ranked_ids" and head.width and head.width < deepest
    ]


def _on_lacking_classes(models: Sequence[EvaluatedModel]) -> Iterator[str]:
    for model, head in ((each, head) for each in models for head in each.heads):
        lacking = np.flatnonzero(head.translation.own_ids < 0) if head.translation else ()
        if len(lacking):
            some = ", ".join(map(repr, head.label.names_of(lacking[:3])))
            yield (
                f"The {'baseline' if model.is_baseline else 'model'} lacks {len(lacking):,} of the "
                f"classes of label {head.label.key!r}, such as {some}. They count against it."
            )


def _on_baseline(job: Job, models: Sequence[EvaluatedModel]) -> Iterator[str]:
    if job.baseline is None:
        return
    candidate, baseline = models
    for head in baseline.heads if job.labels and not job.baseline.labels else ():
        gives_strings = isinstance(head.prediction, Ids) and head.prediction.may_give_strings
        if head.label.given_names and not (gives_strings or head.named_by):
            yield (
                "The baseline has no record of its class_names. It is taken to have the "
                "candidate's order, which its answers do not contradict."
            )
    if candidate.source.graph is None:
        return
    if job.baseline.transform_graph_uri is None:
        yield (
            "The baseline has no record of its transform graph. What it carries agrees with the "
            "candidate's, and the rest of preprocessing_fn is taken to be unchanged."
        )
