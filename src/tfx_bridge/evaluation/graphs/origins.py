"""Follows, through a graph, which raw features each column comes from and what its ids name."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

# Their results hold none of their inputs' values.
_SHAPES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "LookupTableSizeV2")
# A column of their results need not come from the same column of their inputs.
_MIXING = ("MatMul", "BatchMatMulV2", "Einsum", "Transpose", "ReverseV2", "Roll", "TopKV2")
_GATHERS = ("GatherV2", "GatherNd", "RaggedGather")
# An id that goes through them keeps its meaning. After OneHot it is a column's number.
_MOVING = (
    *("Reshape", "Squeeze", "ExpandDims", "Cast", "OneHot", "Max", "Select", "SelectV2"),
    *("Slice", "StridedSlice", "Split", "SplitV", "Unpack", "Pack", "ConcatV2", "Pad", "PadV2"),
    *("SparseToDense", "SparseReorder", "SparseSlice", "SparseFillEmptyRows"),
    *("RaggedTensorToTensor", "RaggedTensorToSparse"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """The contents of a lookup table, as tensors."""

    keys: Any
    values: Any

    @functools.cached_property
    def tokens(self) -> dict[int, bytes] | None:
        """The key of each id, if it is a vocabulary."""
        keys = (k if isinstance(k, bytes) else b"%d" % k for k in self.keys.numpy().tolist())
        tokens = dict(zip(self.values.numpy().tolist(), keys, strict=True))
        return tokens if self.values.dtype.is_integer and len(tokens) == len(self.keys) else None


class Origin(NamedTuple):
    """With a `table`, a column holds its ids plus `offset`."""

    inputs: frozenset[str] = frozenset()
    table: Table | None = None
    offset: int = 0


# One for a whole tensor, or one for each tensor that was stacked to make it. A constant has none.
Origins = tuple[Origin, ...]


def origins_after(node: Any, inputs: Sequence[Origins], integers: Sequence[int | None]) -> Origins:
    """Returns those of a node's result. `integers` has each input that is a constant integer."""
    if node.op in _SHAPES:
        return ()
    if node.op == "LookupTableFindV2":
        return tuple(Origin(each.inputs, joined(inputs[0]).table) for each in inputs[1])
    if node.op in ("Pack", "ConcatV2"):
        axis = node.attr["axis"].i if node.op == "Pack" else integers[-1]
        if axis in (1, -1):
            return tuple(origin for each in inputs for origin in each)
    if node.op in ("Add", "AddV2") and (added := [n for n in integers if n is not None]):
        return tuple(o._replace(offset=o.offset + added[0]) for each in inputs for o in each)

    moved = 1 if node.op in _GATHERS else len(inputs) * (node.op in _MOVING)
    inputs = [*inputs[:moved], *(tuple(Origin(o.inputs) for o in each) for each in inputs[moved:])]
    if not (inputs := list(filter(None, inputs))):
        return ()
    width = max(map(len, inputs))
    if node.op in (*_MIXING, *_GATHERS) or any(1 < len(each) < width for each in inputs):
        return (joined([origin for each in inputs for origin in each]),)
    return tuple(joined([each[at % len(each)] for each in inputs]) for at in range(width))


def joined(origins: Sequence[Origin]) -> Origin:
    """Returns the origin of values that may have any of these."""
    ids = {(each.table, each.offset) for each in origins if each.table}
    inputs = frozenset().union(*(each.inputs for each in origins))
    return Origin(inputs, *ids.pop()) if len(ids) == 1 else Origin(inputs)
