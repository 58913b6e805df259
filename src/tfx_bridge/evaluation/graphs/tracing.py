"""Tells, without running a graph, how it computes a value and what data is built into that."""

import dataclasses
import hashlib
import itertools
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfx_bridge.evaluation.graphs.facts import CALLS, called_functions, functions_in
from tfx_bridge.evaluation.graphs.origins import Origin, Origins, Table, origins_after

_COPIES = ("Identity", "IdentityN", "PlaceholderWithDefault", "EnsureShape")
_TABLE_VALUES = (tf.int64, tf.string, tf.int32, tf.float32)
_INCIDENTAL_ATTRIBUTES = ("shared_name", "config_proto")


class BuiltIn(NamedTuple):
    """Data in a graph that another run of Transform, or an edit of its module, may change.

    `kind` is "table", "list" or "statistic". A table or list of the same `members` in another
    order has another `digest`.
    """

    kind: str
    digest: str
    members: str = ""


@dataclasses.dataclass(frozen=True)
class Trace:
    """How a value is computed. Values with equal digests are the same function of the inputs.

    Attributes:
        structure: The digest with the contents of lookup tables left out.
        inputs: The names of the inputs that it depends on.
        built_in: The lookup tables, lists of classes and results of analyzers that it uses.
        has_float: Whether a float constant is involved.
        origins: Where its columns come from.
        integer: Its value, if it is one constant integer.
    """

    digest: str
    structure: str
    inputs: frozenset[str] = frozenset()
    built_in: frozenset[BuiltIn] = frozenset()
    has_float: bool = False
    origins: Origins = dataclasses.field(default=(), compare=False)
    integer: int | None = dataclasses.field(default=None, compare=False)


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
    traces = {}
    for name, value in graph.structured_outputs.items():
        parts = [scope.trace(each.name) for each in tf.nest.flatten(value, True)]
        values = parts[1 if isinstance(value, tf.SparseTensor) else 0]
        traces[name] = dataclasses.replace(_combine("", parts), origins=values.origins)
    return traces


def built_into(model: Any) -> set[BuiltIn]:
    """Returns the tables, lists and captured constants of a loaded SavedModel."""
    parts = tf.train.TrackableView(model).descendants()
    functions = [*model.signatures.values()]
    functions += [each for part in parts for each in getattr(part, "concrete_functions", ())]
    variables = {id(part.handle) for part in parts if isinstance(part, tf.Variable)}
    tensors = [part.resource_handle for part in parts if hasattr(part, "resource_handle")]
    tensors += [each for function in functions for each in function.captured_inputs]
    distinct = {id(each): each for each in tensors if id(each) not in variables}
    found = {fact for each in distinct.values() for fact in _capture_trace(each).built_in}
    for function in model.signatures.values():
        graph = function.graph.as_graph_def()
        for body in (graph.node, *(each.node_def for each in graph.library.function)):
            nodes = {node.name: node for node in body}
            found.update(fact for node in body for fact in _lists_in(node, nodes))
    return found


