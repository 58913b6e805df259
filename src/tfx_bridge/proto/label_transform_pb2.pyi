from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LabelTransform(_message.Message):
    __slots__ = ("key", "encoding", "depth", "shape", "vocabulary", "id_offset", "num_oov_buckets", "ignore_id", "mask_key", "from_logits", "on_unknown", "raw_key", "output_name", "class_names", "prediction", "positive_class")
    class Encoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ONE_HOT: _ClassVar[LabelTransform.Encoding]
        MULTI_HOT: _ClassVar[LabelTransform.Encoding]
        IDENTITY: _ClassVar[LabelTransform.Encoding]
    ONE_HOT: LabelTransform.Encoding
    MULTI_HOT: LabelTransform.Encoding
    IDENTITY: LabelTransform.Encoding
    class OnUnknown(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ERROR: _ClassVar[LabelTransform.OnUnknown]
        SKIP: _ClassVar[LabelTransform.OnUnknown]
    ERROR: LabelTransform.OnUnknown
    SKIP: LabelTransform.OnUnknown
    class Prediction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SCORES: _ClassVar[LabelTransform.Prediction]
        IDS: _ClassVar[LabelTransform.Prediction]
        RANKED_IDS: _ClassVar[LabelTransform.Prediction]
    SCORES: LabelTransform.Prediction
    IDS: LabelTransform.Prediction
    RANKED_IDS: LabelTransform.Prediction
    KEY_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    VOCABULARY_FIELD_NUMBER: _ClassVar[int]
    ID_OFFSET_FIELD_NUMBER: _ClassVar[int]
    NUM_OOV_BUCKETS_FIELD_NUMBER: _ClassVar[int]
    IGNORE_ID_FIELD_NUMBER: _ClassVar[int]
    MASK_KEY_FIELD_NUMBER: _ClassVar[int]
    FROM_LOGITS_FIELD_NUMBER: _ClassVar[int]
    ON_UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    RAW_KEY_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_NAME_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAMES_FIELD_NUMBER: _ClassVar[int]
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_CLASS_FIELD_NUMBER: _ClassVar[int]
    key: str
    encoding: LabelTransform.Encoding
    depth: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    vocabulary: str
    id_offset: int
    num_oov_buckets: int
    ignore_id: int
    mask_key: str
    from_logits: bool
    on_unknown: LabelTransform.OnUnknown
    raw_key: str
    output_name: str
    class_names: _containers.RepeatedScalarFieldContainer[str]
    prediction: LabelTransform.Prediction
    positive_class: str
    def __init__(self, key: _Optional[str] = ..., encoding: _Optional[_Union[LabelTransform.Encoding, str]] = ..., depth: _Optional[int] = ..., shape: _Optional[_Iterable[int]] = ..., vocabulary: _Optional[str] = ..., id_offset: _Optional[int] = ..., num_oov_buckets: _Optional[int] = ..., ignore_id: _Optional[int] = ..., mask_key: _Optional[str] = ..., from_logits: bool = ..., on_unknown: _Optional[_Union[LabelTransform.OnUnknown, str]] = ..., raw_key: _Optional[str] = ..., output_name: _Optional[str] = ..., class_names: _Optional[_Iterable[str]] = ..., prediction: _Optional[_Union[LabelTransform.Prediction, str]] = ..., positive_class: _Optional[str] = ...) -> None: ...

class LabelTransformList(_message.Message):
    __slots__ = ("labels",)
    LABELS_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.RepeatedCompositeFieldContainer[LabelTransform]
    def __init__(self, labels: _Optional[_Iterable[_Union[LabelTransform, _Mapping]]] = ...) -> None: ...

class ResolvedLabelTransform(_message.Message):
    __slots__ = ("label", "tokens", "depth_is_lower_bound", "frequencies_removed")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    DEPTH_IS_LOWER_BOUND_FIELD_NUMBER: _ClassVar[int]
    FREQUENCIES_REMOVED_FIELD_NUMBER: _ClassVar[int]
    label: LabelTransform
    tokens: _containers.RepeatedScalarFieldContainer[bytes]
    depth_is_lower_bound: bool
    frequencies_removed: bool
    def __init__(self, label: _Optional[_Union[LabelTransform, _Mapping]] = ..., tokens: _Optional[_Iterable[bytes]] = ..., depth_is_lower_bound: bool = ..., frequencies_removed: bool = ...) -> None: ...
