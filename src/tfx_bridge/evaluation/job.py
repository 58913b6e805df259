"""What to evaluate, in plain paths and values."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfx_bridge.bundle import Bundle, load_model_record
from tfx_bridge.bundle.model_record import ModelRecord
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.options import Options
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.labels import LabelTransform


class Unsupported(BridgeError):
    """Raised while planning, for a listed feature that only the stock executor has."""


class MissingFeature(BridgeError):
    """The rows lack something that a model cannot do without. `names` says what."""

    def __init__(self, message: str, names: str = "a feature") -> None:
        super().__init__(message)
        self.names = names

    def for_baseline(self) -> BridgeError:
        return BridgeError(
            f"The baseline reads {self.names}, which these rows lack, so it cannot be scored. Put "
            "that back into the examples, if only with a default value; if it has another name "
            "now, pass input_features. Or run once without baseline_model, under value "
            "thresholds. The model that is then blessed becomes the baseline, and the metadata "
            "store stays as it is."
        )


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """A model and, if its Trainer recorded them, the graph and labels it was trained with.

    `load` gives the model in place of the usual loaders, unless it gives None. `record` stays for
    its statistics, even in a job that cannot use its graph or its labels.
    """

    path: str
    transform_graph_uri: str | None = None
    labels: Sequence[LabelTransform] = ()
    load: Callable[[], Any] | None = None
    record: ModelRecord | None = None
    is_stored: bool = True  # Else it is an object in memory.

    @staticmethod
    def with_record(path: str) -> "ModelFiles":
        """Looks for the record beside `path`, the serving folder of a Model artifact."""
        record = load_model_record(path)
        if record is None:
            return ModelFiles(path)
        return ModelFiles(path, record.transform_graph_uri, record.label_transforms, record=record)


@dataclasses.dataclass(frozen=True)
class Job:
    """One evaluation. The last two fields are the stock Evaluator's `module_file` hooks."""

    eval_config: Any
    labels: Sequence[LabelTransform]  # With none, they are inferred.
    splits: Mapping[str, ExampleSource]  # All in one format.
    output_uri: str
    options: Options = dataclasses.field(default_factory=Options)
    model: ModelFiles | None = None  # None when the predictions are features of the examples.
    baseline: ModelFiles | None = None
    has_stored_baseline: bool = False  # Its predictions are a feature, beside a `model`.
    finds_task: bool = False  # The label may be incomplete, and the config may have no metric.
    has_numerals: bool = False  # The label's numbers are the names of classes, and not their ids.
    transform_graph_uri: str | None = None
    are_transformed: bool | None = None  # Whether the examples are Transform's output, if known.
    from_example_gen: bool = False  # They are raw, unless their features show otherwise.
    bundle: Bundle | None = None
    counted_splits: Sequence[str] = ()  # The bundle's splits, if the examples are exactly those.
    schema: Any = None  # Describes the examples when there is no transform graph.
    fairness_thresholds: Sequence[float] = ()
    notes: Sequence[str] = ()  # What was passed over in finding the inputs.
    custom_eval_shared_model: Callable[..., Any] | None = None
    custom_extractors: Callable[..., Any] | None = None

    @property
    def examples(self) -> ExampleSource:
        sources = list(self.splits.values())
        return ExampleSource([path for each in sources for path in each.files], sources[0].format)

    def files_of(self, model_spec: Any) -> ModelFiles | None:
        return self.baseline if model_spec.is_baseline else self.model