def table_of(entries: Iterable[tuple[Any, Any]]) -> BuiltIn:
    """Integer keys are taken as their digits, which is how a vocabulary file has them."""
    pairs = sorted(
        (key if isinstance(key, bytes) else b"%d" % key, value) for key, value in entries
    )
    return BuiltIn("table", _hash(pairs), _hash([key for key, _ in pairs]))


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
        # Not by recursion: a graph that removes stop words one by one is thousands of nodes deep.
        stack, entered = [reference], set()
        while stack:
            name, *output = (top := stack[-1]).split(":")
            if name in self._known:
                self._traced[top] = self._known[name]
            if top in self._traced:
                stack.pop()
                continue
            node = self._nodes[name]
            waiting = [each for each in _data_inputs(node) if each not in self._traced]
            if not waiting:
                self._traced[top] = self._compute(node, output or ["0"])
            elif top in entered:
                self._traced[top] = _unreadable()  # A loop of TensorFlow 1.
            else:
                entered.add(top)
                stack += waiting
        return self._traced[reference]

    def _compute(self, node: Any, output: list[str]) -> Trace:
        references = _data_inputs(node)
        index = int(output[-1])
        if node.op in _COPIES:
            return self.trace(references[index])
        inputs = [self.trace(reference) for reference in references]
        if node.op in CALLS:
            if node.name not in self._calls:
                self._calls[node.name] = self._call(node.attr["f"].func.name, inputs)
            return self._calls[node.name][index]
        # A loop's or a branch's result is taken to depend on all its inputs and bodies.
        inputs += [trace for name in called_functions(node) for trace in self._call(name, None)]
        attributes = [
            (name, value.SerializeToString(deterministic=True))
            for name, value in sorted(node.attr.items())
            if name[0] != "_" and name not in _INCIDENTAL_ATTRIBUTES and not functions_in(value)
        ]
        if node.op == "LookupTableFindV2":
            # The value for a missing key is captured as an analyzer's result is.
            inputs[2] = dataclasses.replace(inputs[2], built_in=frozenset())
        trace = _combine(repr((node.op, output, attributes)), inputs)
        is_float = node.op == "Const" and tf.as_dtype(node.attr["dtype"].type).is_floating
        return dataclasses.replace(
            trace,
            built_in=trace.built_in | set(_lists_in(node, self._nodes)),
            has_float=trace.has_float or is_float,
            origins=origins_after(node, [t.origins for t in inputs], [t.integer for t in inputs]),
            integer=_integer_in(node),
        )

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
        frozenset().union(*(trace.built_in for trace in inputs)),
        any(trace.has_float for trace in inputs),
    )


def _capture_trace(tensor: tf.Tensor) -> Trace:
    """Transform's graph captures its tables and what its analyzers found, and no other constant."""
    if tensor.dtype != tf.resource:
        digest = _hash(tf.io.serialize_tensor(tensor).numpy())
        return _leaf(digest, built_in=frozenset([BuiltIn("statistic", digest)]))
    for keys, values in itertools.product((tf.string, tf.int64, tf.int32), _TABLE_VALUES):
        try:
            table = tf.raw_ops.LookupTableExportV2(table_handle=tensor, Tkeys=keys, Tvalues=values)
        except tf.errors.OpError:
            continue
        found = table_of(zip(*(column.numpy().tolist() for column in table), strict=True))
        origins = (Origin(table=Table(*table)),)
        return Trace(found.digest, "table", built_in=frozenset([found]), origins=origins)
    return _unreadable()


def _unreadable() -> Trace:
    """What cannot be read is equal to nothing."""
    return _leaf(digest := uuid.uuid4().hex, built_in=frozenset([BuiltIn("table", digest, digest)]))


def _integer_in(node: Any) -> int | None:
    if node.op != "Const" or (tensor := node.attr["value"].tensor).tensor_shape.dim:
        return None
    return int(tf.make_ndarray(tensor)) if tf.as_dtype(tensor.dtype).is_integer else None


def _data_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if not reference.startswith("^")]


def _lists_in(node: Any, nodes: Mapping[str, Any]) -> Iterator[BuiltIn]:
    """A constant list of strings, or one that ids are looked up in, does a vocabulary's work."""
    is_lookup = node.op == "GatherV2"
    source = nodes.get(node.input[0].split(":")[0]) if is_lookup else node
    if source is not None and source.op == "Const":
        tensor = source.attr["value"].tensor
        if is_lookup or tensor.dtype == tf.string.as_datatype_enum:
            values = tf.make_ndarray(tensor).reshape(-1).tolist()
            if len(values) > 1:
                yield BuiltIn("list", _hash(values), _hash(sorted(values)))


def _leaf(digest: str, **facts: Any) -> Trace:
    return Trace(digest, digest, **facts)


def _hash(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _input_traces(name: str, spec: tf.TypeSpec) -> list[Trace]:
    parts = range(len(tf.nest.flatten(spec, expand_composites=True)))
    inputs = frozenset([name])
    return [
        _leaf(f"input {name!r} {part}", inputs=inputs, origins=(Origin(inputs),)) for part in parts
    ]
