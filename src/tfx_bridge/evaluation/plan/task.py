"""Finds out what a label and the predictions are for, and the metrics that suit that.

What is seen here only proposes a reading. Scoring then holds every row to it.
"""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.eval_config import has_metrics
from tfx_bridge.evaluation.plan.first_look import LabelValues, Predictions
from tfx_bridge.labels import LabelTransform

_RANKING = ("AUC", "AUCPrecisionRecall", "MeanLabel")
_DECISIONS = ("BinaryAccuracy", "Precision", "Recall", "MacroF1", "MeanLabel", "MeanPrediction")
_BINARY = ("AUC", "AUCPrecisionRecall", "BinaryCrossentropy", *_DECISIONS)
_CHOICES = ("CategoricalAccuracy", "MacroF1")
_CLASSES = ("CategoricalAccuracy", "CategoricalCrossentropy", "Perplexity", "MacroF1")
_TWO_CLASSES = (*_CLASSES, "AUC", "AUCPrecisionRecall", "BinaryCrossentropy", "Precision", "Recall")
_REGRESSION = ("MeanAbsoluteError", "MeanSquaredError", "MeanLabel", "MeanPrediction")
_BY_KIND = {
    "multi_hot": ("BinaryCrossentropy", "MacroF1"),
    "ids": ("CategoricalAccuracy", "SequenceAccuracy"),
    "ranked_ids": ("CategoricalAccuracy", "TopKCategoricalAccuracy", "MeanReciprocalRank", "NDCG"),
}
_SAYS_MORE = ("depth", "shape", "vocabulary", "class_names", "ignore_id", "mask_key", "raw_key")


class Task(NamedTuple):
    """With no `label`, the one that is inferred from these metrics serves.

    With `has_numerals`, the label's numbers are the names of classes, and not their ids.
    """

    metrics: Sequence[str]
    label: LabelTransform | None = None
    has_numerals: bool = False
    notes: Sequence[str] = ()


def with_tasks(job: Job, tasks: Sequence[Task]) -> Job:
    """Gives the job its labels, and a config with no metric the usual ones."""
    config, labels = copy.deepcopy(job.eval_config), [t.label for t in tasks if t.label]
    if not has_metrics(config):
        config.metrics_specs.add().metrics.add(class_name="ExampleCount")
        for task in tasks:
            outputs = [task.label.output_name] if task.label and len(tasks) > 1 else []
            metrics = [{"class_name": name} for name in task.metrics]
            config.metrics_specs.add(output_names=outputs, metrics=metrics)
    return dataclasses.replace(
        job,
        eval_config=config,
        labels=labels,
        has_numerals=any(task.has_numerals for task in tasks),
        notes=[*job.notes, *(note for task in tasks for note in task.notes)],
    )


def task_of(
    given: LabelTransform | None, label: LabelValues, models: Sequence[Predictions], config: Any
) -> Task:
    """`given` may say as little as the positive class. The first of `models` is the candidate."""
    if given is not None and not _is_open(given, label, models):
        has_one_score = given.prediction == "scores" and not all(each.shape for each in models)
        if has_one_score and given.encoding == "one_hot" and len(given.given_names or ()) == 2:
            said: dict[str, Any] = {**given.arguments(), "encoding": "identity"}
            given = LabelTransform(**said)
        return Task(() if has_metrics(config) else _metrics_for(given, label, models), given)
    if not len(label.distinct):
        raise BridgeError(f"No row has a label {label.key!r}, so there is nothing to evaluate.")
    found = _Finder(label, models, given, config).find()
    is_plain = found.arguments.keys() <= {"encoding"} and not any(each.is_pair for each in models)
    if given is None and is_plain:
        return Task(found.metrics, notes=found.notes)
    said = {**(given.arguments() if given else {"key": label.key}), **found.arguments}
    has_numerals = "class_names" in found.arguments and not label.is_text
    return Task(found.metrics, LabelTransform(**said), has_numerals, found.notes)


