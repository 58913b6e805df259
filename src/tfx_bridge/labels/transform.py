"""`LabelTransform`: the user's description of a label, validated and serializable."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from google.protobuf import json_format

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels.arguments import CHOICES, OPTIONAL, LabelArguments
from tfx_bridge.proto import label_transform_pb2

_Proto = label_transform_pb2.LabelTransform


@dataclasses.dataclass(frozen=True, repr=False)
class LabelTransform(LabelArguments):
    """Says which feature is the label and what its values mean.

    Args:
        key: The label feature, after Transform. Ids or strings; scalar, `[T]` or ragged.
        encoding: "one_hot", "multi_hot", or "identity" for binary and regression labels.
        depth: The number of classes. By default it comes from the vocabulary, else the schema.
        shape: The shape of one row's label, when it is stored flat.
        vocabulary: The `vocab_filename` of a Transform vocabulary.
        id_offset: How many ids are reserved before the vocabulary.
        num_oov_buckets: How many ids follow the vocabulary.
        ignore_id: The id of positions that do not count, such as padding.
        mask_key: A feature that is 0 at positions that do not count.
        from_logits: Whether the model gives logits. If unset, the Evaluator refuses other
            scores for a metric that needs probabilities.
        on_unknown: What a label outside the depth or vocabulary does: "error", or "skip", which
            counts and reports it.
        raw_key: For a scaled regression target, the raw feature whose units metrics are in.
        output_name: The model output that this label belongs to.
        class_names: The classes in the order of their ids, in place of a vocabulary.
        prediction: What the model gives: "scores" for each class, "ids" (one id or string a
            position), or "ranked_ids" (a list of ids or strings for each row, best first).
        positive_class: The class that the Evaluator's yes-or-no metrics are about, whatever its id.
    """

    def encode(self, tensor: Any) -> Any:
        """Returns the dense float32 form of a label tensor, batched or not.

        Ignored, padded and skipped positions become rows of zeros.
        """
        from tfx_bridge.labels.reading import encode

        return encode(self, tensor)

    def keras_loss(self, **kwargs: Any) -> Any:
        """Returns a Keras loss that takes these labels as they are stored, without padding."""
        from tfx_bridge.labels.keras_loss import LabelLoss

        return LabelLoss(self, **kwargs)

    def keras_metrics(self, **kwargs: Any) -> list[Any]:
        """Returns Keras metrics that take these labels and agree with the Evaluator."""
        from tfx_bridge.labels.keras_metrics import make_metrics

        return make_metrics(self, **kwargs)

    def to_proto(self) -> label_transform_pb2.LabelTransform:
        enums = {name: getattr(self, name).upper() for name in CHOICES}
        return _Proto(**{**self.arguments(), **enums})

    @staticmethod
    def from_proto(proto: label_transform_pb2.LabelTransform) -> "LabelTransform":
        return LabelTransform(
            proto.key,
            encoding=_Proto.Encoding.Name(proto.encoding).lower(),
            on_unknown=_Proto.OnUnknown.Name(proto.on_unknown).lower(),
            prediction=_Proto.Prediction.Name(proto.prediction).lower(),
            class_names=tuple(proto.class_names) or None,
            shape=tuple(proto.shape) or None,
            id_offset=proto.id_offset,
            num_oov_buckets=proto.num_oov_buckets,
            **{name: getattr(proto, name) for name in OPTIONAL if proto.HasField(name)},
        )


def as_label_transforms(
    value: LabelTransform | Sequence[LabelTransform] | None,
) -> tuple[LabelTransform, ...]:
    """Normalizes a `label_transform=` argument: none, one, or one for each model output."""
    if value is None:
        return ()
    labels = tuple(value) if isinstance(value, (list, tuple)) else (value,)
    checked = tuple(label for label in labels if isinstance(label, LabelTransform))
    if not labels or len(checked) != len(labels):
        raise BridgeError(
            f"label_transform must be a LabelTransform or a list of them, not {value!r}."
        )
    outputs = [label.output_name for label in checked]
    if len(checked) > 1 and (None in outputs or len(set(outputs)) < len(outputs)):
        raise BridgeError(
            f"Several label transforms each need an output_name of their own; these have {outputs}."
        )
    return checked


def labels_to_json(labels: Sequence[LabelTransform]) -> str:
    """Serializes labels as an execution property: text that is the same on every run."""
    message = label_transform_pb2.LabelTransformList(labels=[label.to_proto() for label in labels])
    return json_format.MessageToJson(message, sort_keys=True, preserving_proto_field_name=True)


def labels_from_json(text: str | None) -> tuple[LabelTransform, ...]:
    message = json_format.Parse(text or "{}", label_transform_pb2.LabelTransformList())
    return tuple(LabelTransform.from_proto(label) for label in message.labels)
