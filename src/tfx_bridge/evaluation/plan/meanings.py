"""Gives each head the needs of its metrics, and settles whether its scores are logits."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.binding.binding import Binding
from tfx_bridge.evaluation.binding.thresholds import Threshold
from tfx_bridge.evaluation.collectors import COLLECTORS
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.models.extracted import ExtractedModel
from tfx_bridge.evaluation.plan import label_checks
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.plan.last_layers import FEWEST_CLASSES
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.predictions import GIVES, prediction_for
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.predictions.logits import Logits, LogitsBesideProbabilities
from tfx_bridge.evaluation.scoring.predictions.probabilities import EXACT, Probabilities
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.evaluation.scoring.predictions.unpaired import Unpaired
from tfx_bridge.evaluation.scoring.scorer import Scorer
from tfx_bridge.evaluation.scoring.slicing import Slicer
from tfx_bridge.metrics import Need

_PROBED_POSITIONS = 4096
_OUTSIDE = Evidence.OUTSIDE_UNIT_RANGE | Evidence.NOT_A_DISTRIBUTION | Evidence.NEGATIVE


def with_meanings(
    models: Sequence[PlannedModel], bindings: Sequence[Binding], job: Job
) -> list[PlannedModel]:
    by_head = []
    for drafts in zip(*(each.evaluated.heads for each in models), strict=True):
        _check_one_question(drafts)
        own = [each for each in bindings if drafts[0].name in each.needs]
        heads = [_with_needs(*each, own, job) for each in zip(drafts, models, strict=True)]
        by_head.append(_on_equal_terms(_settled(heads, models, job)))
    return [
        m.with_heads(heads) for m, heads in zip(models, zip(*by_head, strict=True), strict=True)
    ]


def check_changes_compare(
    models: Sequence[PlannedModel], bindings: Sequence[Binding], thresholds: Sequence[Threshold]
) -> None:
    """Refuses to gate on the change in a metric that reads one model's logits as they are."""
    gated = {each.key._replace(is_diff=False) for each in thresholds if each.key.is_diff}
    for heads in zip(*(each.evaluated.heads for each in models), strict=True):
        if len({isinstance(head.prediction, Logits) for head in heads}) == 1:
            continue
        for binding in (each for each in bindings if gated.intersection(each.keys)):
            needs = binding.needs.get(heads[0].name, Need.NOTHING)
            if Need.ORDER in needs and Need.EXCLUSIVE not in needs:
                raise BridgeError(
                    f"One model gives logits for label {heads[0].label.key!r} and the other "
                    f"probabilities, so their {binding.name!r} cannot be compared. Pass "
                    "label_transform= with from_logits=True, and both are read as probabilities."
                )


def _check_one_question(heads: Sequence[Head]) -> None:
    kinds = {(isinstance(head.prediction, Unpaired), head.label.encoding) for head in heads}
    if len(kinds) > 1:
        raise BridgeError(
            f"The two models' outputs for label {heads[0].label.key!r} have different shapes, so "
            "they cannot be compared. Export both alike, or run once without baseline_model."
        )


def _with_needs(head: Head, planned: PlannedModel, bindings: Sequence[Binding], job: Job) -> Head:
    """Returns a head that reads its scores as its label says, with any declared width."""
    label, model = head.label, planned.evaluated
    needs = functools.reduce(
        Need.__or__, (each.needs[head.name] for each in bindings), Need.NOTHING
    )
    if needs & ~GIVES[label.prediction]:
        raise BridgeError(
            f"One model gives {label.prediction} for label {label.key!r}, and some metric cannot "
            "be computed from those. Leave it out, or run once without baseline_model."
        )
    for collector in (each for each in COLLECTORS if each.is_wanted(job.options)):
        needs |= collector.needs(label)
    says_logits = any(each.says_logits for each in bindings)
    if says_logits and label.from_logits is False and not model.is_baseline:
        raise BridgeError(
            f"A metric has from_logits=true, but label {label.key!r} has from_logits=False."
        )
    if Need.LOGITS in needs and label.from_logits is None and not says_logits:
        raise BridgeError(
            "A metric needs logits. If the model gives them, set from_logits=True on label "
            f"{label.key!r}."
        )
    head = dataclasses.replace(head, prediction=dataclasses.replace(head.prediction, needs=needs))
    if isinstance(head.prediction, Scores):
        is_unsaid = label.from_logits is None
        head = _read_as(head, from_logits=True if says_logits and is_unsaid else label.from_logits)

    targets = head.targets(planned.sample)
    targets = targets if head.id_map is None else targets.renumbered(head.id_map)
    largest_id = functools.partial(label_checks.largest_id, head, model.source, job.examples)
    spec = model.model.outputs.get(head.output, tf.TensorSpec(None))
    return dataclasses.replace(head, width=head.prediction.check_output(targets, spec, largest_id))


