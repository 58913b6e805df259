"""What to evaluate, in plain paths and values."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfx_bridge.bundle import Bundle, load_model_record
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.labels import LabelTransform

# glibc reuses buffers of up to 32 MiB. It maps larger ones anew, which costs a fault for each page.
DEFAULT_MAX_BATCH_BYTES = 30 * 2**20
DEFAULT_MAX_FALLBACK_SECONDS = 300
_THRESHOLDS_ON = ("value", "interval")
_MOST_WORST_EXAMPLES = 10_000


def checked_thresholds_on(given: Any) -> str:
    if given not in _THRESHOLDS_ON:
        raise unknown_name("thresholds_on", str(given), "choices", _THRESHOLDS_ON)
    return str(given)


def checked_worst_examples(given: Any) -> int:
    is_count = isinstance(given, numbers.Integral) and not isinstance(given, bool)
    if not (is_count and 0 <= given <= _MOST_WORST_EXAMPLES):
        raise BridgeError(
            f"worst_examples must be a number of rows from 0 to {_MOST_WORST_EXAMPLES:,}, "
            f"not {given!r}."
        )
    return int(given)


def checked_input_features(given: Any) -> dict[str, str]:
    is_dict = isinstance(given, Mapping)
    if given is not None and not (
        is_dict and all(isinstance(n, str) and n for n in (*given, *given.values()))
    ):
        raise BridgeError(
            f"input_features must be a dict from a signature's inputs to features, not {given!r}."
        )
    return dict(given or {})


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """A SavedModel and, if its Trainer recorded them, the graph and labels it was trained with."""

    path: str
    transform_graph_uri: str | None = None
    labels: Sequence[LabelTransform] = ()

    @staticmethod
    def with_record(path: str) -> "ModelFiles":
        """Looks for the record beside `path`, the serving folder of a Model artifact."""
        record = load_model_record(path)
        if record is None:
            return ModelFiles(path)
        return ModelFiles(path, record.transform_graph_uri, record.label_transforms)


@dataclasses.dataclass(frozen=True)
class Job:
    """One evaluation. The last two fields are the stock Evaluator's `module_file` hooks."""

    eval_config: Any
    labels: Sequence[LabelTransform]
    splits: Mapping[str, ExampleSource]  # All in one format.
    output_uri: str
    model: ModelFiles | None = None  # None when the predictions are features of the examples.
    baseline: ModelFiles | None = None
    transform_graph_uri: str | None = None
    are_transformed: bool | None = None  # Whether the examples are Transform's output, if known.
    from_example_gen: bool = False  # They are raw, unless their features show otherwise.
    bundle: Bundle | None = None
    counted_splits: Sequence[str] = ()  # The bundle's splits, if the examples are exactly those.
    schema: Any = None  # Describes the examples when there is no transform graph.
    max_batch_bytes: int = DEFAULT_MAX_BATCH_BYTES
    max_fallback_seconds: int = DEFAULT_MAX_FALLBACK_SECONDS
    cut_last_layer: bool = True
    thresholds_on: str = "value"
    worst_examples: int = 0
    fairness_thresholds: Sequence[float] = ()
    input_features: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()  # What was passed over in finding the examples.
    custom_eval_shared_model: Callable[..., Any] | None = None
    custom_extractors: Callable[..., Any] | None = None

    @property
    def examples(self) -> ExampleSource:
        sources = list(self.splits.values())
        return ExampleSource([path for each in sources for path in each.files], sources[0].format)
