"""The statistics that a model's record keeps: the distributions of its training features."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfx_bridge.bundle import Bundle
from tfx_bridge.compat.schemas import feature_specs
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.drift import binning
from tfx_bridge.evaluation.drift.distribution import Distribution
from tfx_bridge.evaluation.drift.views import Values, View
from tfx_bridge.evaluation.graphs.tracing import Trace
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.labels import LabelTransform
from tfx_bridge.storage.formats import Json

_MOST_ROWS, _MOST_BYTES = 100_000, 64 << 20
# A wider vector of numbers is one distribution: an image, say, if it comes from one raw feature.
_MOST_COLUMNS, _MOST_COLUMNS_OF_ONE = 1024, 64
_UNTRACED = Trace("", "")


def training_statistics(bundle: Bundle) -> Json | None:
    """Returns None if the bundle's training splits have no rows."""
    splits = [each for each in bundle.train_splits if each in bundle.splits]
    if not (total := sum(map(bundle.num_examples, splits))):
        return None
    rows, sample = bundle.sample(splits, _MOST_ROWS, _MOST_BYTES)
    try:
        traces = TransformGraph(bundle.transform_graph_uri).traces
    except BridgeError:
        # It has an op that nothing here has registered. Its ids then go by their numbers.
        traces = {}
    labels = {label.key: label for label in bundle.label_transforms}
    ids = {each.name for each in bundle.schema.feature if each.int_domain.is_categorical}
    features = [
        each
        for key in sorted(feature_specs(bundle.schema))
        for each in described(
            key, Values.of(sample[key], rows), traces.get(key), labels.get(key), is_id=key in ids
        )
    ]
    return {"splits": splits, "rows": total, "rows_sampled": rows, "features": features}


def described(
    key: str, values: Values, trace: Trace | None, label: LabelTransform | None, *, is_id: bool
) -> Iterator[Json]:
    """Yields one feature, or one for each raw feature that was stacked into it."""
    is_traced, trace = trace is not None, trace or _UNTRACED
    has_table = any(each.kind == "table" for each in trace.built_in)
    is_id |= has_table or bool(label and (label.encoding != "identity" or label.has_names))

    def distribution(view: View) -> Distribution:
        array, _, strings = view.read(values)
        is_category = view.is_one_hot or strings is not None or (is_id and array.dtype.kind == "i")
        if view.of_lengths or not is_category:
            return binning.of_numbers(view, values)
        tokens = view.tokens(trace.origins, label) if strings is None else None
        return binning.of_categories(view, values, tokens, may_be_cut=has_table or not is_traced)

    for name, (inputs, views) in _views(key, values, trace).items():
        yield {
            "name": name,
            "key": key,
            "inputs": sorted(inputs),
            "is_label": label is not None,
            "distributions": [distribution(view).to_json() for view in views],
        }


def _views(key: str, values: Values, trace: Trace) -> Mapping[str, tuple[Any, Sequence[View]]]:
    """Returns the raw features and the views of each feature, by its name."""
    array, view = values.array, View()
    width = array.shape[1] if values.lengths is None else 1
    sources = [each.inputs for each in trace.origins]
    if width == len(sources) and len(set(sources)) > 1:
        return {
            f"{key}[{', '.join(sorted(inputs))}]": (
                inputs,
                [View(column=at) for at in range(width) if sources[at] == inputs],
            )
            for inputs in sorted(set(sources), key=sorted)
        }
    most = _MOST_COLUMNS if len(trace.inputs) > 1 else _MOST_COLUMNS_OF_ONE
    if width > 1 and _is_one_hot(values, trace):
        view = View(is_one_hot=True)
    elif 1 < width <= most and array.dtype.kind == "f":
        return {key: (trace.inputs, [View(column=at) for at in range(width)])}
    elif width > 1 and array.dtype.kind == "i":
        view = View(padding=_padding(values))
    lengths = view.read(values).lengths
    if lengths is None or lengths.max() <= 1:
        return {key: (trace.inputs, [view])}
    return {key: (trace.inputs, [view, dataclasses.replace(view, of_lengths=True)])}


def _is_one_hot(values: Values, trace: Trace) -> bool:
    """Several ones in a row are classes too, if a vocabulary placed them."""
    array, has_ids = values.array, any(each.table for each in trace.origins)
    if values.strings is not None or not ((array == 0) | (array == 1)).all():
        return False
    return bool(array.sum(axis=1).max() == 1 or has_ids)


def _padding(values: Values) -> int | str | None:
    """The commonest last value, if it hardly occurs before another."""
    ends, counts = np.unique(values.array[:, -1], return_counts=True)
    last = int(ends[counts.argmax()])
    if values.strings is not None:
        return None if values.strings[last] else ""
    is_last = values.array == last
    is_filler = (is_last[:, -2] & is_last[:, -1]).sum() > (is_last[:, :-1] & ~is_last[:, 1:]).sum()
    return last if is_filler and not is_last.all() else None
