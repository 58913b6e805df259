"""Reads TensorFlow graphs without running them: what they parse, and how they compute a value."""

import dataclasses
import hashlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.examples.example_format import TypedName

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_COPIES = ("Identity", "IdentityN", "PlaceholderWithDefault", "EnsureShape")
_INCIDENTAL_ATTRIBUTES = ("shared_name", "config_proto")
# Transform saves its graph as a function of this name, which models that apply it then hold.
_TRANSFORM_FUNCTION = "__inference_pruned_"


@dataclasses.dataclass(frozen=True)
class Trace:
    """How a value is computed. Values with equal digests are the same function of the inputs.

    Attributes:
        structure: The digest with the contents of lookup tables left out.
        inputs: The names of the inputs that it depends on.
        has_table, has_float: Whether a lookup table or a float constant is involved. These are
            the forms in which Transform's analyzers leave what they learned from the data.
    """

    digest: str
    structure: str
    inputs: frozenset[str] = frozenset()
    has_table: bool = False
    has_float: bool = False


@dataclasses.dataclass(frozen=True)
class Parsing:
    """What a function does with serialized examples."""

    features: frozenset[TypedName]
    required: frozenset[TypedName]
    applies_transform: bool


def describe_parsing(function: Any) -> Parsing:
    graph = function.graph.as_graph_def()
    functions = {each.signature.name: each for each in graph.library.function}
    reached: set[str] = set()
    features: dict[TypedName, bool] = {}
    bodies = [graph.node]
    for body in bodies:
        nodes = {node.name: node for node in body}
        for node in body:
            if node.op == "ParseExampleV2":
                features.update(_parsed_features(node, nodes))
            for name in (set(_called_functions(node)) & functions.keys()) - reached:
                reached.add(name)
                bodies.append(functions[name].node_def)
    return Parsing(
        frozenset(features),
        frozenset(feature for feature, required in features.items() if required),
        any(name.startswith(_TRANSFORM_FUNCTION) for name in reached),
    )


def trace_outputs(function: Any) -> dict[str, Trace]:
    """Traces each output of a concrete function from a dict of tensors to a dict of tensors."""
    graph = function.graph
    (specs,), _ = function.structured_input_signature
    parts = [trace for name in sorted(specs) for trace in _input_traces(name, specs[name])]
    known = {tensor.op.name: trace for tensor, trace in zip(graph.inputs, parts, strict=False)}
    known.update({inner.op.name: _capture_trace(outer) for outer, inner in graph.captures})
    definition = graph.as_graph_def()
    library = {each.signature.name: each for each in definition.library.function}
    scope = _Scope(definition.node, known, library)
    return {
        name: _combine("", [scope.trace(t.name) for t in tf.nest.flatten(value, True)])
        for name, value in graph.structured_outputs.items()
    }


def untouched_trace(name: str, spec: tf.TypeSpec) -> Trace:
    """The trace of an output that is just the input `name`."""
    return _combine("", _input_traces(name, spec))


