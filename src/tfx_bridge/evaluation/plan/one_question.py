"""Holds both models to the same labels: it matches their classes by name, or their units."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.graphs.scaling import Scaling
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.heads import PlannedModel
from tfx_bridge.evaluation.plan.label_pairs import LabelPairs, other_question
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.evaluation.scoring.predictions.unpaired import Unpaired
from tfx_bridge.evaluation.scoring.question import Question
from tfx_bridge.evaluation.scoring.scorer import shared_targets
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.evaluation.scoring.translation import Translation
from tfx_bridge.labels import ResolvedLabelTransform

_Names = list[bytes]
# Among more, as in a language's words, names that differ only in case are different classes.
_FEW_CLASSES = 100


def with_lenient_labels(models: Sequence[PlannedModel]) -> list[PlannedModel]:
    """A label that one model does not know is no error yet, since the other may know it."""

    def lenient(head: Head) -> Head:
        if len(models) == 1 and head.read_as is None:
            return head
        return dataclasses.replace(head, read_as=head.label_read("skip"))

    return [each.with_heads(list(map(lenient, each.evaluated.heads))) for each in models]


def on_one_question(models: Sequence[PlannedModel], job: Job) -> list[PlannedModel]:
    by_head = []
    for heads in zip(*(each.evaluated.heads for each in models), strict=True):
        _check_comparable(heads)
        pairs = LabelPairs.of(heads, models, job)
        if isinstance(heads[0].prediction, Unpaired):
            by_head.append(list(heads))
        elif heads[0].label.encoding == "identity":
            by_head.append(_in_one_unit(heads, pairs))
        else:
            by_head.append(_in_one_order(heads, [each.sample for each in models], pairs))
    models = [
        m.with_heads(heads) for m, heads in zip(models, zip(*by_head, strict=True), strict=True)
    ]
    # An unknown label in the first rows is refused before any inference.
    shared_targets([each.evaluated for each in models], [each.sample for each in models])
    return models


def _check_comparable(heads: Sequence[Head]) -> None:
    key = heads[0].label.key
    kinds = {(isinstance(h.prediction, Unpaired), h.label_read().encoding) for h in heads}
    if len(kinds) > 1:
        raise BridgeError(
            f"The two models' outputs for label {key!r} have different shapes, so they cannot be "
            "compared. Export both alike, or run once without baseline_model."
        )
    if len({head.weight_key for head in heads}) > 1:
        raise BridgeError(
            f"The two ModelSpecs weigh label {key!r} differently, so they cannot be compared. Give "
            "both the same example_weight_key."
        )


def _in_one_order(
    heads: Sequence[Head], samples: Sequence[Block], pairs: LabelPairs | None
) -> list[Head]:
    """The shared classes are those of the candidate's label, and then any others of a model."""
    first, label = heads[0], heads[0].label_read()
    sizes = [_size(head.label, head) for head in heads]
    is_named = all(head.label.has_names and head.label_read().has_names for head in heads)
    layouts = {_layout(each, head) for head in heads for each in (head.label, head.label_read())}
    is_swapped = first.positive_class is not None and first.positive != first.positive_as_read
    if None in sizes or (len(layouts) == 1 and not is_swapped and (is_named or not pairs)):
        if pairs:
            pairs.check_agree()
        return list(heads)
    read = [_names(head.label_read(), head) for head in heads]
    given = [_names(head.label, head) for head in heads]
    if len(heads) > 1 and not is_named:
        matches = pairs.matches(*map(len, read)) if pairs else range(len(read[1]))
        renamed = {
            name: read[0][at] if 0 <= at < len(read[0]) else b"%b of the baseline" % name
            for name, at in zip(read[1], matches, strict=True)
        }
        if pairs or label.has_names != heads[1].label.has_names:
            read[1], given[1] = ([renamed.get(n, n) for n in each] for each in (read[1], given[1]))
    own = list(read[0])
    if is_swapped:
        own[label.id_offset : label.id_offset + 2] = label.tokens[::-1]
    names = list(dict.fromkeys([*own, *(name for each in (*read, *given) for name in each)]))
    places = {name: at for at, name in enumerate(names)}
    ids = [np.array([places[name] for name in each]) for each in read]
    question = Question(ids[0])
    if len(heads) > 1:
        if is_named or pairs:
            own_labels, theirs = map(Head.targets, heads, samples)
            _check_not_renamed(
                own_labels, read[0], given[1], theirs if read[1] == given[1] else None
            )
        question = _with_baseline(question, ids[1], heads, pairs, is_named=is_named)
    heads = [
        _translated(head, np.array([places[name] for name in each]), names, label.has_names)
        for head, each in zip(heads, given, strict=True)
    ]
    return [dataclasses.replace(heads[0], question=question), *heads[1:]]


def _check_not_renamed(
    own: Targets, names: _Names, their_names: _Names, theirs: Targets | None
) -> None:
    """Refuses a baseline whose classes seem to live on under other names, which it would miss."""
    labels = own.values[own.mask != 0].ravel()
    labels = labels[(labels >= 0) & (labels < len(names))]
    known = set(their_names)
    is_new = np.array([name not in known for name in names])[labels]
    used = (
        set()
        if theirs is None
        else {
            their_names[i]
            for i in np.unique(theirs.values[theirs.mask != 0])
            if 0 <= i < len(their_names)
        }
    )
    retired = sorted(known - set(names) - used)
    added = [names[at] for at in np.unique(labels[is_new])]
    spellings = {_letters(name): name for name in retired}
    twins = [(spellings[_letters(name)], name) for name in added if _letters(name) in spellings]
    is_most = 2 * is_new.sum() > len(labels) or len(own.label.tokens or names) == 2
    if (twins and len(names) <= _FEW_CLASSES) or (is_most and len(retired) >= len(added) > 0):
        old, new = (n.decode(errors="replace") for n in (*twins, (retired[0], added[0]))[0])
        evidence = f"the baseline has {old!r}, and the rows have {new!r}"
        raise other_question(own.label.key, f"a class seems to have a new name, since {evidence}")


