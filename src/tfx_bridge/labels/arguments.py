"""A label's arguments, checked. Code that reads labels needs no more than these."""

import collections
import dataclasses
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from tfx_bridge.errors import BridgeError

CHOICES = {
    "encoding": ("one_hot", "multi_hot", "identity"),
    "on_unknown": ("error", "skip"),
    "prediction": ("scores", "ids", "ranked_ids"),
}
_NAMES = ("key", "vocabulary", "mask_key", "raw_key", "output_name", "positive_class")
_INTEGER_MINIMUMS = {"depth": 1, "id_offset": 0, "num_oov_buckets": 0, "ignore_id": -(2**63)}
OPTIONAL = ("depth", "ignore_id", "from_logits", *_NAMES[1:])
# Counts, weights and names are arrays of this length.
MAX_DEPTH = 2**24


def check_depth(key: str, depth: int, source: str) -> None:
    """Refuses a depth past the limit. `source` is the words that lead up to the number."""
    if depth > MAX_DEPTH:
        raise BridgeError(
            f"Label {key!r}: {source} {depth:,} classes, and the limit is {MAX_DEPTH:,}. Number "
            "the classes from 0 in Transform, with tft.compute_and_apply_vocabulary (and its "
            'top_k) or tft.hash_strings. For a quantity, set encoding="identity". For the '
            'items that a model retrieves, set prediction="ranked_ids".'
        )


@dataclasses.dataclass(frozen=True, repr=False)
class LabelArguments:
    """`LabelTransform` without its methods, which call code that must not import it back."""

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
    class_names: Sequence[str] | None = None
    prediction: str = "scores"
    positive_class: str | None = None

    # Not fields here: `ResolvedLabelTransform` fills them in from a Transform run. `tokens` are
    # the entries of the vocabulary, or the class_names.
    is_resolved = False
    tokens = tuple[bytes, ...]()
    frequencies_removed = False
    depth_is_lower_bound = False

    def __post_init__(self) -> None:
        if isinstance(self.positive_class, numbers.Integral):
            object.__setattr__(self, "positive_class", str(int(self.positive_class)))
        self._check_each_argument()
        if not self.is_resolved and self.class_names is not None:
            self._take_class_names(self.class_names)
        self._check_combinations()
        # A stored label that is past the limit must still open.
        if not self.is_resolved:
            check_depth(self.key, self.depth or 0, "depth= asks for")
            around = self.id_offset + self.num_oov_buckets
            check_depth(self.key, around, "id_offset and num_oov_buckets ask for")

    def __repr__(self) -> str:
        defaults = {field.name: field.default for field in dataclasses.fields(LabelArguments)}
        changed = (f"{k}={v!r}" for k, v in self.arguments().items() if v != defaults[k])
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        # Leaves behind what is cached on the instance: a lookup table cannot be pickled.
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return fields | {"tokens": self.tokens}

    @property
    def has_names(self) -> bool:
        """Whether a vocabulary or `class_names` gives strings their ids."""
        return self.vocabulary is not None or bool(self.tokens)

    @property
    def given_names(self) -> tuple[str, ...] | None:
        """The argument `class_names`. A resolved label has names without it, too."""
        is_given = self.tokens and self.vocabulary is None
        return tuple(token.decode() for token in self.tokens) if is_given else None

    @property
    def is_a_set(self) -> bool:
        """Whether a position has any number of ids, so that an unknown one leaves it counted."""
        return self.encoding == "multi_hot" or self.prediction == "ranked_ids"

    @property
    def is_of_any_item(self) -> bool:
        """Whether the label is an item of a catalogue whose size is neither known nor needed."""
        return self.prediction == "ranked_ids" and self.depth is None and not self.has_names

    def arguments(self) -> dict[str, Any]:
        """Returns the constructor's arguments, with `class_names` only if they were given."""
        names = (field.name for field in dataclasses.fields(LabelArguments))
        arguments = {name: getattr(self, name) for name in names if name != "class_names"}
        return arguments | ({"class_names": given} if (given := self.given_names) else {})

    def _take_class_names(self, given: Any) -> None:
        if isinstance(given, str | bytes | Set | Mapping) or not isinstance(given, Iterable):
            raise self._invalid(f"class_names must be a list, in the order of ids, not {given!r}.")
        names = tuple(given)
        for name in (name for name in names or [names] if not (isinstance(name, str) and name)):
            raise self._invalid(f"class_names must hold non-empty strings, not {name!r}.")
        for name in (name for name, count in collections.Counter(names).items() if count > 1):
            raise self._invalid(f"class_names has {name!r} twice. Give each class its own name.")
        if self.vocabulary is not None:
            raise self._invalid("vocabulary and class_names both name the classes. Give one.")
        if self.depth not in (None, len(names)):
            raise self._invalid(f"depth is {self.depth}, with {len(names)} class_names. Omit it.")
        if self.encoding == "identity" and len(names) != 2:
            raise self._invalid("an identity label takes two class_names, for 0 and for 1.")
        object.__setattr__(self, "class_names", tuple(map(str, names)))
        object.__setattr__(self, "tokens", tuple(name.encode() for name in names))
        object.__setattr__(self, "depth", len(names))

    def _check_each_argument(self) -> None:
        for name, value in self.arguments().items():
            if value is None and name in (*OPTIONAL, "shape"):
                continue
            if name in _NAMES and not (isinstance(value, str) and value):
                raise self._invalid(f"{name} must be a non-empty string, not {value!r}.")
            if name in CHOICES and value not in CHOICES[name]:
                raise self._invalid(f"{name} must be one of {CHOICES[name]}, not {value!r}.")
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
        if self.raw_key is not None and (self.from_logits or self.has_names):
            raise self._invalid("a regression target (raw_key) has no logits and no vocabulary.")
        if self.prediction != "scores" and self.from_logits:
            raise self._invalid(f"a model that gives {self.prediction} gives no logits.")
        if self.prediction != "scores" and self.encoding == "identity":
            raise self._invalid(f"{self.prediction} are classes or items. Leave encoding out.")
        if self.prediction == "ids" and self.encoding == "multi_hot":
            raise self._invalid('for several true items a row, set prediction="ranked_ids".')
        if self.positive_class is not None and (self.is_a_set or self.raw_key):
            raise self._invalid("positive_class is for a label of one class. Leave it out.")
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