def _is_open(given: LabelTransform, label: LabelValues, models: Sequence[Predictions]) -> bool:
    """Whether it leaves the task open, as one that names only the positive class does."""
    said = given.arguments()
    if given.prediction != "scores" or any(said.get(name) is not None for name in _SAYS_MORE):
        return False
    if given.encoding == "identity":
        return label.is_text or (given.positive_class is not None and not label.is_binary)
    return given.encoding == "one_hot" and not label.shape


def _metrics_for(
    given: LabelTransform, label: LabelValues, models: Sequence[Predictions]
) -> Sequence[str]:
    if usual := _BY_KIND.get(given.prediction) or _BY_KIND.get(given.encoding):
        return usual
    if given.encoding == "one_hot":
        return _TWO_CLASSES if all(each.shape[-1:] == (2,) for each in models) else _CLASSES
    is_binary = given.has_names or given.from_logits or label.is_binary
    if given.raw_key or not is_binary or models[0].is_regressor:
        return _REGRESSION
    if label.is_one_hot:
        return _CLASSES
    return _binary_metrics(models, given) if not label.shape else _BY_KIND["multi_hot"][:1]


def _binary_metrics(models: Sequence[Predictions], given: LabelTransform | None) -> Sequence[str]:
    """Scores of an unknown scale say only which rows come first."""
    are_logits = given.from_logits if given else None
    if not (
        are_logits or all(each.are_shares or (each.is_linear and not given) for each in models)
    ):
        return _RANKING
    return _DECISIONS if any(each.are_integers for each in models) else _BINARY