def _letters(name: bytes) -> str:
    return "".join(filter(str.isalnum, name.decode(errors="replace").casefold())) or repr(name)


def _with_baseline(
    question: Question,
    their_ids: np.ndarray,
    heads: Sequence[Head],
    pairs: LabelPairs | None,
    *,
    is_named: bool,
) -> Question:
    own, theirs = (_buckets(head.label_read()) for head in heads)
    if not is_named:
        # Nothing says which ids are buckets, so any may be.
        own, theirs = range(len(question.ids)), range(0)
    elif len(own) != heads[1].label.num_oov_buckets:
        question, their_ids = dataclasses.replace(question, left_out=own), their_ids.copy()
        their_ids[theirs] = -1
    if pairs:
        pairs.check_agree(question.ids, their_ids, (own, theirs) if is_named else None)
    adds = their_ids.max() >= len(question.ids) or heads[0].label.encoding == "multi_hot"
    return dataclasses.replace(question, their_ids=their_ids, buckets=own) if adds else question


def _translated(head: Head, ids: np.ndarray, names: _Names, has_names: bool) -> Head:
    label = dataclasses.replace(
        head.label,
        tokens=tuple(names) if has_names else (),
        vocabulary=head.label.vocabulary if has_names else None,
        id_offset=0,
        num_oov_buckets=0,
        positive_class=None,
    ).with_depth(len(names))
    if label.prediction != "scores" and label.ignore_id is not None:
        is_class = 0 <= label.ignore_id < len(ids)
        label = dataclasses.replace(label, ignore_id=ids[label.ignore_id]) if is_class else label
    is_same = np.array_equal(ids, np.arange(len(names)))
    return dataclasses.replace(
        head,
        read_as=head.label_read("skip"),
        prediction=dataclasses.replace(head.prediction, label=label),
        translation=None if is_same else Translation(ids, len(names)),
    )


def _in_one_unit(heads: Sequence[Head], pairs: LabelPairs | None) -> list[Head]:
    first, label = heads[0], heads[0].label_read()
    order = list(label.tokens or (b"0", b"1"))
    if is_swapped := first.positive_class is not None and first.positive_as_read == 0:
        order.reverse()
        first = dataclasses.replace(first, question=Question(np.array([1, 0])))
    done = [_flipped(first) if _is_backwards(first, order, is_swapped) else first]
    for head in heads[1:]:
        if head.label.has_names and label.has_names:
            if pairs:
                ids = np.arange(len(order))
                is_same = head.label_read().tokens == label.tokens
                pairs.check_agree(ids, ids if is_same else ids[::-1])
            head = _flipped(head) if _is_backwards(head, order, is_swapped) else head
        elif head.scaling and first.scaling:
            head = dataclasses.replace(head, units=head.scaling.after(first.scaling))
        elif pairs and pairs.are_one_hot:
            ids = pairs.matches(head.width or 0, head.width or 0)
            pairs.check_agree(np.arange(len(ids)), ids)
            head = dataclasses.replace(head, translation=Translation(ids, len(ids)))
        elif pairs and not pairs.are_binary:
            head = dataclasses.replace(head, units=pairs.scaling())
        elif is_swapped != bool(pairs and pairs.are_opposite()):
            head = _flipped(head)
        done.append(dataclasses.replace(head, scaling=first.scaling))
    return done


def _is_backwards(head: Head, order: _Names, is_swapped: bool) -> bool:
    if not head.label.has_names:
        return is_swapped
    if (own := list(head.label.tokens)) != order and (len(own) != 2 or own[::-1] != order):
        raise other_question(head.label.key, "their classes have other names or another order")
    return own != order


def _flipped(head: Head) -> Head:
    """Its one score is for the other class."""
    prediction = head.prediction
    is_logit = prediction.meaning == "logits" or prediction.ending is Ending.LINEAR
    return dataclasses.replace(head, units=Scaling(np.array(-1.0), np.array(1.0 - is_logit)))


def _size(label: ResolvedLabelTransform, head: Head) -> int | None:
    is_open = label.depth is None or label.depth_is_lower_bound
    return head.width if is_open and isinstance(head.prediction, Scores) else label.depth


def _layout(label: ResolvedLabelTransform, head: Head) -> tuple:
    return label.tokens, label.id_offset, label.num_oov_buckets, _size(label, head)


def _names(label: ResolvedLabelTransform, head: Head) -> _Names:
    size, first = _size(label, head) or 0, label.id_offset
    before, after = (
        label.names_of(range(first)),
        label.names_of(range(first + len(label.tokens), size)),
    )
    return [*map(str.encode, before), *label.tokens, *map(str.encode, after)][:size]


def _buckets(label: ResolvedLabelTransform) -> range:
    end = min(label.vocabulary_depth, label.depth or 0)
    return range(label.id_offset + len(label.tokens), end)
