"""Checks what only all the rows can show, after a run and before there is a verdict."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.binding.own_metrics import OwnBinding
from tfx_bridge.evaluation.collectors.counts import EVIDENCE, FOUND_CLASSES
from tfx_bridge.evaluation.collectors.label_fit import LABEL_FIT
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.output import baseline_fit
from tfx_bridge.evaluation.output.baseline_fit import Fit
from tfx_bridge.evaluation.output.on_beam import ROWS_READ
from tfx_bridge.evaluation.plan import class_names, example_files
from tfx_bridge.evaluation.plan.plan import Plan
from tfx_bridge.evaluation.scoring.heads import NO_LABEL, Head
from tfx_bridge.evaluation.scoring.predictions import NEUTRAL, Ids
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.predictions.probabilities import Probabilities
from tfx_bridge.evaluation.scoring.predictions.regression import Regression
from tfx_bridge.metrics import Need
from tfx_bridge.metrics.metric import part_name
from tfx_bridge.storage.formats import Json

_SAME_POSITIONS = ("key", "encoding", "shape", "ignore_id", "mask_key")
_SHARES = Evidence.FRACTION | Evidence.NOT_A_DISTRIBUTION


class _Scored(NamedTuple):
    """One head after a run. `fields` is its entry in details.json."""

    head: Head
    seen: Evidence
    found_classes: list[str]
    fields: Json

    @property
    def gives_logits(self) -> bool:
        return self.head.prediction.meaning == "logits"

    @property
    def whose(self) -> str:
        model = "baseline" if self.fields["is_baseline"] else "model"
        what = "scores" if self.head.label.prediction == "scores" else "ids"
        return f"The {model}'s {what} for label {self.head.label.key!r}"


def audited(plan: Plan, details: Json) -> Json:
    """Returns the content of details.json, given what the collectors found."""
    if not details["labels"]:
        raise BridgeError("No row was scored. Check the examples, and any custom_extractors.")
    job, rows, notes = plan.job, details.pop(ROWS_READ, details["rows"]), list(plan.notes)
    fits = {(model, head): Fit(np.array(sums)) for model, head, sums in details.pop(LABEL_FIT)}
    planned = (head for model in plan.scorer.models for head in model.heads)
    heads = [
        _Scored(head, Evidence(fields.pop(EVIDENCE)), fields.pop(FOUND_CLASSES), fields)
        for head, fields in zip(planned, details["labels"], strict=True)
    ]
    for scored in heads:
        notes += _account(scored, rows, plan)
        notes += _check_meaning(scored, job)
        notes += _check_ids(scored) if isinstance(scored.head.prediction, Ids) else ()
        scored.fields["class_names"] = _named_classes(scored, plan)
    candidates = [each for each in heads if not each.fields["is_baseline"]]
    for head, _, found, _ in candidates:
        if not class_names.are_all_known(head):
            class_names.check_named_classes(head, found, plan.bindings, plan.thresholds)
    if job.counted_splits:
        _check_against_bundle(job, rows, candidates)
    elif job.bundle and set(job.splits) <= set(job.bundle.splits):
        counted = sum(map(job.bundle.num_examples, job.splits))
        if counted != rows:
            notes.append(
                f"The bundle counted {counted:,} rows in these splits, and the examples have "
                f"{rows:,}. They are not the rows that Transform read."
            )
    for candidate, baseline in zip(candidates, heads[len(candidates) :], strict=False):
        _check_comparison(candidate, baseline)
        _check_assumed_meaning(candidate, baseline, fits, plan)
    return details | {
        "engine": "bridge",
        "rows": rows,
        "notes": list(dict.fromkeys(notes)),
        "labels": [each.fields for each in heads if each.head.label.key != NO_LABEL],
        "declared": _declared(plan, candidates),
    }


def _declared(plan: Plan, candidates: Sequence[_Scored]) -> Json:
    """Returns, for the report, which way each `Metric` is better. It is by output, then by name."""
    declared: Json = {}
    for head, _, found, _ in candidates:
        for binding in plan.bindings:
            if isinstance(binding, OwnBinding) and head.name in binding.needs:
                metric, (key,) = binding.metric, binding.keys
                parts = metric.part_names(class_names.names_for_metrics(head, found))
                names = [key.name, *(part_name(key.name, part) for part in parts)]
                facts = {"direction": int(metric.direction), "is_count": metric.is_count}
                declared.setdefault(key.output_name, {}).update(dict.fromkeys(names, facts))
    return declared


def _named_classes(scored: _Scored, plan: Plan) -> dict[str, str]:
    """The names of the classes that some metric's key has the id of."""
    keys = (key for binding in plan.bindings for key in binding.keys if key.sub_key)
    ids = sorted({key.sub_key.class_id for key in keys} - {None})
    label = scored.head.prediction.label
    is_named = label.has_names and label.encoding != "identity"
    return dict(zip(map(str, ids), label.names_of(ids), strict=True)) if is_named else {}


