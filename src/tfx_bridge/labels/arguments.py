"""A label's arguments, checked. Code that reads labels needs no more than these."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

from tfx_bridge.errors import BridgeError

CHOICES = {"encoding": ("one_hot", "multi_hot", "identity"), "on_unknown": ("error", "skip")}
_NAMES = ("key", "vocabulary", "mask_key", "raw_key", "output_name")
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
            'top_k) or tft.hash_strings. For a quantity, set encoding="identity".'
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

    # Not fields here: `ResolvedLabelTransform` fills them in from a Transform run.
    is_resolved = False
    tokens = tuple[bytes, ...]()
    frequencies_removed = False
    depth_is_lower_bound = False

    def __post_init__(self) -> None:
        self._check_each_argument()
        self._check_combinations()
        # A stored label that is past the limit must still open.
        if not self.is_resolved:
            check_depth(self.key, self.depth or 0, "depth= asks for")
            around = self.id_offset + self.num_oov_buckets
            check_depth(self.key, around, "id_offset and num_oov_buckets ask for")

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(LabelArguments)
            if getattr(self, field.name) != field.default
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def arguments(self) -> dict[str, Any]:
        """Returns the constructor's arguments."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(LabelArguments)}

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
