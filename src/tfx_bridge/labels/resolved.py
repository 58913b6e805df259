"""Resolving a label against one Transform run: its depth, its vocabulary, its class names."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any, ClassVar, Final

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.labels.arguments import MAX_DEPTH, check_depth
from tfx_bridge.labels.transform import LabelTransform
from tfx_bridge.proto import label_transform_pb2

_SIZES: Final = ("depth", "id_offset", "num_oov_buckets")


def _class_names(label: "ResolvedLabelTransform") -> tuple[str, ...]:
    """A distinct name for each id: its vocabulary entry, else its role or its number."""
    depth = label.depth or label.vocabulary_depth
    check_depth(label.key, depth, "it has")
    return tuple(label.names_of(range(depth)))


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class ResolvedLabelTransform(LabelTransform):
    """A `LabelTransform` whose depth and vocabulary are filled in, where they can be known."""

    is_resolved = True
    tokens: tuple[bytes, ...] = ()
    depth_is_lower_bound: bool = False
    frequencies_removed: bool = False
    # No longer a field, so that copying a label does not make millions of names.
    class_names: ClassVar[Any] = functools.cached_property(_class_names)  # type: ignore[misc]

    @staticmethod
    def of(label: LabelTransform, **found: Any) -> "ResolvedLabelTransform":
        arguments = label.arguments()
        if arguments.pop("class_names", None):
            found["tokens"] = label.tokens
        return ResolvedLabelTransform(**arguments | found)

    def names_of(self, ids: Iterable[int]) -> list[str]:
        """Returns the `class_names` of some ids, without making them all."""
        if not self.has_names:
            return list(map(str, ids))
        taken, names = {token for token in self.tokens if token.startswith(b"<")}, []
        for index in ids:
            if 0 <= index - self.id_offset < len(self.tokens):
                token = self.tokens[index - self.id_offset]
                names.append(token.decode("utf-8", "backslashreplace"))
            else:
                role = self._role_name(index)
                names.append(f"{role} #{index}" if role.encode() in taken else role)
        return names

    def id_of(self, name: str) -> int:
        """Classes with no names go by their ids."""
        if name.encode() in self.tokens:
            return self.id_offset + self.tokens.index(name.encode())
        depth = 2 if self.encoding == "identity" else self.depth or MAX_DEPTH
        if not self.has_names and name.isdecimal() and int(name) < depth:
            return int(name)
        known = self.class_names if self.has_names else self.names_of(range(min(depth, 10)))
        raise unknown_name(f"The positive_class of label {self.key!r}", name, "classes", known)

    @property
    def vocabulary_depth(self) -> int:
        """How many ids the reserved ones, the vocabulary and its buckets take together."""
        return self.id_offset + len(self.tokens) + self.num_oov_buckets

    def with_depth(self, depth: int, *, is_lower_bound: bool = False) -> "ResolvedLabelTransform":
        return dataclasses.replace(self, depth=depth, depth_is_lower_bound=is_lower_bound)

    def to_resolved_proto(self) -> label_transform_pb2.ResolvedLabelTransform:
        return label_transform_pb2.ResolvedLabelTransform(
            label=self.to_proto(),
            tokens=self.tokens if self.vocabulary else (),
            depth_is_lower_bound=self.depth_is_lower_bound,
            frequencies_removed=self.frequencies_removed,
        )

    @staticmethod
    def from_resolved_proto(
        proto: label_transform_pb2.ResolvedLabelTransform,
    ) -> "ResolvedLabelTransform":
        # The sizes go round `LabelTransform`, which would refuse stored ones past the limit.
        sizes = {
            field.name: value for field, value in proto.label.ListFields() if field.name in _SIZES
        }
        rest = copy.deepcopy(proto.label)
        for name in _SIZES:
            rest.ClearField(name)
        return ResolvedLabelTransform.of(
            LabelTransform.from_proto(rest),
            **sizes,
            tokens=tuple(proto.tokens),
            depth_is_lower_bound=proto.depth_is_lower_bound,
            frequencies_removed=proto.frequencies_removed,
        )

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
    from tfx_bridge.compat.schemas import feature_specs
    from tfx_bridge.labels.schema import schema_depth
    from tfx_bridge.labels.vocabulary import read_tokens

    specs = feature_specs(schema)
    for argument in ("key", "mask_key"):
        name = getattr(label, argument)
        if name is not None and name not in specs:
            raise unknown_name(f"The label transform's {argument}", name, "features", specs)
    _check_feature_types(label, specs)

    tokens, counted = read_tokens(label, transform_output) if label.vocabulary else ((), False)
    resolved = ResolvedLabelTransform.of(label, tokens=tokens, frequencies_removed=counted)
    if label.positive_class is not None:
        resolved.id_of(label.positive_class)
    if label.vocabulary is None:
        depth = label.encoding != "identity" and not label.depth and schema_depth(schema, label.key)
        if label.is_of_any_item and (depth or 0) > MAX_DEPTH:
            return resolved
        check_depth(label.key, depth or 0, "its integer domain in the schema gives")
        return resolved.with_depth(depth) if depth else resolved
    if label.depth is None:
        check_depth(label.key, resolved.vocabulary_depth, "its vocabulary and other ids make")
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
    if spec.dtype.name == "string" and not label.has_names and label.prediction == "scores":
        raise BridgeError(
            f"Label {label.key!r} holds strings, so it needs vocabulary=: the vocab_filename of "
            "the Transform vocabulary whose order the model's classes follow. Or list them as "
            'class_names=. If the model gives strings too, set prediction="ids", or '
            'prediction="ranked_ids" for a list with the best first.'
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
