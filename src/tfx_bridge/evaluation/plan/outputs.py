"""Which output of a model predicts a label, and what is declared of it."""

from collections.abc import Collection

import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.score.inputs.feature_source import Features
from tfx_bridge.evaluation.score.inputs.saved_model import Signature
from tfx_bridge.labels import LabelTransform

# The outputs that TFMA takes when a model has several and none is named.
_USUAL_OUTPUTS = ("scores", "outputs", "predictions", "logistic", "probabilities", "logits")


def choose(named: str, label: LabelTransform, signature: Signature, notes: list[str]) -> str:
    specs, reason = signature.output_specs, "as TFMA would"
    candidates = list(specs)
    if label.prediction != "scores" and not named:
        ids = [name for name, spec in specs.items() if not spec.dtype.is_floating]
        candidates, reason = (ids, "since it holds ids") if ids else (candidates, reason)
    output = choose_among(named, candidates, f"signature {signature.name!r}")
    if not named and len(specs) > 1:
        notes.append(
            f"Of the outputs {sorted(specs)}, {output!r} was scored, {reason}. To choose, set "
            "output_name= in the LabelTransform."
        )
    return output


def choose_among(named: str, outputs: Collection[str], whose: str) -> str:
    if named and named not in outputs:
        raise unknown_name("The model output", named, f"outputs of {whose}", outputs)
    candidates = list(outputs) if len(outputs) == 1 else [n for n in _USUAL_OUTPUTS if n in outputs]
    if not named and not candidates:
        raise BridgeError(
            f"The outputs of {whose} are {sorted(outputs)}. Say which one the label "
            "belongs to, with output_name= in its LabelTransform."
        )
    return named or candidates[0]


def declared(name: str, job: Job, sample: Features, signature: Signature | None) -> tf.TensorSpec:
    """A feature is flat, so its shape says nothing unless it holds one id."""
    if signature:
        return signature.output_specs[name]
    if job.model:
        return tf.TensorSpec(None)
    feature = sample.for_labels[name]
    is_one = isinstance(feature, tf.Tensor) and feature.shape[1:].num_elements() == 1
    return tf.TensorSpec(
        [None] if is_one and not feature.dtype.is_floating else None, feature.dtype
    )