class _Found(NamedTuple):
    """`arguments` are those of a `LabelTransform`."""

    metrics: Sequence[str]
    arguments: dict[str, Any]
    notes: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class _Finder:
    label: LabelValues
    models: Sequence[Predictions]
    given: LabelTransform | None
    config: Any

    def find(self) -> _Found:
        label, first = self.label, self.models[0]
        if first.is_text or (first.are_ids and label.shape):
            if first.shape and not label.shape:
                raise self._ambiguous("are several for each row", 'prediction="ranked_ids"')
            arguments: dict[str, Any] = {"prediction": "ids"}
            if self.given and self.given.positive_class and label.is_text:
                arguments["class_names"] = label.names
            return _Found(_BY_KIND["ids"] if label.shape else _CHOICES, arguments)
        if label.shape:
            return self._several_a_row()
        for each in self.models:
            if each.knows_classes and not label.may_be_among(each.classes):
                problem = f"are for the classes {', '.join(map(repr, each.classes[:3]))}"
                raise self._ambiguous(problem, "class_names=[...], in the order of the ids")
        if not first.shape or (first.is_pair and not self._wants_both_columns):
            return self._one_score()
        return self._classes()

    def _several_a_row(self) -> _Found:
        label, shape = self.label, self.models[0].shape
        if len(shape) > len(label.shape) or label.is_text:
            return _Found(_CLASSES, {})
        as_it_is = LabelTransform(label.key, encoding="identity")
        return _Found(_metrics_for(as_it_is, label, self.models), {})

    def _classes(self) -> _Found:
        first, arguments = self.models[0], dict[str, Any]()
        if first.are_ids:
            raise self._ambiguous("are several integers a row", 'prediction="ranked_ids"')
        if names := self._names:
            # A class that a model has never seen counts against it.
            others = (name for each in self.models for name in each.classes)
            arguments["class_names"] = list(dict.fromkeys([*names, *others, *self.label.names]))
        elif self.label.is_text and first.shape and not has_metrics(self.config):
            raise self._ambiguous(_UNNAMED, "class_names=[...]")
        says_logits = self.given and self.given.from_logits
        if (names or self.given) and not says_logits and any(m.are_logits for m in self.models):
            arguments["from_logits"] = True
        has_losses = all(
            (each.are_distributions or each.are_logits or says_logits) and not each.are_integers
            for each in self.models
        )
        usual = _TWO_CLASSES if first.shape == (2,) else _CLASSES
        return _Found(usual if has_losses else _CHOICES, arguments)

    def _one_score(self) -> _Found:
        label, first, as_values = self.label, self.models[0], {"encoding": "identity"}
        if first.is_regressor and not label.is_text:
            return _Found(_REGRESSION, as_values)
        names = self._names or self._two_names()
        if label.is_binary or names:
            metrics = _binary_metrics(self.models, self.given)
            notes = [_ONLY_ORDER.format(label.key)] if metrics is _RANKING else []
            notes = [] if has_metrics(self.config) else notes
            if self._names and not (self.given and self.given.positive_class):
                names = sorted(names) if label.is_text else names
                notes.append(_POSITIVE.format(label.key, names[-1]))
            return _Found(metrics, as_values | ({"class_names": names} if names else {}), notes)
        if has_metrics(self.config) and not self.given:
            return _Found((), {})
        if first.is_pair:
            raise self._ambiguous(_UNNAMED, "class_names=[...]")
        if label.is_text or (label.are_few_ids and first.are_shares):
            if len(label.distinct) == 2:
                raise self._ambiguous("do not say which class they are for", "positive_class=...")
            if not first.are_integers or label.is_text:
                fix = 'encoding="identity" if it is a regression; a classifier needs more scores'
                raise self._ambiguous("are one probability a row", fix)
        if label.are_few_ids and first.are_integers:
            return _Found(_CHOICES, {"prediction": "ids"}, [_AS_CLASSES.format(label.key)])
        if label.are_whole and first.are_whole and (label.are_few_ids or first.are_integers):
            fix = 'prediction="ids" for classes, or encoding="identity" for a regression'
            raise self._ambiguous("are whole numbers too", fix)
        return _Found(_REGRESSION, as_values)

    @property
    def _wants_both_columns(self) -> bool:
        metrics = (m.class_name for spec in self.config.metrics_specs for m in spec.metrics)
        is_asked = any("Categorical" in name or name == "Perplexity" for name in metrics)
        return is_asked or any(spec.HasField("binarize") for spec in self.config.metrics_specs)

    @property
    def _names(self) -> Sequence[str]:
        """The classes as a model names them, unless those are only the label's ids."""
        named = [each.classes for each in self.models if self.label.may_be_among(each.classes)]
        are_ids = all(list(each) == list(map(str, range(len(each)))) for each in named)
        return named[0] if named and (self.label.is_text or not are_ids) else ()

    def _two_names(self) -> Sequence[str]:
        """Returns the negative class and the positive one, where one score can only be for that."""
        names, positive = self.label.names, self.given and self.given.positive_class
        if self.label.is_binary or len(names) > 2 or (positive and self.models[0].is_pair):
            return ()
        if not positive:
            return names if names == ["-1", "1"] and not self.label.is_text else ()
        others = [name for name in names if name != positive] or [f"not {positive}"]
        return others if len(others) == 2 else [*others, positive]

    def _ambiguous(self, problem: str, arguments: str) -> BridgeError:
        label, count = self.label, len(self.label.distinct)
        values = ", ".join(map(repr, label.names[:3] or label.distinct[:3].tolist()))
        values += ", and more" * (count > 3)
        return BridgeError(
            f"The task is unclear: label {label.key!r} has the values {values}, and the "
            f"predictions {problem}. Give the label as a LabelTransform({label.key!r}, ...), or "
            f"with the flags of the same names, and set {arguments}."
        )


_UNNAMED = "do not say which score is for which class"
_POSITIVE = (
    "Of the two classes of label {!r}, {!r} was taken as the positive one. To choose, set "
    "positive_class= in a LabelTransform."
)
_ONLY_ORDER = (
    "The scores for label {!r} are not all from 0 to 1, so only their order is measured. If they "
    "are logits, set from_logits=True in a LabelTransform."
)
_AS_CLASSES = (
    "Label {!r} and its predictions are a few integers, and were taken as classes. For a "
    'regression, set encoding="identity" in a LabelTransform.'
)
