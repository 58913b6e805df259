"""A concrete function with its calls written out, of which parts can be made into new functions.

The new ones use the same variables and tables, so nothing is frozen or copied. A tensor is named
as in a `FunctionDef`: "node:output:index", or an argument's bare name.
"""

import copy
import itertools
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.graphs.facts import CALLS, attribute, called_functions

AttrValue = tf.compat.v1.AttrValue
_SHAPES = "_output_shapes"
_CHECKS = ("Assert", "CheckNumerics", "CheckNumericsV2")


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def operands(node: Any) -> list[str]:
    return [each for each in node.input if not each.startswith("^")]


class FlatFunction:
    """`outputs` has the tensor of each dense output, and `inputs` the arguments that rows feed."""

    def __init__(self, function: Any) -> None:
        graph = function.graph.as_graph_def(add_shapes=True)
        self._library = {each.signature.name: each for each in graph.library.function}
        self._function, self._definition = function, copy.deepcopy(function.function_def)
        shapes = {node.name: attribute(node, _SHAPES) for node in graph.node}
        for node in self._definition.node_def:
            node.attr[_SHAPES].list.shape.extend(shapes[node.name].list.shape)
        self._numbers = itertools.count()
        self._aliases: dict[str, str] = {}
        self.nodes: dict[str, Any] = {}
        arguments = [each.name for each in self._definition.signature.input_arg]
        self.inputs = arguments[: len(arguments) - len(function.captured_inputs)]
        self._specs = tf.nest.flatten(function.structured_input_signature[1])
        results = self._write_out(self._definition, arguments)
        for node in self.nodes.values():
            node.input[:] = [*map(self._resolved, operands(node)), *self._waits_for(node)]
        tensors = dict(zip(map(id, function.outputs), map(self._resolved, results), strict=True))
        outputs = tf.nest.pack_sequence_as(function.structured_outputs, function.outputs, True)
        self.outputs = {name: tensors[id(t)] for name, t in outputs.items() if id(t) in tensors}

    def _write_out(self, definition: Any, arguments: Sequence[str]) -> list[str]:
        prefix, signature = f"call{next(self._numbers)}.", definition.signature
        names = (prefix + each.name for each in signature.input_arg)
        self._aliases.update(zip(names, arguments, strict=True))
        for node in map(copy.deepcopy, definition.node_def):
            node.name = prefix + node.name
            node.input[:] = [
                f"^{prefix}{each[1:]}" if each[0] == "^" else prefix + each for each in node.input
            ]
            node.attr.pop("_class", None)  # It names a node by its old name.
            results = operands(node) if node.op == "IdentityN" else None
            if node.op in CALLS and not attribute(node, "_XlaMustCompile").b:
                results = self._write_out(self._library[node.attr["f"].func.name], operands(node))
            if results is None:
                self.nodes[node.name] = node
            for index, result in enumerate(results or ()):
                self._aliases[f"{node.name}:output:{index}"] = result
        return [prefix + definition.ret[each.name] for each in signature.output_arg]

    def _resolved(self, tensor: str) -> str:
        while tensor in self._aliases:
            tensor = self._aliases[tensor]
        return tensor

    def _waits_for(self, node: Any) -> list[str]:
        """Reading a variable that is also looked up in copies it, so no node waits for that."""
        others = (self.nodes.get(each[1:]) for each in node.input if each[0] == "^")
        return [f"^{each.name}" for each in others if each and each.op != "ReadVariableOp"]

    def shape(self, tensor: str) -> tf.TensorShape:
        """What the graph says of the output of a node that has one."""
        node = self.nodes.get(node_name(tensor))
        shapes = attribute(node, _SHAPES).list.shape if node else ()
        return tf.TensorShape(shapes[-1] if shapes else None)

    def upstream(self, tensors: Iterable[str], *, data_only: bool = False) -> set[str]:
        """Returns the names of the nodes and arguments that it takes to make `tensors`."""
        found: set[str] = set()
        waiting = list(tensors)
        while waiting:
            if (name := node_name(waiting.pop())) not in found:
                found.add(name)
                if node := self.nodes.get(name):
                    waiting += operands(node) if data_only else node.input
        return found

    def with_bodies(self, names: Iterable[str]) -> Iterator[Any]:
        """Yields these nodes, and those in the loops and branches that they run."""
        waiting, seen = [self.nodes[name] for name in names if name in self.nodes], set[str]()
        while waiting:
            yield (node := waiting.pop())
            for name in set(called_functions(node)) - seen:
                seen.add(name)
                waiting += self._library[name].node_def

    def checks(self) -> list[str]:
        """The nodes that can refuse a row, whether or not any output waits for them."""
        return [n for n in self.nodes if any(e.op in _CHECKS for e in self.with_bodies([n]))]

    def add(self, op: str, inputs: Sequence[str], output: str = "output", **attrs: Any) -> str:
        node = tf.compat.v1.NodeDef(name=f"added_{next(self._numbers)}", op=op, input=inputs)
        for name, value in attrs.items():
            node.attr[name].CopyFrom(value)
        self.nodes[node.name] = node
        return f"{node.name}:{output}:0"

    def add_constant(self, value: np.ndarray) -> str:
        tensor = tf.make_tensor_proto(value)
        return self.add(
            "Const", [], value=AttrValue(tensor=tensor), dtype=AttrValue(type=tensor.dtype)
        )

    def feed(self, specs: Mapping[str, tf.TensorSpec]) -> None:
        """Makes these tensors its inputs, in place of the old ones."""
        names = {tensor: f"fed_{index}" for index, tensor in enumerate(specs)}
        gone = {f"^{node_name(tensor)}" for tensor in specs}
        for node in self.nodes.values():
            node.input[:] = [names.get(each, each) for each in node.input if each not in gone]
        self.outputs = {name: names.get(each, each) for name, each in self.outputs.items()}
        arguments = self._definition.signature.input_arg
        del arguments[: len(self.inputs)]
        for index, (tensor, spec) in enumerate(specs.items()):
            argument = type(self._definition.signature).ArgDef(name=names[tensor])
            argument.type = spec.dtype.as_datatype_enum
            arguments.insert(index, argument)
        self.inputs, self._specs = list(names.values()), list(specs.values())

    def function_of(
        self, outputs: Mapping[str, tuple[str, tf.DType]], checks: Collection[str] = ()
    ) -> Callable[..., dict[str, tf.Tensor]]:
        """Returns a function of the signature's inputs that runs only what `outputs` need."""
        graph = tf.compat.v1.GraphDef()
        made = graph.library.function.add()
        made.signature.name, made.signature.is_stateful = f"part_{uuid.uuid4().hex}", True
        needed = self.upstream([*(tensor for tensor, _ in outputs.values()), *checks])
        made.node_def.extend(node for name, node in self.nodes.items() if name in needed)
        arguments = self._definition.signature.input_arg
        used = [index for index, each in enumerate(arguments) if each.name in needed]
        made.signature.input_arg.extend(arguments[index] for index in used)
        for index, (tensor, dtype) in enumerate(outputs.values()):
            sources = [tensor, *(f"^{name}" for name in checks)]
            last = made.node_def.add(name=f"last_{index}", op="Identity", input=sources)
            last.attr["T"].type = dtype.as_datatype_enum
            made.signature.output_arg.add(name=f"result_{index}", type=dtype.as_datatype_enum)
            made.ret[f"result_{index}"] = f"{last.name}:output:0"
        specs = self._specs if needed & set(self.inputs) else []
        captured = self._function.captured_inputs
        skipped = [None] * (len(self.inputs) - len(specs))

        def call(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            tf.graph_util.import_graph_def(graph)
            given = [*inputs, *skipped, *captured]
            results = tf.raw_ops.StatefulPartitionedCall(
                args=[given[index] for index in used],
                Tout=[dtype for _, dtype in outputs.values()],
                f=tf.compat.v1.NameAttrList(name=made.signature.name),
            )
            return dict(zip(outputs, results, strict=True))

        # Unlike tf.function, this makes what it imports known to the runtime.
        concrete = tf.compat.v1.wrap_function(call, specs)
        return lambda **inputs: concrete(*tf.nest.flatten(inputs)[: len(specs)])
