"""Resolving a label against one Transform run: its depth, its vocabulary, its class names."""

import dataclasses
import functools
import math
from typing import Any

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.labels.transform import LabelTransform
from tfx_bridge.proto import label_transform_pb2


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class ResolvedLabelTransform(LabelTransform):
    """A `LabelTransform` whose depth and vocabulary are filled in, where they can be known."""

    is_resolved = True
    tokens: tuple[bytes, ...] = ()
    depth_is_lower_bound: bool = False
    frequencies_removed: bool = False

    @functools.cached_property
    def class_names(self) -> tuple[str, ...]:
        """A distinct name for each id: its vocabulary entry, else its role or its number."""
        if self.vocabulary is None:
            return tuple(str(index) for index in range(self.depth or 0))
        entries = [token.decode("utf-8", "backslashreplace") for token in self.tokens]
        taken = set(entries)
        names = []
        for index in range(self.depth or self.vocabulary_depth):
            if 0 <= index - self.id_offset < len(entries):
                names.append(entries[index - self.id_offset])
            else:
                role = self._role_name(index)
                names.append(f"{role} #{index}" if role in taken else role)
        return tuple(names)

    @property
    def vocabulary_depth(self) -> int:
        """How many ids the reserved ones, the vocabulary and its buckets take together."""
        return self.id_offset + len(self.tokens) + self.num_oov_buckets

    def with_depth(self, depth: int, *, is_lower_bound: bool = False) -> "ResolvedLabelTransform":
        return dataclasses.replace(self, depth=depth, depth_is_lower_bound=is_lower_bound)

    def to_resolved_proto(self) -> label_transform_pb2.ResolvedLabelTransform:
        return label_transform_pb2.ResolvedLabelTransform(
            label=self.to_proto(),
            tokens=self.tokens,
            depth_is_lower_bound=self.depth_is_lower_bound,
            frequencies_removed=self.frequencies_removed,
        )

    @staticmethod
    def from_resolved_proto(
        proto: label_transform_pb2.ResolvedLabelTransform,
    ) -> "ResolvedLabelTransform":
        return ResolvedLabelTransform(
            **LabelTransform.from_proto(proto.label).arguments(),
            tokens=tuple(proto.tokens),
            depth_is_lower_bound=proto.depth_is_lower_bound,
            frequencies_removed=proto.frequencies_removed,
        )

    def __getstate__(self) -> dict[str, Any]:
        # Leaves behind what is cached on the instance: a lookup table cannot be pickled.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _role_name(self, index: int) -> str:
        bucket = index - self.id_offset - len(self.tokens)
        if 0 <= bucket < self.num_oov_buckets:
            return "<oov>" if self.num_oov_buckets == 1 else f"<oov {bucket}>"
        if index == self.ignore_id:
            return "<pad>"
        return f"<reserved {index}>" if index < self.id_offset else f"<unused {index}>"


def resolve(label: LabelTransform, schema: Any, transform_output: Any) -> ResolvedLabelTransform:
    """Checks `label` against the schema of its examples and fills in its depth and vocabulary.

    Args:
        label: What the user wrote.
        schema: The `Schema` of the examples that hold the label.
        transform_output: The `tft.TFTransformOutput`, or None if there was no Transform.
    """
    from tfx_bridge.labels.schema import feature_specs, schema_depth
    from tfx_bridge.labels.vocabulary import read_entries, without_frequencies

    specs = feature_specs(schema)
    for argument in ("key", "mask_key"):
        name = getattr(label, argument)
        if name is not None and name not in specs:
            raise unknown_name(f"The label transform's {argument}", name, "features", specs)
    _check_feature_types(label, specs)

    entries = () if label.vocabulary is None else read_entries(label, transform_output)
    tokens = without_frequencies(entries)
    resolved = ResolvedLabelTransform(
        **label.arguments(), tokens=tokens, frequencies_removed=tokens != entries
    )
    if label.vocabulary is None:
        known_depth = label.encoding != "identity" and schema_depth(schema, label.key)
        return resolved.with_depth(known_depth) if known_depth and not label.depth else resolved
    if label.depth is None:
        return resolved.with_depth(resolved.vocabulary_depth)
    if label.depth < resolved.vocabulary_depth and label.on_unknown == "error":
        raise BridgeError(
            f"Label {label.key!r} has depth={label.depth}, but vocabulary {label.vocabulary!r} "
            f"gives ids up to {resolved.vocabulary_depth - 1}, which needs depth "
            f'{resolved.vocabulary_depth}. Leave depth out, or set on_unknown="skip".'
        )
    return resolved


def _check_feature_types(label: LabelTransform, specs: dict[str, Any]) -> None:
    spec = specs[label.key]
    if spec.dtype.name == "string" and label.vocabulary is None:
        raise BridgeError(
            f"Label {label.key!r} holds strings, so it needs vocabulary=: the vocab_filename of "
            "the Transform vocabulary whose order the model's classes follow."
        )
    if label.mask_key is not None and specs[label.mask_key].dtype.name == "string":
        raise BridgeError(f"The mask {label.mask_key!r} holds strings; it must be 0s and 1s.")
    stored_shape = getattr(spec, "shape", None)
    if (
        label.shape
        and stored_shape is not None
        and math.prod(stored_shape) != math.prod(label.shape)
    ):
        raise BridgeError(
            f"Label {label.key!r} has {math.prod(stored_shape)} values a row, but "
            f"shape={label.shape} needs {math.prod(label.shape)}."
        )
