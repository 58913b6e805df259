"""Makes the `Plan` of a whole job: its models, metrics, thresholds, slices and batch sizes."""

import dataclasses
import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.aggregate.metric_set import MetricSet
from tfx_bridge.evaluation.binding import compiled_metrics
from tfx_bridge.evaluation.binding.bind import bind_metrics, streams_of
from tfx_bridge.evaluation.binding.binding import Binding, SampledHead
from tfx_bridge.evaluation.binding.thresholds import Threshold, thresholds_in
from tfx_bridge.evaluation.graphs.custom_ops import import_custom_ops
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan import (
    class_names,
    cost,
    drift,
    eval_config,
    example_files,
    label_checks,
    label_inference,
    last_layers,
    meanings,
    model_checks,
    one_question,
    reading,
    slices,
    task,
    unsupported,
)
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.heads import ModelPlanner, PlannedModel
from tfx_bridge.evaluation.plan.notes import notes_on
from tfx_bridge.evaluation.plan.opening import OpenedModel, open_model
from tfx_bridge.evaluation.scoring.heads import NO_LABEL, Head
from tfx_bridge.evaluation.scoring.scorer import MOST_POSITIONS, Scorer
from tfx_bridge.evaluation.search.scan import Scan
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.labels import LabelTransform

# The most that TFMA itself would give a model at once.
_MOST_EXTRACTED_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that a run will do. Its first model is the candidate."""

    job: Job
    config: Any  # With TFMA's defaults, and the slices that it implies.
    opened: Sequence[OpenedModel]
    examples: ExampleSource  # With only the columns that are read.
    needed_columns: Collection[str] | None  # Without the search's, which so changes no interval.
    scan: Scan | None  # It comes first, and gives the scorer its bins.
    scorer: Scorer
    bindings: Sequence[Binding]
    metrics: MetricSet
    thresholds: Sequence[Threshold]
    block_rows: int
    step_rows: int  # For TFMA's extractors: about how many rows' scores fit the budget.
    notes: Sequence[str]  # What a reader of the results should know.
    has_plain_rows: bool  # They are independent and unweighted, with one class or number each.

    @property
    def block_bytes(self) -> int:
        """Of records. Parsed, they can take over ten times as much. A searched column is not."""
        is_wide = self.job.options.find_slices and self.examples.table
        return max(1, self.job.options.batch_bytes // (2 if is_wide else 8))

    @property
    def uses_extractors(self) -> bool:
        return _uses_extractors(self.job, self.opened)


def make_plan(job: Job) -> Plan:
    """Raises `Unsupported` if the job has no label transform and needs the stock executor."""
    job = example_files.with_checked_files(job)
    config, max_bytes = eval_config.as_run(job), job.options.batch_bytes
    if not job.labels:
        unsupported.check_supported(job, config)
    cost.check_declared_matrices(config, max_bytes)
    drift.check_can_gate(job)
    import_custom_ops(job.options.custom_ops)
    opened = [open_model(job, config, spec) for spec in _specs_of(config)]
    if job.finds_task or any(each.predictor for each in opened):
        job = _with_task(job, config, opened)
        config = eval_config.as_run(job)
        pairs = zip(opened, _specs_of(config), strict=True)
        opened = [dataclasses.replace(each, spec=spec) for each, spec in pairs]
    labels, opened, examples = _labels_and_examples(job, config, opened)
    job, planners = examples.job, [ModelPlanner(each, config, labels, examples) for each in opened]
    planned = one_question.with_lenient_labels([planner.plan() for planner in planners])
    _check_input_features(job, planners, opened)

    bindings = _bind(job, config, opened, planned[0], list(labels))
    baseline = next((spec.name for spec in config.model_specs if spec.is_baseline), None)
    thresholds = thresholds_in(config.metrics_specs, bindings, baseline)
    compiled_metrics.check_alike(bindings, thresholds)
    planned = meanings.with_meanings(planned, bindings, job)
    meanings.check_changes_compare(planned, bindings, thresholds)
    for each in planned:
        with each.evaluated.named_in_errors():
            model_checks.check_guessed_outputs(each, max_bytes)
    planned = one_question.on_one_question(planned, job)
    planned = drift.with_watches(planned, opened, job, config)
    candidate, notes = planned[0], [*job.notes, *examples.notes]
    notes += [note for each in planned for note in each.notes]
    for head in candidate.evaluated.heads:
        targets, source = head.targets(candidate.sample), candidate.evaluated.source
        notes += label_checks.check_for_undeclared_padding(head, targets, source, job.examples)
        label_checks.check_against_padded_inputs(head, targets, candidate.sample)
        if class_names.are_all_known(head):
            class_names.check_named_classes(head, (), bindings, thresholds)
    cost.check_matrices(candidate.evaluated.heads, bindings, max_bytes)

    has_intervals = config.options.compute_confidence_intervals.value
    metrics = MetricSet(
        functools.partial(streams_of, bindings, config),
        has_intervals,
        eval_config.interval_key(config, job),
    )
    scorer = _scorer(config, examples, planned, metrics, _uses_extractors(job, opened))
    if not _uses_extractors(job, opened):
        cost.check_time(metrics, scorer, examples.rows, job)
    notes += notes_on(job, scorer.models, bindings)
    is_plain = not metrics.interval_key and all(
        _is_plain(h, candidate) for h in candidate.evaluated.heads
    )
    read = dataclasses.replace(job.examples, as_records=True)
    if not _uses_extractors(job, opened):
        read = reading.with_columns_of(job.examples, scorer)
    wider, scan = slices.with_scan(read, examples, planned, scorer)
    sizes = _sizes(planned, scorer)
    return Plan(
        job,
        config,
        opened,
        wider,
        read.columns,
        scan,
        scorer,
        bindings,
        metrics,
        thresholds,
        *sizes,
        notes,
        is_plain,
    )


def _specs_of(config: Any) -> list[Any]:
    return sorted(config.model_specs, key=lambda spec: spec.is_baseline)


def _labels_and_examples(
    job: Job, config: Any, opened: Sequence[OpenedModel]
) -> tuple[dict[str, LabelTransform | None], list[OpenedModel], ExampleFeatures]:
    labels = _labels_by_output(job, config, opened)
    if not (any(labels.values()) or job.transform_graph_uri):
        opened = list(map(label_inference.without_record, opened))
    for each in opened if len(labels) == 1 else ():
        eval_config.use_only_weight(each.spec)
    return labels, list(opened), ExampleFeatures(job, config, opened, labels)


def _with_task(job: Job, config: Any, opened: Sequence[OpenedModel]) -> Job:
    """Completes the labels and the metrics, by a first look at the rows and the predictions."""
    labels, opened, examples = _labels_and_examples(job, config, opened)
    is_named = any(labels.values()) or opened[0].spec.label_key
    if not is_named or _uses_extractors(job, opened):
        return job
    planners, tasks = [ModelPlanner(each, config, labels, examples) for each in opened], []
    for name, label in labels.items():
        values, models = zip(*(each.first_look(name) for each in planners), strict=True)
        tasks.append(task.task_of(label, values[0], models, job.eval_config))
    return task.with_tasks(job, tasks)


def _is_plain(head: Head, candidate: PlannedModel) -> bool:
    targets = head.targets(candidate.sample)
    has_one = targets.values[:1].size == 1 or (targets.are_one_hot and targets.mask[:1].size == 1)
    return has_one and not (head.weight_key or head.label.mask_key or head.label.is_a_set)


def _uses_extractors(job: Job, opened: Sequence[OpenedModel]) -> bool:
    return bool(job.custom_extractors) or any(each.is_extracted for each in opened)


def _labels_by_output(
    job: Job, config: Any, opened: Sequence[OpenedModel]
) -> dict[str, LabelTransform | None]:
    """An output that has no name is "", and a label that remains to be inferred is None."""
    labels = job.labels or label_inference.recorded_labels(config, opened[0])
    if not labels:
        return dict.fromkeys(label_inference.output_names(config, opened))
    if labels[0].output_name:
        return {str(label.output_name): label for label in labels}
    if len(named := sorted(eval_config.outputs_in(config))) > 1:
        raise BridgeError(
            f"The metrics are for the outputs {named}, but there is one label transform. Pass one "
            "for each output, with its output_name."
        )
    return {named[0] if named else "": labels[0]}


def _check_input_features(
    job: Job, planners: Sequence[ModelPlanner], opened: Sequence[OpenedModel]
) -> None:
    called = [
        *(each.signature for each in planners),
        *(s for each in opened for s in each.preprocessors),
    ]
    inputs = {name for signature in called if signature for name in signature.input_specs}
    inputs.update(each.name for m in opened if m.predictor for each in m.predictor().inputs)
    for name in sorted(job.options.input_features.keys() - inputs):
        known = "inputs of the signatures that are called here"
        raise unknown_name("An input in input_features", name, known, inputs)


def _bind(
    job: Job,
    config: Any,
    opened: Sequence[OpenedModel],
    candidate: PlannedModel,
    outputs: Sequence[str],
) -> list[Binding]:
    heads, features = {}, candidate.sample.computed_first
    for name, head in zip(outputs, candidate.evaluated.heads, strict=True):
        spec, key = candidate.evaluated.model.outputs.get(head.output), head.label.key
        heads[name] = SampledHead(
            head,
            head.targets(candidate.sample),
            is_inferred=not job.labels,
            has_integer_label=key != NO_LABEL and features[key].dtype.is_integer,
            output=tf.TensorSpec(None) if spec is None else spec,
        )
    compiled = [compiled_metrics.bind(m.spec.name, m.compiled, heads) for m in opened if m.compiled]
    return [*compiled, *bind_metrics(config, heads)]


def _scorer(
    config: Any,
    examples: ExampleFeatures,
    planned: Sequence[PlannedModel],
    metrics: MetricSet,
    uses_extractors: bool,
) -> Scorer:
    job, accumulators = examples.job, [each.accumulator for each in metrics.streams.values()]
    features = {*metrics.query_keys, *(name for each in accumulators for name in each.features)}
    _check_queries(job, features, planned[0])
    if key := metrics.interval_key:
        features.add(key)
        if key not in planned[0].sample.for_slices and not job.custom_extractors:
            raise unknown_name("The interval_key", key, "features", planned[0].sample.for_slices)
    slicer = slices.slicer_of(config, examples, planned[0].sample, uses_extractors)
    models = [last_layers.with_cuts(each, job.options) for each in planned]
    for model, each in zip(models, planned, strict=True):
        with model.named_in_errors():
            model_checks.check_rows_are_independent(model, each.sample, job.options.batch_bytes)
    if keeps_extracts := any(each.wants_extracts for each in accumulators):
        examples.find_all()
    samples = [each.sample for each in planned]
    models = reading.narrowed(models, samples, examples, None if keeps_extracts else features)
    may_grow = job.options.max_batch_bytes is None
    return Scorer(models, slicer, job.options.batch_bytes, features, keeps_extracts, may_grow)


def _check_queries(job: Job, names: Collection[str], candidate: PlannedModel) -> None:
    sample = candidate.sample
    for name in sorted(names):
        if name not in sample.for_slices and not job.custom_extractors:
            error = unknown_name("its feature", name, "features", sample.for_slices)
            raise BridgeError(f"A metric with a query_key cannot be computed: {error}")
        if any(math.prod(head.targets(sample).shape) > 1 for head in candidate.evaluated.heads):
            raise BridgeError("Metrics with a query_key need one label a row, not a sequence.")


def _sizes(planned: Sequence[PlannedModel], scorer: Scorer) -> tuple[int, int]:
    """These only tune speed. Blocks and steps are cut by the bytes that they meet."""
    heads = [(head, each.sample) for each in planned for head in each.evaluated.heads]
    positions = max(1, *(math.prod(head.targets(sample).shape) for head, sample in heads))
    samples = (
        m.source.read(p.sample.rows[:8]) for m, p in zip(scorer.models, planned, strict=True)
    )
    row_bytes = max(1, sum(each.nbytes // len(each) for each in samples))
    budget = scorer.max_batch_bytes
    limits = (model.source.rows_within(budget) for model in scorer.models)
    block_rows = min(budget // 4 // row_bytes, MOST_POSITIONS // positions, *limits)
    score_bytes = 4 * positions * sum(head.width or 1000 for head, _ in heads)
    return max(1, block_rows), max(1, min(block_rows, budget // score_bytes, _MOST_EXTRACTED_ROWS))