def _read_as(head: Head, *, from_logits: bool | None) -> Head:
    old, label = head.prediction, dataclasses.replace(head.label, from_logits=from_logits)
    new = prediction_for(label, old.needs, tf.TensorSpec(None), old.ending, is_stored=old.is_stored)
    return dataclasses.replace(head, prediction=new)


def _settled(heads: Sequence[Head], models: Sequence[PlannedModel], job: Job) -> list[Head]:
    """The first rows propose a reading. The audit refuses it if later rows contradict it."""
    seen = [
        _probe(head, model, job) if _is_open(head, job) else None
        for head, model in zip(heads, models, strict=True)
    ]
    pairs = list(zip(heads, seen, strict=True))
    any_logits = any(each is not None and _shows_logits(head, each) for head, each in pairs)
    return [head if each is None else _as_shown(head, each, any_logits) for head, each in pairs]


def _is_open(head: Head, job: Job) -> bool:
    """Whether the values of its scores may change how they are read."""
    prediction = head.prediction
    if isinstance(prediction, Logits):
        return head.width != 1
    is_unsaid = not job.labels and head.label.from_logits is None and isinstance(prediction, Scores)
    return is_unsaid and bool(prediction.needs & (Need.UNIT_RANGE | EXACT))


def _is_exclusive(head: Head) -> bool:
    assert isinstance(head.prediction, Scores)
    return head.prediction.is_exclusive(head.width or 1)


def _shows_logits(head: Head, seen: Evidence) -> bool:
    if _is_exclusive(head):
        # Scores of rival classes that are all positive may as well be counts, or percentages.
        return Evidence.NEGATIVE in seen
    # A linear layer that has hardly been trained gives small numbers, perhaps all of one sign.
    is_small = head.prediction.ending is Ending.LINEAR and Evidence.HALF_OR_MORE not in seen
    return is_small or Evidence.OUTSIDE_UNIT_RANGE in seen


def _as_shown(head: Head, seen: Evidence, any_logits: bool) -> Head:
    prediction = head.prediction
    # Rows of nothing but 0s and 1s could as well be logits.
    are_distributions = (
        seen & (Evidence.FRACTION | Evidence.NOT_A_DISTRIBUTION) == Evidence.FRACTION
    )
    if isinstance(prediction, Logits):
        shown = Probabilities(**vars(prediction)) if are_distributions else prediction
        return dataclasses.replace(head, prediction=shown)
    is_linear = prediction.ending is Ending.LINEAR and not are_distributions
    if _shows_logits(head, seen) or (is_linear and any_logits):
        return _read_as(head, from_logits=True)
    if _is_exclusive(head) and Evidence.OUTSIDE_UNIT_RANGE not in seen:
        # As Keras does, a cross-entropy divides them by their sum.
        return _read_as(head, from_logits=False)
    return head


def _probe(head: Head, planned: PlannedModel, job: Job) -> Evidence | None:
    """Returns what the scores of the first rows show, or None if they cannot be had yet."""
    old, model = head.prediction, planned.evaluated
    if isinstance(model.model, ExtractedModel):
        return None
    if old.ending is Ending.PROBABILITIES:
        return Evidence.NOTHING
    if old.ending is Ending.LINEAR and (head.width or 0) >= FEWEST_CLASSES:
        return _OUTSIDE
    as_logits = Logits(head.label, old.needs & Need.EXCLUSIVE, old.is_stored)
    model = dataclasses.replace(model, heads=[dataclasses.replace(head, prediction=as_logits)])
    scorer, seen = Scorer([model], Slicer([]), job.options.max_batch_bytes), Evidence.NOTHING
    positions = max(1, math.prod(head.targets(planned.sample).shape))
    records = planned.sample.records[: max(2, _PROBED_POSITIONS // positions)].numpy().tolist()
    for rows in filter(None, (records[:1], records[1:])):
        for batch in scorer.score(rows, range(len(rows))):
            seen |= batch.evidence[model.name, head.name]
        if Evidence.NEGATIVE in seen:
            break
    return seen


def _on_equal_terms(heads: Sequence[Head]) -> list[Head]:
    """Where only one model gives logits, they are scored as the probabilities that they give."""
    if not any(head.prediction.meaning in ("probabilities", "values") for head in heads):
        return list(heads)
    return [
        dataclasses.replace(head, prediction=LogitsBesideProbabilities(**vars(head.prediction)))
        if isinstance(head.prediction, Logits)
        else head
        for head in heads
    ]