def _account(scored: _Scored, rows_read: int, plan: Plan) -> Iterator[str]:
    fields, key = scored.fields, scored.head.label.key
    if (rows := fields.pop("rows")) != rows_read:
        problem = f"{rows_read:,} rows were read, but {rows:,} were scored"
        if not plan.job.custom_extractors:
            raise BridgeError(f"{problem}. Check that no file changed during the run.")
        yield f"{problem}, as custom_extractors left them."
    skipped = 0 if scored.head.label.is_a_set else fields["skipped"]
    fields["positions"] = fields["counted"] + fields["masked"] + skipped + fields["unlabelled"]
    if not fields["counted"]:
        raise BridgeError(
            f"No position of label {key!r} counts: {fields['masked']} are masked, "
            f"{fields['skipped']} were skipped as unknown and {fields['unlabelled']} rows have no "
            "label. Check its ignore_id and mask_key."
        )
    if Evidence.SEVERAL_OUTPUTS in scored.seen and Evidence.SEVERAL_LABELS not in scored.seen:
        raise BridgeError(
            f"{scored.whose} are for several positions a row, but no row has more than one label. "
            'Check its key, encoding and shape. For a ranking, set prediction="ranked_ids".'
        )
    if Evidence.SEVERAL_WEIGHTS in scored.seen and Evidence.SEVERAL_LABELS not in scored.seen:
        raise BridgeError(
            f"Some row has several values for its example weight or its mask, but no row has more "
            f"than one label {key!r}. Give each row one."
        )
    if fields["unlabelled"]:
        yield (
            f"{fields['unlabelled']:,} of {rows:,} rows have no label {key!r}. They are in the "
            "count of examples, and in no other metric."
        )


def _check_ids(scored: _Scored) -> Iterator[str]:
    if Evidence.SEVERAL_LABELS in scored.seen and Evidence.SEVERAL_IDS not in scored.seen:
        raise BridgeError(
            f"{scored.whose} are one a row, but some row has several labels. If those are "
            "references for one text, give the output the shape [None], or pass a schema."
        )
    if Evidence.NO_ID in scored.seen and Need.CORRECT in scored.head.prediction.needs:
        yield f"{scored.whose} end early or are padding at some positions, which count as wrong."
    if Evidence.UNNAMED_CLASS in scored.seen:
        yield f"{scored.whose} include classes that the label does not name, which count as wrong."
    if Evidence.PAST_THE_LABEL in scored.seen:
        yield (
            f"{scored.whose} go on past the end of the label in some rows. Only ExactMatch, Bleu "
            "and Rouge read that part."
        )


def _check_meaning(scored: _Scored, job: Job) -> Iterator[str]:
    label, prediction = scored.head.label, scored.head.prediction
    is_in_range = Evidence.OUTSIDE_UNIT_RANGE not in scored.seen
    # Zeros, as an untrained model gives, are no probabilities of rival classes.
    is_blank = label.encoding == "one_hot" and scored.seen & _SHARES == Evidence.NOT_A_DISTRIBUTION
    are_distributions = scored.seen & _SHARES == Evidence.FRACTION
    is_as_proposed = label.from_logits and prediction.ending is not Ending.PROBABILITIES
    is_independent = isinstance(prediction, Probabilities) and not prediction.is_exclusive(
        scored.head.width or 1
    )
    if (
        is_as_proposed
        and not (is_independent and is_in_range)
        and scored.gives_logits == are_distributions
    ):
        raise BridgeError(
            f"{scored.whose} look like probabilities in some rows, and not in others. Export the "
            "model so that it ends in its last layer; if it gives probabilities, leave "
            "from_logits unset."
        )
    if (
        not (job.labels or scored.gives_logits or is_in_range)
        and Need.UNIT_RANGE in prediction.needs
    ):
        raise BridgeError(
            f"{scored.whose} are from 0 to 1 in the first rows, but not in all, and a metric needs "
            "probabilities. If they are logits, pass label_transform= with from_logits=True."
        )
    if label.from_logits and not scored.gives_logits:
        yield (
            f"{scored.whose} are probabilities, as its graph or all its values show, so "
            "from_logits was not applied to them."
        )
    elif scored.gives_logits and prediction.ending is Ending.UNKNOWN and _values_matter(scored):
        problem = f"{scored.whose} are all from 0 to 1, and may be probabilities rather than logits"
        is_in_range &= not is_blank
        if is_in_range:
            raise BridgeError(
                f"{problem}. Export it so that it ends in its linear layer, a sigmoid or a "
                "softmax; or, if these are probabilities, leave from_logits unset."
            )
        if scored.fields["is_baseline"]:
            yield f"{scored.whose} are not probabilities, and were taken as logits."
    elif job.labels and _are_unclear(scored) and not is_in_range:
        yield (
            f"{scored.whose} are not all from 0 to 1, and were taken as they are. If they are "
            "logits, set from_logits=True; if not, from_logits=False."
        )


