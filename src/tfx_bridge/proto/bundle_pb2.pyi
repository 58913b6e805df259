from tfx_bridge.proto import label_transform_pb2 as _label_transform_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BundleManifest(_message.Message):
    __slots__ = ("format_version", "uri", "transform_graph_uri", "examples_uris", "labels", "splits", "checks", "grouped_by", "payload_format")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    URI_FIELD_NUMBER: _ClassVar[int]
    TRANSFORM_GRAPH_URI_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_URIS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    GROUPED_BY_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FORMAT_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    uri: str
    transform_graph_uri: str
    examples_uris: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.RepeatedCompositeFieldContainer[_label_transform_pb2.ResolvedLabelTransform]
    splits: _containers.RepeatedCompositeFieldContainer[SplitSummary]
    checks: _containers.RepeatedCompositeFieldContainer[BundleCheck]
    grouped_by: _containers.RepeatedScalarFieldContainer[str]
    payload_format: str
    def __init__(self, format_version: _Optional[int] = ..., uri: _Optional[str] = ..., transform_graph_uri: _Optional[str] = ..., examples_uris: _Optional[_Iterable[str]] = ..., labels: _Optional[_Iterable[_Union[_label_transform_pb2.ResolvedLabelTransform, _Mapping]]] = ..., splits: _Optional[_Iterable[_Union[SplitSummary, _Mapping]]] = ..., checks: _Optional[_Iterable[_Union[BundleCheck, _Mapping]]] = ..., grouped_by: _Optional[_Iterable[str]] = ..., payload_format: _Optional[str] = ...) -> None: ...

class SplitSummary(_message.Message):
    __slots__ = ("name", "shards", "label_counts", "record_sizes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    LABEL_COUNTS_FIELD_NUMBER: _ClassVar[int]
    RECORD_SIZES_FIELD_NUMBER: _ClassVar[int]
    name: str
    shards: _containers.RepeatedCompositeFieldContainer[ExampleShard]
    label_counts: _containers.RepeatedCompositeFieldContainer[LabelCounts]
    record_sizes: _containers.RepeatedCompositeFieldContainer[RecordSize]
    def __init__(self, name: _Optional[str] = ..., shards: _Optional[_Iterable[_Union[ExampleShard, _Mapping]]] = ..., label_counts: _Optional[_Iterable[_Union[LabelCounts, _Mapping]]] = ..., record_sizes: _Optional[_Iterable[_Union[RecordSize, _Mapping]]] = ...) -> None: ...

class RecordSize(_message.Message):
    __slots__ = ("size_bytes", "num_examples")
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    NUM_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    size_bytes: int
    num_examples: int
    def __init__(self, size_bytes: _Optional[int] = ..., num_examples: _Optional[int] = ...) -> None: ...

class ExampleShard(_message.Message):
    __slots__ = ("span_index", "name", "size_bytes", "num_examples", "compression")
    SPAN_INDEX_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    NUM_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    span_index: int
    name: str
    size_bytes: int
    num_examples: int
    compression: str
    def __init__(self, span_index: _Optional[int] = ..., name: _Optional[str] = ..., size_bytes: _Optional[int] = ..., num_examples: _Optional[int] = ..., compression: _Optional[str] = ...) -> None: ...

class LabelCounts(_message.Message):
    __slots__ = ("ids", "counts", "num_positions", "num_unknown", "is_continuous", "num_unlabelled")
    IDS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    NUM_POSITIONS_FIELD_NUMBER: _ClassVar[int]
    NUM_UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    IS_CONTINUOUS_FIELD_NUMBER: _ClassVar[int]
    NUM_UNLABELLED_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    counts: _containers.RepeatedScalarFieldContainer[int]
    num_positions: int
    num_unknown: int
    is_continuous: bool
    num_unlabelled: int
    def __init__(self, ids: _Optional[_Iterable[int]] = ..., counts: _Optional[_Iterable[int]] = ..., num_positions: _Optional[int] = ..., num_unknown: _Optional[int] = ..., is_continuous: bool = ..., num_unlabelled: _Optional[int] = ...) -> None: ...

class BundleCheck(_message.Message):
    __slots__ = ("name", "made", "detail")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MADE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    made: bool
    detail: str
    def __init__(self, name: _Optional[str] = ..., made: bool = ..., detail: _Optional[str] = ...) -> None: ...

class ModelRecord(_message.Message):
    __slots__ = ("format_version", "labels", "bundle_uri")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    BUNDLE_URI_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    labels: _containers.RepeatedCompositeFieldContainer[_label_transform_pb2.ResolvedLabelTransform]
    bundle_uri: str
    def __init__(self, format_version: _Optional[int] = ..., labels: _Optional[_Iterable[_Union[_label_transform_pb2.ResolvedLabelTransform, _Mapping]]] = ..., bundle_uri: _Optional[str] = ...) -> None: ...
