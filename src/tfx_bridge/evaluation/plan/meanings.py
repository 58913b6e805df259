"""Gives each head the needs of its metrics, and settles whether its scores are logits."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.binding.binding import Binding
from tfx_bridge.evaluation.binding.library_metrics import LibraryBinding
from tfx_bridge.evaluation.binding.thresholds import Threshold
from tfx_bridge.evaluation.collectors import COLLECTORS
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.models.extracted import ExtractedModel
from tfx_bridge.evaluation.models.last_layer.deferred import FEWEST_CLASSES
from tfx_bridge.evaluation.plan import label_checks
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.plan.label_inference import output_shape
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.predictions import GIVES, prediction_for
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.predictions.logits import Logits, LogitsBesideProbabilities
from tfx_bridge.evaluation.scoring.predictions.probabilities import EXACT, Probabilities
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.evaluation.scoring.scorer import Scorer
from tfx_bridge.evaluation.scoring.slicing import Slicer
from tfx_bridge.metrics import Need

_PROBED_POSITIONS = 4096
_FEW_SCORES = 20
_OUTSIDE = Evidence.OUTSIDE_UNIT_RANGE | Evidence.NOT_A_DISTRIBUTION | Evidence.NEGATIVE


def with_meanings(
    models: Sequence[PlannedModel], bindings: Sequence[Binding], job: Job
) -> list[PlannedModel]:
    by_head = []
    for drafts in zip(*(each.evaluated.heads for each in models), strict=True):
        own = [each for each in bindings if drafts[0].name in each.needs]
        heads = [_with_needs(*each, own, job) for each in zip(drafts, models, strict=True)]
        heads = _settled(heads, models, job)
        if drafts[0].targets(models[0].sample).are_one_hot:
            heads = [_with_one_class(head, own) for head in heads]
        by_head.append(_on_equal_terms(heads))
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
    for collector in (each for each in COLLECTORS if each.is_wanted(job)):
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
    largest_id = functools.partial(label_checks.largest_id, head, model.source, job.examples)
    spec = model.model.outputs.get(head.output, tf.TensorSpec(None))
    if head.prediction.is_stored and isinstance(head.prediction, Scores) and not targets.is_ragged:
        spec = tf.TensorSpec(
            [None, *output_shape(model.model, head.output, planned.sample)], spec.dtype
        )
    return dataclasses.replace(head, width=head.prediction.check_output(targets, spec, largest_id))


def _with_one_class(head: Head, bindings: Sequence[Binding]) -> Head:
    """The logits of a one-hot label take a softmax, unless a loss takes them one by one."""
    prediction, views = head.prediction, [b.view for b in bindings if isinstance(b, LibraryBinding)]
    is_independent = any(
        each.says_logits and Need.EXCLUSIVE not in each.needs[head.name] for each in bindings
    )
    is_open = not (is_independent or prediction.needs & (Need.EXCLUSIVE | Need.ONE_CLASS))
    if isinstance(prediction, Logits) and is_open and Need.UNIT_RANGE in prediction.needs:
        prediction = dataclasses.replace(prediction, needs=prediction.needs | Need.EXCLUSIVE)
        return dataclasses.replace(head, prediction=prediction, has_one_class=True)
    return dataclasses.replace(head, has_one_class=any(view.one_against_rest for view in views))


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
        return head.width != 1 or prediction.ending is Ending.UNKNOWN
    is_unsaid = not job.labels and head.label.from_logits is None and isinstance(prediction, Scores)
    return is_unsaid and bool(prediction.needs & (Need.UNIT_RANGE | Need.ODDS | EXACT))


def _is_exclusive(head: Head) -> bool:
    assert isinstance(head.prediction, Scores)
    return head.prediction.is_exclusive(head.width or 1)


def _shows_logits(head: Head, seen: Evidence) -> bool:
    if _is_exclusive(head):
        # Scores of rival classes that are all positive may as well be counts, or percentages.
        return Evidence.NEGATIVE in seen
    # A linear layer that has hardly been trained gives small numbers, perhaps all of one sign.
    is_small = Evidence.HALF_OR_MORE not in seen
    if head.prediction.ending is Ending.LINEAR:
        return is_small or Evidence.OUTSIDE_UNIT_RANGE in seen
    # Scores that are all positive may be percentages, and those that end at 0 log-probabilities.
    is_other = head.prediction.ending is Ending.NO_LOGIT or Evidence.ENDS_AT_ZERO in seen
    return Evidence.NEGATIVE in seen and not is_other


def _as_shown(head: Head, seen: Evidence, any_logits: bool) -> Head:
    prediction = head.prediction
    # Rows of nothing but 0s and 1s could as well be logits.
    are_distributions = (
        seen & (Evidence.FRACTION | Evidence.NOT_A_DISTRIBUTION) == Evidence.FRACTION
    )
    if isinstance(prediction, Logits):
        is_shown = are_distributions or Evidence.FILLS_UNIT_RANGE in seen
        shown = Probabilities(**vars(prediction)) if is_shown else prediction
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
    wanted = Need.NOTHING if _is_exclusive(head) else Need.LOGITS
    as_logits = Logits(
        dataclasses.replace(head.label, on_unknown="skip"),
        old.needs & Need.EXCLUSIVE | wanted,
        old.is_stored,
    )
    model = dataclasses.replace(model, heads=[dataclasses.replace(head, prediction=as_logits)])
    scorer, seen = Scorer([model], Slicer([]), job.options.batch_bytes), Evidence.NOTHING
    positions = max(1, math.prod(head.targets(planned.sample).shape))
    probed = planned.sample.rows[: max(2, _PROBED_POSITIONS // positions)]
    scores = [np.zeros(0)]
    for rows in filter(len, (probed[:1], probed[1:])):
        for batch in scorer.score(scorer.read(rows)):
            seen |= batch.evidence[model.name, head.name]
            scores += [batch.head(model.name, head.name).logits.ravel()] if wanted else []
        if Evidence.NEGATIVE in seen and not wanted:
            break
    return seen | _limits_of(np.concatenate(scores), old.ending)


def _limits_of(scores: np.ndarray, ending: Ending) -> Evidence:
    """Many logits hardly ever stop just short of 0, or spread from 0 to 1 and no further."""
    if len(np.unique(scores)) < _FEW_SCORES or ending is Ending.LINEAR:
        return Evidence.NOTHING
    lowest, highest = scores.min(), scores.max()
    fills = Evidence.FILLS_UNIT_RANGE.given(0 <= lowest < 0.25 and 0.75 < highest <= 1)
    return fills | Evidence.ENDS_AT_ZERO.given(-0.1 < highest <= 0)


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
