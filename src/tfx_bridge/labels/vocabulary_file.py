"""A vocabulary's file in a transform graph, and what the graph says about how to read it."""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.labels.arguments import MAX_DEPTH, LabelArguments, check_depth

_RECORDS = ".tfrecord.gz"
_GZIP_START = b"\x1f\x8b\x08"


class Columns(NamedTuple):
    """How a lookup table reads a text file, in the terms of `tf.lookup.TextFileInitializer`."""

    key: int
    value: int
    delimiter: bytes


class VocabularyFile(NamedTuple):
    """`is_own` is true of a user's file, and false of one that Transform has a name for."""

    entries: tuple[bytes, ...]
    is_own: bool
    tables: frozenset[Columns]


def read_vocabulary(label: LabelArguments, transform_output: Any) -> VocabularyFile:
    path, is_own = _find(label, transform_output)
    entries = tuple(itertools.islice(_entries(path), MAX_DEPTH + 1))
    check_depth(label.key, len(entries), f"vocabulary {label.vocabulary!r} has at least")
    tables = _text_tables(transform_output.transform_savedmodel_dir)
    name = path.rpartition("/")[2]
    return VocabularyFile(entries, is_own, frozenset(how for file, how in tables if file == name))


def _find(label: LabelArguments, transform_output: Any) -> tuple[str, bool]:
    graph, wanted = transform_output.transform_savedmodel_dir, str(label.vocabulary)
    folder = tf.io.gfile.join(graph, "assets")
    assets = tf.io.gfile.listdir(folder) if tf.io.gfile.exists(folder) else []
    named = _asset_map(graph)
    # SavedModel copies a user's file under its base name, and numbers a second of that name.
    own, name = set(assets) - set(named.values()), wanted.rpartition("/")[2]
    if wanted not in named and name in own:
        if f"{name}_1" in own:
            raise BridgeError(
                f"The vocabulary of label {label.key!r} may be either of two files that the "
                f"transform graph stores as {name!r} and '{name}_1'. Give it a name of its own."
            )
        return tf.io.gfile.join(folder, name), True
    if named.get(wanted) in assets:
        return tf.io.gfile.join(folder, named[wanted]), False
    if path := transform_output.vocabulary_file_by_name(wanted):
        return path, False
    names = [asset.removesuffix(_RECORDS) for asset in assets]
    raise unknown_name(f"The vocabulary of label {label.key!r}", wanted, "vocabularies", names)


def _asset_map(graph: str) -> dict[str, str]:
    path = tf.io.gfile.join(graph.rpartition("/")[0], "transformed_metadata", "asset_map")
    return json.loads(_read(path)) if tf.io.gfile.exists(path) else {}


def _entries(path: str) -> Iterator[bytes]:
    if _read(path, len(_GZIP_START)) == _GZIP_START:
        for block in tf.data.TFRecordDataset(path, "GZIP").batch(1 << 14):
            yield from block.numpy().tolist()
    else:
        with tf.io.gfile.GFile(path, "rb") as file:
            yield from (line.rstrip(b"\r\n") for line in file)


def _text_tables(graph: str) -> Iterator[tuple[str, Columns]]:
    """Yields each table that is filled from a text file, with the name of the file."""
    content = _read(tf.io.gfile.join(graph, "saved_model.pb"))
    model = saved_model_pb2.SavedModel.FromString(content).meta_graphs[0]
    objects = model.object_graph_def
    # A graph of TensorFlow 1 names the file in a constant, and one of 2 binds it to a function.
    constants = {
        node.name: text[0].decode(errors="replace").rpartition("/")[2]
        for node in model.graph_def.node
        if node.op == "Const" and (text := node.attr["value"].tensor.string_val)
    }
    scopes = [(model.graph_def.node, constants)]
    for function in model.graph_def.library.function:
        if function.signature.name in objects.concrete_functions:
            bound = objects.concrete_functions[function.signature.name].bound_inputs
            pairs = zip(reversed(function.signature.input_arg), reversed(bound), strict=False)
            files = {
                argument.name: model.asset_file_def[node.asset.asset_file_def_index].filename
                for argument, index in pairs
                if (node := objects.nodes[index]).HasField("asset")
            }
            scopes.append((function.node_def, files))
    for nodes, files in scopes:
        for node in nodes:
            if node.op.startswith("InitializeTableFromTextFile") and node.input[1] in files:
                key, value = node.attr["key_index"].i, node.attr["value_index"].i
                delimiter = node.attr["delimiter"].s if max(key, value) >= 0 else b""
                yield files[node.input[1]], Columns(key, value, delimiter or b"\t")


def _read(path: str, most_bytes: int = -1) -> bytes:
    with tf.io.gfile.GFile(path, "rb") as file:
        return bytes(file.read(most_bytes))