class _Scope:
    """The nodes of a graph, or of one call of a function."""

    def __init__(self, nodes: Any, known: dict[str, Trace], library: Mapping[str, Any]) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._known = known
        self._library = library
        self._traced: dict[str, Trace] = {}
        self._calls: dict[str, list[Trace]] = {}

    def trace(self, reference: str) -> Trace:
        """`reference` is "node", "node:index", or within a function "node:output:index"."""
        name, *output = reference.split(":")
        if name in self._known:
            return self._known[name]
        if reference not in self._traced:
            self._traced[reference] = self._compute(self._nodes[name], output or ["0"])
        return self._traced[reference]

    def _compute(self, node: Any, output: list[str]) -> Trace:
        references = [reference for reference in node.input if not reference.startswith("^")]
        index = int(output[-1])
        if node.op in _COPIES:
            return self.trace(references[index])
        inputs = [self.trace(reference) for reference in references]
        if node.op in _CALLS:
            if node.name not in self._calls:
                self._calls[node.name] = self._call(node.attr["f"].func.name, inputs)
            return self._calls[node.name][index]
        # A loop's or a branch's result is taken to depend on all its inputs and bodies.
        inputs += [trace for name in _called_functions(node) for trace in self._call(name, None)]
        attributes = [
            (name, value.SerializeToString(deterministic=True))
            for name, value in sorted(node.attr.items())
            if name[0] != "_" and name not in _INCIDENTAL_ATTRIBUTES and not _functions(value)
        ]
        trace = _combine(repr((node.op, output, attributes)), inputs)
        is_float = node.op == "Const" and tf.as_dtype(node.attr["dtype"].type).is_floating
        return dataclasses.replace(trace, has_float=trace.has_float or is_float)

    def _call(self, name: str, inputs: Sequence[Trace] | None) -> list[Trace]:
        function = self._library[name]
        names = [argument.name for argument in function.signature.input_arg]
        inputs = inputs or [_leaf(f"argument {index}") for index in range(len(names))]
        scope = _Scope(function.node_def, dict(zip(names, inputs, strict=True)), self._library)
        return [scope.trace(function.ret[each.name]) for each in function.signature.output_arg]


def _combine(operation: str, inputs: Sequence[Trace]) -> Trace:
    return Trace(
        _hash(operation, [trace.digest for trace in inputs]),
        _hash(operation, [trace.structure for trace in inputs]),
        frozenset().union(*(trace.inputs for trace in inputs)),
        any(trace.has_table for trace in inputs),
        any(trace.has_float for trace in inputs),
    )


def _capture_trace(tensor: tf.Tensor) -> Trace:
    if tensor.dtype != tf.resource:
        return _leaf(
            _hash(tf.io.serialize_tensor(tensor).numpy()), has_float=tensor.dtype.is_floating
        )
    for keys, values in ((tf.string, tf.int64), (tf.int64, tf.int64), (tf.int64, tf.string)):
        try:
            table = tf.raw_ops.LookupTableExportV2(table_handle=tensor, Tkeys=keys, Tvalues=values)
        except tf.errors.OpError:
            continue
        entries = sorted(zip(*(column.numpy().tolist() for column in table), strict=True))
        return Trace(_hash(entries), "table", has_table=True)
    # A resource that cannot be read is equal to nothing.
    return _leaf(uuid.uuid4().hex, has_table=True, has_float=True)


def _leaf(digest: str, **facts: Any) -> Trace:
    return Trace(digest, digest, **facts)


def _hash(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _input_traces(name: str, spec: tf.TypeSpec) -> list[Trace]:
    parts = range(len(tf.nest.flatten(spec, expand_composites=True)))
    return [_leaf(f"input {name!r} {part}", inputs=frozenset([name])) for part in parts]


def _functions(attribute: Any) -> list[str]:
    return [function.name for function in (attribute.func, *attribute.list.func) if function.name]


def _called_functions(node: Any) -> list[str]:
    return [name for _, value in sorted(node.attr.items()) for name in _functions(value)]


def _parsed_features(node: Any, nodes: Mapping[str, Any]) -> Iterator[tuple[TypedName, bool]]:
    """Yields each feature of a ParseExampleV2 op, and whether parsing fails without it."""

    def constant(position: int) -> list[Any] | None:
        source = nodes.get(node.input[position].split(":")[0])
        if source is None or source.op != "Const":
            return None
        return tf.make_ndarray(source.attr["value"].tensor).reshape(-1).tolist()

    for position, types in ((2, "sparse_types"), (3, "Tdense"), (4, "ragged_value_types")):
        keys = zip(constant(position) or (), node.attr[types].list.type, strict=False)
        for index, (key, dtype) in enumerate(keys):
            required = types == "Tdense" and constant(5 + index) == []
            yield (key.decode(), tf.as_dtype(dtype).name), required
