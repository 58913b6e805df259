"""`LabelTransform`: the user's description of a label, validated and serializable."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

from google.protobuf import json_format

from tfx_bridge.errors import BridgeError
from tfx_bridge.proto import label_transform_pb2

_Proto = label_transform_pb2.LabelTransform
_CHOICES = {"encoding": ("one_hot", "multi_hot", "identity"), "on_unknown": ("error", "skip")}
_NAMES = ("key", "vocabulary", "mask_key", "raw_key", "output_name")
_INTEGER_MINIMUMS = {"depth": 1, "id_offset": 0, "num_oov_buckets": 0, "ignore_id": -(2**63)}
_OPTIONAL = ("depth", "ignore_id", "from_logits", *_NAMES[1:])


@dataclasses.dataclass(frozen=True, repr=False)
class LabelTransform:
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
        from_logits: Whether the model gives logits. If unset, the Evaluator refuses scores that
            are not probabilities.
        on_unknown: What a label outside the depth or vocabulary does: "error", or "skip", which
            counts and reports it.
        raw_key: For a scaled regression target, the raw feature whose units metrics are in.
        output_name: The model output that this label belongs to.
    """

    key: str
    _: dataclasses.KW_ONLY
    encoding: str = "one_hot"
    depth: int | None = None
    shape: Sequence[int] | None = None
    vocabulary: str | None = None
    id_offset: int = 0
    num_oov_buckets: int = 0
    ignore_id: int | None = None
    mask_key: str | None = None
    from_logits: bool | None = None
    on_unknown: str = "error"
    raw_key: str | None = None
    output_name: str | None = None

    def __post_init__(self) -> None:
        self._check_each_argument()
        self._check_combinations()

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(LabelTransform)
            if getattr(self, field.name) != field.default
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def encode(self, tensor: Any) -> Any:
        """Returns the dense float32 form of a label tensor, batched or not.

        Ignored, padded and skipped positions become rows of zeros.
        """
        from tfx_bridge.labels import reading

        return reading.encode(self, tensor)

    def keras_loss(self, **kwargs: Any) -> Any:
        """Returns a Keras loss that takes these labels as they are stored, without padding."""
        from tfx_bridge.labels.keras_loss import make_loss

        return make_loss(self, **kwargs)

    def keras_metrics(self, **kwargs: Any) -> list[Any]:
        """Returns Keras metrics that take these labels and agree with the Evaluator."""
        from tfx_bridge.labels.keras_metrics import make_metrics

        return make_metrics(self, **kwargs)

    def arguments(self) -> dict[str, Any]:
        """Returns the constructor's arguments."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(LabelTransform)}

    def to_proto(self) -> label_transform_pb2.LabelTransform:
        enums = {name: getattr(self, name).upper() for name in _CHOICES}
        return _Proto(**{**self.arguments(), **enums})

    @staticmethod
    def from_proto(proto: label_transform_pb2.LabelTransform) -> "LabelTransform":
        return LabelTransform(
            proto.key,
            encoding=_Proto.Encoding.Name(proto.encoding).lower(),
            on_unknown=_Proto.OnUnknown.Name(proto.on_unknown).lower(),
            shape=tuple(proto.shape) or None,
            id_offset=proto.id_offset,
            num_oov_buckets=proto.num_oov_buckets,
            **{name: getattr(proto, name) for name in _OPTIONAL if proto.HasField(name)},
        )

    def _check_each_argument(self) -> None:
        for name, value in self.arguments().items():
            if value is None and name in (*_OPTIONAL, "shape"):
                continue
            if name in _NAMES and not (isinstance(value, str) and value):
                raise self._invalid(f"{name} must be a non-empty string, not {value!r}.")
            if name in _CHOICES and value not in _CHOICES[name]:
                raise self._invalid(f"{name} must be one of {_CHOICES[name]}, not {value!r}.")
            if name == "from_logits" and not isinstance(value, bool):
                raise self._invalid(f"from_logits must be True, False or None, not {value!r}.")
            if name in _INTEGER_MINIMUMS:
                object.__setattr__(self, name, self._integer(name, value, _INTEGER_MINIMUMS[name]))
            if name == "shape":
                if not isinstance(value, (list, tuple)) or not value:
                    raise self._invalid(f"shape must be a tuple such as (2, 2), not {value!r}.")
                sizes = tuple(self._integer("each size in shape", size, 1) for size in value)
                object.__setattr__(self, name, sizes)

    def _check_combinations(self) -> None:
        if self.vocabulary is None and (self.id_offset or self.num_oov_buckets):
            raise self._invalid(
                "id_offset and num_oov_buckets place a vocabulary among the ids. "
                "Name it with vocabulary=, or give the whole class count as depth=."
            )
        if self.raw_key is not None and self.encoding != "identity":
            raise self._invalid('raw_key is for regression targets: set encoding="identity".')
        if self.raw_key is not None and (self.from_logits or self.vocabulary):
            raise self._invalid("a regression target (raw_key) has no logits and no vocabulary.")
        if self.mask_key == self.key:
            raise self._invalid("mask_key names the label itself. To leave out 0, set ignore_id=0.")

    def _integer(self, name: str, value: Any, minimum: int) -> int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise self._invalid(f"{name} must be an integer, not {value!r}.")
        if int(value) < minimum:
            raise self._invalid(f"{name} must be at least {minimum}, not {value}.")
        return int(value)

    def _invalid(self, problem: str) -> BridgeError:
        return BridgeError(f"LabelTransform(key={self.key!r}): {problem}")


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
