"""Reads the hyperparameters that an earlier Tuner chose."""

import json
from collections.abc import Sequence
from typing import Any

import keras_tuner

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError


def load_hyperparameters(artifacts: Sequence[Any]) -> keras_tuner.HyperParameters | None:
    """Returns what a HyperParameters input holds, or None if its resolver found nothing.

    Args:
        artifacts: One of `fn_args.extra_inputs`.
    """
    if not artifacts:
        return None
    if len(artifacts) > 1:
        raise BridgeError(
            f"The input holds {len(artifacts)} artifacts. Resolve it with LatestArtifactStrategy, "
            "or pass one of them in a list."
        )
    folder = storage.location(artifacts[0])
    names = storage.names_in(folder)
    try:
        (name,) = names
        return keras_tuner.HyperParameters.from_config(
            json.loads(storage.read(storage.join(folder, name)))
        )
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise BridgeError(
            f"{folder} holds {names}, not the one file of a Tuner's best_hyperparameters output."
        ) from error
