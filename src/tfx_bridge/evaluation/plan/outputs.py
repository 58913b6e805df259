"""Which output of a model predicts a label."""

from collections.abc import Collection, Mapping

import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name

# The outputs that TFMA takes when a model has several and none is named.
USUAL_OUTPUTS = ("scores", "outputs", "predictions", "logistic", "probabilities", "logits")


def choose(
    named: str, specs: Mapping[str, tf.TensorSpec], whose: str, notes: list[str], *, wants_ids: bool
) -> str:
    ids = [
        name for name, spec in specs.items() if wants_ids and not (named or spec.dtype.is_floating)
    ]
    output = choose_among(named, ids or specs, whose)
    if not named and len(specs) > 1:
        reason = "since it holds ids" if ids else "as TFMA would"
        notes.append(
            f"Of the outputs {sorted(specs)}, {output!r} was scored, {reason}. To choose, set "
            "output_name= in the LabelTransform, or prediction_key in the ModelSpec."
        )
    return output


def choose_among(named: str, outputs: Collection[str], whose: str) -> str:
    if named and named not in outputs:
        raise unknown_name("The model output", named, f"outputs of {whose}", outputs)
    candidates = list(outputs) if len(outputs) == 1 else [n for n in USUAL_OUTPUTS if n in outputs]
    if not named and not candidates:
        raise BridgeError(
            f"The outputs of {whose} are {sorted(outputs)}. Say which one the label belongs to, "
            "with output_name= in its LabelTransform, or prediction_key in the ModelSpec."
        )
    return named or candidates[0]