def _check_comparison(candidate: _Scored, baseline: _Scored) -> None:
    pair, key = (candidate, baseline), candidate.head.label.key
    others = [s for s in pair if not s.gives_logits and Evidence.OUTSIDE_UNIT_RANGE in s.seen]
    needs = candidate.head.prediction.needs
    reads_probabilities = Need.UNIT_RANGE in needs or _are_unclear(candidate)
    if len(others) == 1 and reads_probabilities and Need.SCORES in needs:
        raise BridgeError(
            f"{others[0].whose} are not probabilities, while the other model's are, so the two "
            "cannot be compared. If they are logits, set from_logits=True: it is applied only to "
            "the model that gives them. For a regression, set from_logits=False."
        )
    if (own := candidate.fields["counted"]) != (other := baseline.fields["counted"]):
        raise BridgeError(
            f"{own:,} positions of label {key!r} count for the candidate and {other:,} for the "
            "baseline, since their outputs have different numbers of classes. Declare the shape "
            "of each output, or pass a schema that does."
        )


def _check_assumed_meaning(
    candidate: _Scored, baseline: _Scored, fits: dict[tuple[str, str], Fit], plan: Plan
) -> None:
    """For a baseline that does not say what its classes or its units are."""
    head, (own, other), files = baseline.head, plan.scorer.models, plan.job.baseline
    if (
        head.named_by
        or own.source is not other.source
        or (files and files.labels and own.source.graph)
    ):
        return
    key, graph = head.label.key, own.source.graph
    is_made = not graph.passes_through(key) if graph and key in graph.traces else False
    is_made |= not graph and example_files.are_named_transformed(plan.job.examples.files)
    is_listed = bool(files and any(each.given_names for each in files.labels))
    may_have_moved = is_made or (head.label.has_names and not is_listed)
    new, old = (fits.get((each.name, head.name)) for each in (own, other))
    if old is None:
        baseline_fit.check_class_order(
            candidate.fields, baseline.fields, may_have_moved=may_have_moved
        )
    elif Evidence.LABEL_NOT_BINARY not in baseline.seen:
        baseline_fit.check_direction(key, new, old, may_have_moved=may_have_moved)
    elif is_made and new is not None:
        baseline_fit.check_units(key, new, old)


def _check_against_bundle(job: Job, rows: int, candidates: Sequence[_Scored]) -> None:
    assert job.bundle is not None
    splits = job.counted_splits
    counts = {"rows": (rows, sum(map(job.bundle.num_examples, splits)))}
    for view in job.bundle.by_output() if not job.custom_extractors else ():
        for head, _, _, fields in candidates:
            label = head.label
            if label.prediction == "ranked_ids":
                continue  # The bundle counts items, and the Evaluator rows.
            if any(getattr(label, n) != getattr(view.label_transform, n) for n in _SAME_POSITIONS):
                continue
            # A model that is narrower than the bundle's depth skips more, and counts less.
            if label.encoding == "one_hot":
                expected = sum(view.num_positions(s) + view.num_unknown(s) for s in splits)
                counts[f"labels {label.key!r}"] = fields["counted"] + fields["skipped"], expected
            elif not head.prediction.needs & (Need.EXCLUSIVE | Need.ONE_CLASS):
                expected = sum(map(view.num_positions, splits))
                counts[f"labels {label.key!r}"] = fields["counted"], expected
    for what, (found, expected) in counts.items():
        if found != expected:
            raise BridgeError(
                f"The Evaluator found {found:,} {what}, but the bundle at {job.bundle.uri} "
                f"counted {expected:,}. Run Transform and the Bridge again with the cache off."
            )


def _values_matter(scored: _Scored) -> bool:
    """Whether a metric reads more than the order of rival classes."""
    by_order = Need.CLASSES | Need.OUTSCORED_BY | Need.RANK | Need.PLACES | Need.TIED
    by_order |= Need.SCORES | Need.EXCLUSIVE
    needs, is_one_hot = (
        scored.head.prediction.needs & ~NEUTRAL,
        scored.head.label.encoding == "one_hot",
    )
    return bool(needs & ~by_order if is_one_hot or Need.EXCLUSIVE in needs else needs)


def _are_unclear(scored: _Scored) -> bool:
    """Whether scores for labels of 0 and 1 are read as plain values, with nothing said of them."""
    is_binary = Evidence.LABEL_NOT_BINARY not in scored.seen and not scored.head.scaling
    is_unsaid = scored.head.label.from_logits is None and _values_matter(scored)
    return is_binary and is_unsaid and isinstance(scored.head.prediction, Regression)
