"""A signature of a SavedModel, and the two ways to feed it: with examples, or with tensors."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource, describe
from tfx_bridge.evaluation.graphs.facts import Ending, Footprint
from tfx_bridge.evaluation.graphs.signature import Signature
from tfx_bridge.evaluation.graphs.transform_graph import typed_names
from tfx_bridge.evaluation.job import MissingFeature
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.models.model import Model, Output, as_output
from tfx_bridge.examples.example_format import FeatureValues, TypedName
from tfx_bridge.examples.sequence_example import TFSequenceExample
from tfx_bridge.examples.tf_example import TFExample
from tfx_bridge.labels.lists import densify


@dataclasses.dataclass(frozen=True)
class SignatureModel(Model):
    signature: Signature

    @property
    def outputs(self) -> Mapping[str, tf.TensorSpec]:
        return self.signature.output_specs

    @property
    def footprint(self) -> Footprint:
        return self.signature.footprint

    @property
    def batch_size(self) -> int | None:
        return self.signature.batch_size

    def ending(self, output: str) -> Ending:
        return self.signature.facts.endings.get(output, Ending.UNKNOWN)

    def fitted(self, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        ragged = {k: v for k, v in inputs.items() if isinstance(v, tf.RaggedTensor)}
        return {**inputs, **{k: self.signature.fit_input(k, v) for k, v in ragged.items()}}

    def predict(self, inputs: Mapping[str, Any]) -> dict[str, Output | Deferred]:
        outputs = self.signature.call(self.fitted(inputs))
        return {name: as_output(output) for name, output in outputs.items()}


@dataclasses.dataclass(frozen=True)
class _FedWithExamples(SignatureModel):
    """Passes the records on, or new ones that hold the transformed features `rewritten`.

    With `joins_steps`, the model parses Examples, and the records have feature lists.
    """

    input_name: str
    rewritten: Collection[TypedName] = ()
    joins_steps: bool = False

    @property
    def required_features(self) -> Collection[str]:
        return {name.partition("$")[0] for name, _ in self.rewritten}

    @property
    def columns(self) -> Collection[str] | None:
        if self.rewritten:
            return ()
        return {name for name, _ in self.signature.parsing.all_features} or None

    def inputs(self, block: Block) -> Mapping[str, Any]:
        if self.rewritten:
            records = tf.constant(list(map(TFExample().record, _rows(block, self.rewritten))))
        else:
            records = block.rows.serialized(self.signature.parsing.all_features)
        if self.joins_steps:
            rows = map(TFSequenceExample().row, records.numpy())
            records = tf.constant(list(map(TFExample().record, rows)))
        return {self.input_name: self.signature.fit_input(self.input_name, records)}


@dataclasses.dataclass(frozen=True)
class _FedWithTensors(SignatureModel):
    sources: Mapping[str, str]

    @property
    def required_features(self) -> Collection[str]:
        return self.sources.values()

    def inputs(self, block: Block) -> Mapping[str, Any]:
        takes_raw = self.signature.parsing.applies_transform or block.follows_stock
        available = block.stored_first if takes_raw else block.computed_first
        inputs = {}
        for name, source in self.sources.items():
            value = block.by_row(source, available)
            has_any_length = not self.signature.input_specs[name].shape[1:].is_fully_defined()
            is_left = has_any_length and isinstance(value, tf.RaggedTensor)
            inputs[name] = value if is_left else self.signature.fit_input(name, value)
        return inputs


def fed_signature(signature: Signature, source: BlockSource, sample: Block) -> SignatureModel:
    """Works out how to feed `signature`, and refuses examples of the wrong side of Transform."""
    input_name = signature.examples_input(sample.computed_first)
    if input_name is None:
        names = signature.input_specs
        sources = {name: signature.require_feature(name, sample.computed_first) for name in names}
        _check_not_transformed_twice(signature, source, sources.values())
        model = _FedWithTensors(signature, sources)
        model.inputs(sample)
        return model

    parsing = signature.parsing
    missing = parsing.features - source.stored_names
    if missing and source.graph and source.is_raw and not parsing.applies_transform:
        transformed = typed_names(source.graph.transformed_schema)
        if missing & transformed:
            return _FedWithExamples(signature, input_name, parsing.features & transformed)
    if not source.graph or source.is_raw:
        missing = frozenset(each for each in missing if not source.can_give(*each))
    lacking = missing if missing == parsing.features else missing & parsing.required
    if source.graph and not source.is_raw:
        lacking |= missing & typed_names(source.graph.raw_schema)
    if lacking:
        error = _wrong_examples(signature, source, f"reads {describe(lacking)}, which they lack")
        is_other_side = missing == parsing.features and source.graph and not source.is_raw
        raise error if is_other_side else MissingFeature(str(error), describe(lacking))
    _check_not_transformed_twice(
        signature, source, [name for name, _ in parsing.features - missing]
    )
    in_steps = {name for name, feature in source.seen.items() if feature.is_in_steps}
    if as_values := {each for each in parsing.lists if each[0] in source.seen.keys() - in_steps}:
        problem = f"reads {describe(as_values)} as a feature list, and they have it as a feature"
        raise _wrong_examples(signature, source, problem)
    as_steps = {name for name, _ in parsing.features - parsing.lists} & in_steps
    if as_steps and parsing.lists:
        problem = f"reads {sorted(as_steps)} from the context, and they have it as a feature list"
        raise _wrong_examples(signature, source, problem)
    return _FedWithExamples(signature, input_name, joins_steps=bool(as_steps))


def takes_stored_records(model: Model) -> Signature | None:
    """Returns the model's signature, if that is whole and gets the records as they are."""
    if not isinstance(model, _FedWithExamples) or model.rewritten or model.joins_steps:
        return None
    return model.signature if type(model.signature) is Signature else None


def _check_not_transformed_twice(
    signature: Signature, source: BlockSource, names: Collection[str]
) -> None:
    if source.graph and not source.is_raw and signature.parsing.applies_transform:
        changed = sorted(name for name in names if not source.graph.leaves_untouched(name))
        if changed:
            raise _wrong_examples(signature, source, f"would transform {changed} a second time")


def _wrong_examples(signature: Signature, source: BlockSource, problem: str) -> BridgeError:
    are_transformed = source.graph and not source.is_raw
    kind = "transformed examples" if are_transformed else "examples"
    fix = "Pass the raw examples as examples=" if are_transformed else "Pass other examples"
    return BridgeError(
        f"Signature {signature.name!r} of {signature.model.path} cannot take these {kind}: it "
        f"{problem}. {fix}, or set ModelSpec.signature_name to one that takes these. The model "
        f"has {sorted(signature.model.functions)}."
    )


def _rows(block: Block, stored_as: Collection[TypedName]) -> list[dict[str, FeatureValues]]:
    rows: list[dict[str, FeatureValues]] = [{} for _ in range(len(block))]
    for name, dtype in stored_as:
        tensor_name, _, part = name.partition("$")
        if part not in ("", "ragged_values"):
            raise BridgeError(
                f"The signature parses the nested feature {tensor_name!r} from transformed "
                "examples. Evaluate on those, or use a signature that takes raw ones."
            )
        values, present = map(np.asarray, densify(block.computed[tensor_name]))
        values = values if dtype == "string" else values.astype(dtype)
        for index, row in enumerate(rows):
            row[name] = FeatureValues(
                dtype, values[index : index + 1][present[index : index + 1]].tolist()
            )
    return rows
