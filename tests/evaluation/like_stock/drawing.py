"""Draws data and an `EvalConfig`, with metrics from TFMA's own list and from Keras's."""

import inspect
import pickle
import re

import numpy as np
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.evaluators import metrics_validator
from tensorflow_model_analysis.metrics import metric_types

from tests.evaluation.support import metric
from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.evaluation.aggregate.confusion import CURVES
from tfx_bridge.evaluation.binding import library_classes
from tfx_bridge.metrics import Direction

ROWS, CLASSES, POSITIONS = 60, 4, 3
TASKS = ("binary", "soft", "regression", "ids", "one_hot", "multi_label", "sequence", "ranking")
# These read text, boxes, images, features or attributions.
OTHER_INPUTS = (
    *("Bleu", "Rouge", "ExactMatch", "ModelCosineSimilarity", "SetMatch", "ObjectDetection"),
    *("COCO", "SemanticSegmentation", "FeatureSampler", "Attributions"),
)
TFMAS = {
    name: found
    for name, found in sorted(metric_types.registered_metrics().items())
    if name != "Mean" and not any(part in name for part in OTHER_INPUTS)
}
KERAS = (
    *("Accuracy", "BinaryCrossentropy", "CategoricalAccuracy", "CategoricalCrossentropy"),
    *("SparseCategoricalAccuracy", "SparseCategoricalCrossentropy", "TopKCategoricalAccuracy"),
    *("SparseTopKCategoricalAccuracy", "RootMeanSquaredError", "Hinge", "Poisson", "LogCoshError"),
    *("KLDivergence", "CosineSimilarity", "BinaryIoU"),
)
BY_QUERY = ("NDCG", "MinLabelPosition", "QueryStatistics", "ExampleCount", "MeanLabel", "AUC")
_RATE = [0.25, 0.6]
_ARGUMENTS = {
    **dict.fromkeys(("specificity", "sensitivity", "recall", "precision"), _RATE),
    "false_positive_rate": _RATE,
    "threshold": [0.3, 0.5, 0.75],
    "thresholds": [[0.5], [0.1, 0.25, 0.7], [0.75, 0.0, 0.3, 1.0]],
    "num_thresholds": [5, 21, 200],
    "num_buckets": [4, 10],
    "curve": ["ROC", "PR"],
    "summation_method": ["interpolation", "minoring", "majoring"],
    "top_k": [1, 3],
    "k": [1, 2],
    "class_id": [0, 2],
    "label_smoothing": [0.1],
    "gain_key": ["gain", "y"],
    "label_key": ["gain"],
    "top_k_list": [[1, 3], [2, 40]],
}
_BY_CLASS = [
    {},
    {},
    {"binarize": {"class_ids": {"values": [0, 2]}}},
    {"binarize": {"k_list": {"values": [1, 2]}}},
    {"binarize": {"top_k_list": {"values": [1, 3]}}},
    {"aggregate": {"micro_average": True}},
    {"aggregate": {"micro_average": True, "class_weights": {0: 0.5, 1: 2, 3: 1}}},
    {"aggregate": {"micro_average": True, "top_k_list": {"values": [2]}}},
    {"aggregate": {"macro_average": True, "class_weights": {0: 1, 1: 3}}},
    {"aggregate": {"macro_average": True, "top_k_list": {"values": [2]}}},
    {"aggregate": {"weighted_macro_average": True, "class_weights": {0: 1, 1: 1, 2: 2}}},
]
_SLICES = [
    {"feature_keys": ["region"]},
    {"feature_keys": ["tags"]},
    {"feature_keys": ["size", "region"]},
    {"feature_keys": ["price"]},
    {"feature_keys": ["region"], "feature_values": {"size": "1"}},
    {"feature_values": {"region": "N"}},
]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def columns_of(random, task):
    """`new` and `old` are two models' scores. Many are on the edge of a bucket, and many tie.

    None tie within a row or a query, where stock lets their order decide.
    """

    def scores(*shape):
        on_edges = random.choice([0.05, 0.1, 0.25, 0.3, 0.5, 0.7, 0.75, 0.9999], (ROWS, *shape))
        on_edges = (
            np.argsort(random.random((ROWS, *shape))) / 4 + 0.05 if shape[0] > 1 else on_edges
        )
        # No two others share one of stock's 10,000 buckets.
        buckets = random.permutation(9_000)[: on_edges.size].reshape(on_edges.shape) + 1
        buckets = np.where((buckets + 1) % 500 < 2, 9_100 + buckets // 250, buckets)
        others = (buckets + 0.5) / 10_000
        is_on_edge = random.random(on_edges.shape) < (0 if task == "ranking" else 0.6)
        return np.where(is_on_edge, on_edges, others)

    def distributions(*shape):
        counts = random.choice([[1, 2, 4, 9], [2, 3, 5, 6], [1, 3, 4, 8]], (ROWS, *shape))
        return random.permuted(counts, axis=-1) / 16

    ids = random.integers(CLASSES, size=(ROWS, POSITIONS))
    label, draw = {
        "binary": (ids[:, 0] % 2, lambda: scores(1)),
        "soft": (ids[:, 0] / 4, lambda: np.round(scores(1), 1).clip(0.1, 0.9)),
        "regression": (ids[:, 0] * 2.5, lambda: 8 * scores(1)),
        "ids": (ids[:, 0], distributions),
        "one_hot": (np.eye(CLASSES)[ids[:, 0]], distributions),
        "multi_label": (random.integers(2, size=(ROWS, CLASSES)), lambda: scores(CLASSES)),
        "sequence": (ids, lambda: distributions(POSITIONS)),
        "ranking": (ids[:, 0] // 3, lambda: scores(1)),
    }[task]
    query = random.integers(9, size=ROWS)
    weight = random.choice([0, 0.5, 1, 3.25], ROWS)[query if task == "ranking" else slice(None)]
    if task == "sequence" and random.random() < 0.5:
        weight = random.choice([0.0, 1.0], (ROWS, POSITIONS))
    return {
        "y": label,
        "new": draw().astype(np.float32),
        "old": draw().astype(np.float32),
        "weight": weight,
        "query": pick(random, [query, query.astype(str)]),
        "gain": random.choice([0.0, 0.0, 1.0, 2.5], ROWS),
        "region": [pick(random, ["N", "S", "é", []]) for _ in range(ROWS)],
        "tags": [random.choice(["a", "b"], random.integers(4)) for _ in range(ROWS)],
        "size": random.integers(2, size=ROWS),
        "price": random.choice([0.1, 2.0], ROWS),
    }


def config_of(random, task, columns, has_baseline, names):
    """Tries each of `names`, and keeps it if stock can compute it on such rows."""
    model = {"label_key": "y", "example_weight_key": pick(random, ["", "weight"])}
    config = config_pb2.EvalConfig(model_specs=[model], slicing_specs=[{}])
    for index in random.choice(len(_SLICES), 2, replace=False):
        config.slicing_specs.add(**_SLICES[index])
    for index, name in enumerate(names):
        for _ in range(4):
            is_curve = library_classes.ancestry(metric(name)) & CURVES
            spec = _spec(random, task, name, f"{'curve' if is_curve else 'metric'}_{index}")
            if _stock_is_right(task, spec) and _stock_can(config, spec, columns, has_baseline):
                config.metrics_specs.append(spec)
                break
    # Stock computes only the listed slices, and fails a small one on every other slice's threshold.
    gates = [each for spec in config.metrics_specs for each in spec.metrics[0].per_slice_thresholds]
    for scope in (gate.slicing_specs[0] for gate in gates):
        if scope not in config.slicing_specs:
            config.slicing_specs.append(scope)
    if task != "ranking" and not gates:
        config.options.min_slice_size.value = pick(random, [0, 8])
    return config


def _stock_is_right(task, spec):
    """Leaves out a metric that is not meant for the task. We refuse it, or give another value."""
    config = spec.metrics[0]
    classes, is_by_class = library_classes.ancestry(config), library_classes.is_by_class(spec)
    if classes & library_classes.TAKE_IDS:
        return task in ("ids", "sequence") and not is_by_class
    if classes & (library_classes.READ_THE_ORDER | library_classes.READ_A_DISTRIBUTION):
        return task == "one_hot" and not is_by_class
    arguments = analysis.metric_arguments(config)
    # We take that for Keras's default, which nobody chose.
    if library_classes.is_exact_curve(config, spec) and "num_thresholds" in arguments:
        return False
    # Stock drops the rows whose label is 0, and pools rival classes.
    is_pooled = task in ("ids", "one_hot", "sequence") and library_classes.asks_yes_or_no(
        config, spec
    )
    if "Percentage" in config.class_name or (is_pooled and not library_classes.may_pool(config)):
        return False
    # Where a slice lacks a class, its averages take that class's AUC for 0, or its recall for NaN.
    may_be_nan = library_classes.READ_PROBABILITIES | {"Calibration"}
    if spec.aggregate.weighted_macro_average and classes & may_be_nan:
        return False
    # Stock takes a class id for the target of every column, and gives these two one matrix.
    if (task, config.class_name) == ("ids", "BinaryCrossEntropy") and not is_by_class:
        return False
    if config.class_name == "MultiClassConfusionMatrixAtThresholds":
        return False
    if config.class_name == "ExampleCount" and spec.query_key and spec.example_weights.weighted:
        return False
    if task == "regression":
        return not classes & library_classes.READ_PROBABILITIES
    has_top_k = spec.binarize.top_k_list.values or spec.aggregate.top_k_list.values
    is_narrowed = {"top_k", "class_id"} & analysis.metric_arguments(config).keys()
    # Stock would mix such a metric's counts up with those of another, or of another class.
    if is_by_class and (is_narrowed or config.class_name.startswith("RelativeCoefficient")):
        return False
    # In a slice where a class is never among the top ones, stock takes it to be so always.
    if len(is_narrowed) == 2:
        return False
    if (task == "ranking" and is_narrowed) or (
        has_top_k and re.search("Error|Entropy", config.class_name)
    ):
        return False
    if task == "sequence":
        # Stock takes a row's top classes, and their shares, across its positions.
        return not (is_narrowed or config.class_name in KERAS)
    # Otherwise stock gives Keras's metrics ids, where they take one-hot labels.
    return task != "ids" or config.class_name not in KERAS or (is_by_class and not has_top_k)


def _spec(random, task, class_name, name):
    parameters = inspect.signature(analysis.stock_metric_class(class_name)).parameters
    arguments = {
        key: pick(random, _ARGUMENTS[key])
        for key, each in parameters.items()
        if key in _ARGUMENTS and (each.default is each.empty or random.random() < 0.4)
    }
    # TFMA writes one record for the two plots that keep their own names.
    if "name" in parameters and not (class_name.endswith("Plot") and random.random() < 0.5):
        arguments["name"] = name
    spec = config_pb2.MetricsSpec(metrics=[metric(class_name, **arguments)])
    if task in ("ids", "one_hot", "multi_label"):
        spec.MergeFrom(config_pb2.MetricsSpec(**pick(random, _BY_CLASS)))
    if task == "ranking" and class_name in BY_QUERY:
        spec.query_key = "query"
    if random.random() < 0.2:
        spec.example_weights.weighted = spec.example_weights.unweighted = True
    if "name" in arguments and _stock_finds_key(spec, arguments) and random.random() < 0.4:
        _add_threshold(random, spec.metrics[0])
    return spec


def _stock_finds_key(spec, arguments):
    """Stock fails a threshold on any other metric, whatever its value."""
    is_one_number = len(arguments.get("thresholds", ())) < 2
    is_plain = not (
        spec.HasField("aggregate") or {"top_k", "top_k_list", "class_id"} & arguments.keys()
    )
    others = "Plot|Matri|Flip|Difference|QueryStatistics"
    is_plain &= not arguments["name"].startswith("curve")
    return is_one_number and is_plain and not re.search(others, spec.metrics[0].class_name)


def _add_threshold(random, config):
    threshold = config.threshold
    if random.random() < 0.4:
        threshold = config.per_slice_thresholds.add(slicing_specs=[pick(random, _SLICES)]).threshold
    threshold.value_threshold.lower_bound.value = pick(random, [-1e9, -1e9, 0.4321])
    direction = library_classes.direction_of(config) or Direction.HIGHER_IS_BETTER
    threshold.change_threshold.direction = getattr(tfma.MetricDirection, direction.name)
    threshold.change_threshold.absolute.value = direction * pick(random, [-1e9, -0.0123])


def _stock_can(config, spec, columns, has_baseline):
    """Feeds stock's own combiners. A slice may be one row, or hold only rows that weigh 0."""
    alone = config_pb2.EvalConfig(model_specs=config.model_specs, metrics_specs=[spec])
    alone = tfma.utils.update_eval_config_with_defaults(
        alone, has_baseline=has_baseline, rubber_stamp=True
    )
    rows = [_extracts(columns, row, alone) for row in range(12)]
    if spec.query_key:
        rows = [analysis.merge_extracts([row, row]) for row in rows]
    try:
        leaves, derived, *_ = analysis.separated(
            analysis.metric_computations(alone.metrics_specs, alone)
        )
        for leaf in leaves:
            leaf.combiner.setup()
        for chosen in (rows, *([row] for row in rows[:6])):
            values = {}
            for combiner in (leaf.combiner for leaf in leaves):
                inputs = map(tfma.metrics.StandardMetricInputs, chosen)
                state = combiner.add_inputs(combiner.create_accumulator(), inputs)
                values |= combiner.extract_output(state)
            for computation in derived:
                values |= computation.result(values)
            pickle.loads(pickle.dumps(list(values)))
            metrics = analysis.only_keys_of(((), values), tfma.metrics.MetricKey)
            metrics_validator.validate_metrics(metrics, alone)
    except Exception:
        return False
    return True


def _extracts(columns, row, config):
    def value(name):
        found = np.atleast_1d(columns[name][row])
        return found.astype(np.float32) if found.dtype.kind == "f" else found.copy()

    scores = {spec.name: value("old" if spec.is_baseline else "new") for spec in config.model_specs}
    extracts = {"labels": value("y"), "predictions": scores.get("", scores)}
    extracts["features"] = {name: value(name) for name in ("y", "gain", "query")}
    is_weighted = config.model_specs[0].example_weight_key
    return extracts | {"example_weights": value("weight") if is_weighted else None}
