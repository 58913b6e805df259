"""What a Trainer or Tuner is given beyond its stock inputs, and how its function sees it."""

import json
from collections.abc import Mapping, Sequence
from itertools import filterfalse
from typing import Any

from google.protobuf import json_format
from tfx import v1 as tfx

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle, pushed
from tfx_bridge.bundle.statistics import read_statistics
from tfx_bridge.compat.components import Artifacts, ValueArtifact, single
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import layout
from tfx_bridge.storage.shards import real_path

BUNDLE = "bundle"
STATISTICS_INPUTS = ("post_transform_stats", "pre_transform_stats")
# A JSON list. Vertex AI leaves out an input that is empty, and run_fn should still find its name.
EXTRA_INPUT_NAMES = "extra_input_names"

_STOCK_INPUTS = ("examples", "transform_graph", "schema", "base_model")
_TRAINER_INPUTS = ("hyperparameters", "statistics")


class TrainingInputs:
    """The inputs of one Trainer or Tuner execution."""

    def __init__(self, input_dict: Artifacts, exec_properties: Mapping[str, Any]) -> None:
        self._inputs = {
            key: list(filterfalse(pushed.is_absent, artifacts))
            for key, artifacts in input_dict.items()
        }
        self._properties = exec_properties
        self._extra_names = self._find_extra_names()
        self.bundle = self._open_bundle()

    def stock_inputs(self) -> dict[str, list[Any]]:
        """Returns the inputs for a stock executor, with the bundle standing in for absent ones."""
        inputs = {key: value for key, value in self._inputs.items() if key not in self._extra_names}
        if self.bundle is None:
            if not inputs.get("examples"):
                raise BridgeError(
                    "There is nothing to train on: neither `bundle` nor `examples` holds an "
                    "artifact. Run the component that produces it first."
                )
            return inputs
        types = tfx.types.standard_artifacts
        if not inputs.get("examples"):
            self._check_splits(self.bundle)
            inputs["examples"] = [_at(types.Examples, uri) for uri in self.bundle.examples_uris]
            for examples in inputs["examples"]:
                examples.split_names = json.dumps(self.bundle.splits)
                examples.set_string_custom_property("payload_format", self.bundle.payload_format)
        if not inputs.get("transform_graph"):
            inputs["transform_graph"] = [_at(types.TransformGraph, self.bundle.transform_graph_uri)]
        if not inputs.get("schema"):
            schema = storage.join(self.bundle.uri, layout.BUNDLE_SCHEMA)
            inputs["schema"] = [_at(types.Schema, storage.parent(schema))]
        return inputs

    def add_to(self, fn_args: Any) -> None:
        """Sets the attributes that `run_fn` and `tuner_fn` have in common."""
        fn_args.bundle = self.bundle
        if self.bundle is not None:
            fn_args.train_files = _counted_only(fn_args.train_files, self.bundle)
            fn_args.eval_files = _counted_only(fn_args.eval_files, self.bundle)
        for key in STATISTICS_INPUTS:
            artifact = single(self._inputs, key)
            setattr(fn_args, key, None if artifact is None else read_statistics(artifact.uri))
        fn_args.extra_inputs = {name: self._inputs.get(name, []) for name in self._extra_names}
        for artifacts in fn_args.extra_inputs.values():
            for artifact in artifacts:
                # Not every runner reads the `value` of an Integer, a String and the like.
                if isinstance(artifact, ValueArtifact):
                    artifact.read()

    def _find_extra_names(self) -> list[str]:
        if names := self._properties.get(EXTRA_INPUT_NAMES):
            return list(json.loads(names))
        # The executor was given to another component. TFX's own hidden inputs start with "_".
        known = (BUNDLE, *STATISTICS_INPUTS, *_STOCK_INPUTS, *_TRAINER_INPUTS)
        return [key for key in self._inputs if key not in known and not key.startswith("_")]

    def _open_bundle(self) -> Bundle | None:
        artifact = single(self._inputs, BUNDLE)
        if artifact is None:
            return None
        bundle = Bundle.load(artifact.uri)
        # A file that was added since is no reason to stop: `add_to` keeps it out.
        bundle.check_files(allow_added=True)
        graph = single(self._inputs, "transform_graph")
        if graph is not None and storage.location(graph) != bundle.transform_graph_uri:
            raise BridgeError(
                f"transform_graph is {graph.uri}, but the bundle was made from "
                f"{bundle.transform_graph_uri}. Leave transform_graph out: the bundle has it."
            )
        splits = self._splits("train_args")
        fits = splits and set(splits) <= set(bundle.splits)
        return bundle.with_train_splits(*splits) if fits else bundle

    def _check_splits(self, bundle: Bundle) -> None:
        for argument, default in (("train_args", "train"), ("eval_args", "eval")):
            for split in self._splits(argument) or [default]:
                if split not in bundle.splits:
                    raise BridgeError(
                        f"The bundle has no split {split!r}. Set {argument}.splits to some of "
                        f"its splits: {list(bundle.splits)}."
                    )

    def _splits(self, argument: str) -> list[str]:
        args = tfx.proto.TrainArgs() if argument == "train_args" else tfx.proto.EvalArgs()
        text = self._properties.get(argument) or "{}"
        return list(json_format.Parse(text, args, ignore_unknown_fields=True).splits)


def _counted_only(patterns: Sequence[str], bundle: Bundle) -> list[str]:
    """Narrows each of TFX's patterns that takes all of a folder of the bundle's."""
    folders = {
        real_path(layout.split_folder(uri, split)): (split, span)
        for span, uri in enumerate(bundle.examples_uris)
        for split in bundle.splits
    }
    narrowed = []
    for pattern in patterns:
        found = folders.get(real_path(storage.location(pattern.removesuffix("/*"))))
        narrowed.append(bundle.file_patterns(found[0])[found[1]] if found else pattern)
    return narrowed


def _at(artifact_type: Any, uri: str) -> Any:
    artifact = artifact_type()
    artifact.uri = uri
    return artifact
