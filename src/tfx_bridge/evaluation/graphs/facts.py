"""What a function's graph says without being run: what it parses, ends in and allocates."""

import dataclasses
import enum
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from tfx_bridge.examples.example_format import TypedName

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# Transform saves its graph as a function of this name, which models that apply it then hold.
_TRANSFORM_FUNCTION = "__inference_pruned_"
# These pass on some or all of their first input's values.
_REARRANGEMENTS = (
    *("Identity", "EnsureShape", "StopGradient", "CheckNumerics", "Cast", "Reshape", "Squeeze"),
    *("ExpandDims", "Transpose", "Slice", "StridedSlice", "GatherV2"),
)
_LINEAR = ("BiasAdd", "MatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "Conv2D", "LogSoftmax")
# An op's first input of default values, and the types of the keys in its inputs from the third on.
_PARSERS = {
    "ParseExampleV2": (5, ("sparse_types", "Tdense", "ragged_value_types")),
    "ParseSequenceExampleV2": (
        9,
        (
            *("context_sparse_types", "Tcontext_dense", "context_ragged_value_types"),
            *(f"feature_list_{kind}_types" for kind in ("sparse", "dense", "ragged_value")),
        ),
    ),
}
_PARSES_RECORDS = re.compile("Parse.*Example|DecodeProto|PyFunc")
_READS_TEXT = re.compile(
    "^String|Regex|Unicode|^Decode|Substr|LookupTableFind|Tokenize|Fingerprint"
)
_LOOKUPS = ("ResourceGather", "GatherV2")
# An axis of unknown size is taken to have one step for each of this many bytes in a record.
_BYTES_A_STEP = 4
_MOST_ROWS_OF_UNKNOWN_SHAPE = 1024


class Ending(enum.Enum):
    """The last thing that is done to an output's values."""

    PROBABILITIES = enum.auto()  # A softmax or a sigmoid.
    LINEAR = enum.auto()
    NO_LOGIT = enum.auto()  # A logarithm or a tanh, which a sigmoid would not undo.
    UNKNOWN = enum.auto()


@dataclasses.dataclass(frozen=True)
class Parsing:
    """What a function does with serialized examples. `lists` are those of its features in steps."""

    features: frozenset[TypedName]
    required: frozenset[TypedName]
    applies_transform: bool
    lists: frozenset[TypedName] = frozenset()
    reads_plain_text: bool = False  # It parses no record, and does something else with strings.
    may_read_more: bool = False  # It reads records in some way that does not show the features.

    @property
    def all_features(self) -> frozenset[TypedName]:
        """All that a record must hold for it, or nothing if that is unknown."""
        return frozenset() if self.may_read_more else self.features


@dataclasses.dataclass(frozen=True)
class Footprint:
    """A row's share of the largest tensors that a call makes, hidden layers included.

    `by_unknown_axes[n]` is in bytes for each step of `n` axes that only the data can size.
    If there is any such axis, or a tensor that the graph does not show, it `is_estimate`.
    """

    by_unknown_axes: tuple[int, ...] = (0, 0, 0)
    is_estimate: bool = False

    def rows_within(self, max_bytes: int, record_bytes: int) -> int:
        steps = max(1, record_bytes // _BYTES_A_STEP)
        row_bytes = max(size * steps**axes for axes, size in enumerate(self.by_unknown_axes))
        rows = max(1, max_bytes // max(1, row_bytes))
        return int(min(rows, _MOST_ROWS_OF_UNKNOWN_SHAPE) if self.is_estimate else rows)


@dataclasses.dataclass(frozen=True)
class GraphFacts:
    parsing: Parsing
    endings: Mapping[str, Ending]
    footprint: Footprint


def read_graph(function: Any) -> GraphFacts:
    """Reads a concrete function whose outputs are a dict."""
    graph = function.graph.as_graph_def(add_shapes=True)
    library = {each.signature.name: each for each in graph.library.function}
    reached = {"": _by_name(graph.node)}
    for nodes in (bodies := list(reached.values())):
        for name in {n for node in nodes.values() for n in called_functions(node)}:
            if name in library and name not in reached:
                reached[name] = _by_name(library[name].node_def)
                bodies.append(reached[name])
    every_node = [(node, nodes) for nodes in bodies for node in nodes.values()]
    features = [each for node, nodes in every_node for each in _parsed_features(node, nodes)]
    parsing = Parsing(
        frozenset(feature for feature, _, _ in features),
        frozenset(feature for feature, required, _ in features if required),
        any(name.startswith(_TRANSFORM_FUNCTION) for name in reached),
        frozenset(feature for feature, _, is_list in features if is_list),
        any(_reads_text(node) for node, _ in every_node)
        and not any(_PARSES_RECORDS.search(node.op) for node, _ in every_node),
        any(_hides_features(*each) for each in every_node),
    )
    outputs = tf.nest.pack_sequence_as(function.structured_outputs, function.outputs, True)
    endings = {
        name: _ending(output.name, reached[""], {}, library)
        for name, output in outputs.items()
        if isinstance(output, tf.Tensor)
    }
    return GraphFacts(parsing, endings, footprint_of(node for node, _ in every_node))


def attribute(node: Any, name: str) -> Any:
    """Unlike `node.attr[name]`, this does not add one that is missing."""
    return node.attr.get(name, tf.compat.v1.AttrValue())


def constant_in(nodes: Mapping[str, Any], tensor: str) -> list[Any] | None:
    node = nodes.get(tensor.partition(":")[0])
    if node is None or node.op != "Const":
        return None
    return tf.make_ndarray(node.attr["value"].tensor).reshape(-1).tolist()


def functions_in(value: Any) -> list[str]:
    return [function.name for function in (value.func, *value.list.func) if function.name]


def called_functions(node: Any) -> list[str]:
    return [name for _, value in sorted(node.attr.items()) for name in functions_in(value)]


def _parsed_features(node: Any, nodes: Mapping[str, Any]) -> Iterator[tuple[TypedName, bool, bool]]:
    """Yields each feature that an op parses, whether it fails without it, and if it is in steps."""

    def constant(position: int) -> list[Any] | None:
        return constant_in(nodes, node.input[position])

    first_default, attributes = _PARSERS.get(node.op, (0, ()))
    for position, types in enumerate(attributes, 2):
        keys = zip(constant(position) or (), node.attr[types].list.type, strict=False)
        for index, (key, dtype) in enumerate(keys):
            required = position == 3 and constant(first_default + index) == []
            yield (key.decode(), tf.as_dtype(dtype).name), required, position > 4


def _hides_features(node: Any, nodes: Mapping[str, Any]) -> bool:
    if node.op not in _PARSERS:
        return bool(_PARSES_RECORDS.search(node.op))
    count = sum(len(node.attr[types].list.type) for types in _PARSERS[node.op][1])
    return count != len(list(_parsed_features(node, nodes)))


def _reads_text(node: Any) -> bool:
    compares = (
        node.op in ("Equal", "NotEqual") and attribute(node, "T").type == tf.string.as_datatype_enum
    )
    return compares or bool(_READS_TEXT.search(node.op))


def _by_name(nodes: Any) -> dict[str, Any]:
    return {node.name: node for node in nodes}


def _ending(
    reference: str,
    nodes: Mapping[str, Any],
    arguments: Mapping[str, Callable[[], Ending]],
    library: Mapping[str, Any],
) -> Ending:
    name, *output = reference.split(":")
    if name in arguments:
        return arguments[name]()
    node, index = nodes[name], int(output[-1]) if output else 0
    inputs = [functools.partial(_ending, each, nodes, arguments, library) for each in node.input]
    if node.op in CALLS:
        called = library[node.attr["f"].func.name]
        passed = dict(zip((each.name for each in called.signature.input_arg), inputs, strict=False))
        result = called.ret[called.signature.output_arg[index].name]
        return _ending(result, _by_name(called.node_def), passed, library)
    if node.op in _REARRANGEMENTS or node.op == "IdentityN":
        return inputs[index]()
    if node.op in ("Softmax", "Sigmoid"):
        return Ending.PROBABILITIES
    if node.op in ("Log", "Tanh"):
        return Ending.NO_LOGIT
    adds_bias = node.op in ("Add", "AddV2") and inputs[0]() is Ending.LINEAR
    return Ending.LINEAR if adds_bias or node.op in _LINEAR else Ending.UNKNOWN


def footprint_of(nodes: Iterator[Any]) -> Footprint:
    largest, is_estimate = [0, 0, 0], False
    for node in nodes:
        is_estimate |= node.op == "XlaCallModule"
        for shape in attribute(node, "_output_shapes").list.shape:
            sizes = [dim.size for dim in shape.dim]
            is_estimate |= shape.unknown_rank or sizes.count(-1) > 1
            # One unknown axis is the batch's, but a lookup may have joined the rows' tokens in it.
            unknown = sizes.count(-1) + (node.op in _LOOKUPS and len(sizes) == 2 and sizes[0] < 0)
            if unknown:
                axes = min(unknown - 1, 2)
                largest[axes] = max(largest[axes], 4 * math.prod(n for n in sizes if n >= 0))
    return Footprint(tuple(largest), is_estimate)
