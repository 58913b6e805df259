"""What a Model artifact keeps of the bundle that it was trained on.

Vocabularies are ordered by frequency, so ids move between Transform runs. With this record a
model can serve as a baseline or a warm start after its own Transform run has been deleted.
"""

import dataclasses
import functools
import itertools
import json
from typing import Any

from tfx_bridge import storage
from tfx_bridge.bundle.bundle import Bundle
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import MODEL_PROPERTIES, MODEL_RECORD, MODEL_STATISTICS, Json

_GRAPH = "tfx_bridge/transform_graph"

_MOST_BYTES_CARRIED = 4096


@dataclasses.dataclass(frozen=True)
class ModelRecord:
    """A model's resolved label transforms, and its own copy of the transform graph."""

    label_transforms: tuple[ResolvedLabelTransform, ...]
    transform_graph_uri: str
    bundle_uri: str

    @functools.cached_property
    def transform_output(self) -> Any:
        """The `tft.TFTransformOutput` of the copy."""
        import tensorflow_transform as tft

        return tft.TFTransformOutput(self.transform_graph_uri)

    @functools.cached_property
    def statistics(self) -> Json | None:
        """The distributions of its training features. An older record has none."""
        root = self.transform_graph_uri.removesuffix(_GRAPH)
        return MODEL_STATISTICS.read(root) if MODEL_STATISTICS.is_in(root) else None


def write_model_record(model_uri: str, bundle: Bundle, statistics: Json | None = None) -> None:
    root = storage.location(model_uri)
    storage.copy_folder(bundle.transform_graph_uri, storage.join(root, _GRAPH))
    record = bundle_pb2.ModelRecord(
        format_version=MODEL_RECORD.version,
        labels=[label.to_resolved_proto() for label in bundle.label_transforms],
        bundle_uri=bundle.uri,
    )
    if statistics:
        MODEL_STATISTICS.write(root, statistics)
    MODEL_RECORD.write(root, record)


def copy_record_into(saved_model: str, model: Any) -> None:
    """Puts a Model artifact's record, if it has one, inside a copy of its SavedModel."""
    source, target = _record_root(model), storage.join(saved_model, layout.EXTRA_ASSETS)
    if source is not None:
        # The SavedModel may have brought one along: its base model's, or its own in part.
        storage.remove(storage.parent(MODEL_RECORD.path(target)))
        storage.copy_folder(storage.join(source, _GRAPH), storage.join(target, _GRAPH))
        for each in (each for each in (MODEL_STATISTICS, MODEL_RECORD) if each.is_in(source)):
            storage.write(each.path(target), storage.read(each.path(source)))


def load_model_record(model_uri: Any) -> ModelRecord | None:
    """Returns a model's record, or None if it was not trained on a bundle.

    Args:
        model_uri: A Model artifact, its URI, its serving folder (as in `FnArgs.base_model`), or a
            model that our Pusher has pushed.
    """
    root = _record_root(model_uri)
    if root is None:
        return None
    record = MODEL_RECORD.read_message(root, bundle_pb2.ModelRecord())
    if not storage.exists(storage.join(root, _GRAPH, layout.GRAPH_MODEL)):
        raise BridgeError(
            f"The model at {root} has lost its copy of the transform graph, {_GRAPH}. Copy the "
            "whole Model artifact, or train the model again."
        )
    labels = tuple(map(ResolvedLabelTransform.from_resolved_proto, record.labels))
    return ModelRecord(labels, storage.join(root, _GRAPH), record.bundle_uri)


def set_stored_properties(model: Any) -> None:
    """Gives a Model artifact the custom properties that are stored beside its record."""
    for name, value in MODEL_PROPERTIES.read(storage.location(model))["properties"].items():
        if isinstance(value, int):
            model.set_int_custom_property(name, value)
        elif isinstance(value, float):
            model.set_float_custom_property(name, value)
        else:
            model.set_string_custom_property(name, value)


def left_in_file(uri: str) -> list[str]:
    """Returns the names of the stored properties that a task must not pass on as metadata.

    A consumer gets all its inputs' metadata in one command-line argument, of at most 128 KiB.
    """
    if not MODEL_PROPERTIES.is_in(uri):
        return []
    sizes = {
        n: len(json.dumps([n, v])) for n, v in MODEL_PROPERTIES.read(uri)["properties"].items()
    }
    names = sorted(sizes, key=sizes.__getitem__)
    totals = itertools.accumulate(map(sizes.__getitem__, names))
    return [name for name, total in zip(names, totals, strict=True) if total > _MOST_BYTES_CARRIED]


def _record_root(model: Any) -> str | None:
    """The Trainer writes the record beside the SavedModel, and our Pusher inside it."""
    given = storage.location(model)
    inside = storage.join(layout.saved_model_in(given), layout.EXTRA_ASSETS)
    return next(filter(MODEL_RECORD.is_in, (layout.model_artifact_of(given), inside)), None)
