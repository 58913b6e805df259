"""GroupExamples: puts each key's rows next to one another, on Beam."""

import json
from collections.abc import Sequence
from typing import ClassVar

from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.components.reach import ChecksStores
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import group_examples

_Examples = tfx.types.standard_artifacts.Examples


class GroupExamplesSpec(compat.ComponentSpec):
    PARAMETERS: ClassVar = {"keys": compat.ExecutionParameter(str)}
    # TFX does not let an input and an output share a name.
    INPUTS: ClassVar = {"input_examples": compat.ChannelParameter(_Examples)}
    OUTPUTS: ClassVar = {"examples": compat.ChannelParameter(_Examples)}


class GroupExamples(ChecksStores, tfx.types.BaseBeamComponent):
    """Rewrites Examples so that, in each split, a key's rows are adjacent and in one file.

    `batch_by_key(..., adjacent=True)` can then stream them. Place it after Transform, which
    reorders rows.

    Outputs:
        examples: One standard `Examples` artifact with the rows of every input span, unchanged.

    Args:
        examples: TFRecords of `tf.train.Example`, or of `SequenceExample` keyed by its context.
        key: A feature's name, or several names for a compound key.
    """

    SPEC_CLASS = GroupExamplesSpec
    EXECUTOR_SPEC = compat.BeamExecutorSpec(group_examples.Executor)

    def __init__(self, examples: tfx.types.BaseChannel, key: str | Sequence[str]) -> None:
        keys = list(key) if isinstance(key, list | tuple) else [key]
        if not keys or not all(isinstance(name, str) and name for name in keys):
            raise BridgeError(
                f"GroupExamples takes a feature's name, or a list of names, as key. Got {key!r}. "
                "To group by a computed value, make it a feature in Transform."
            )
        spec = GroupExamplesSpec(
            input_examples=examples,
            keys=json.dumps(list(dict.fromkeys(keys))),
            examples=tfx.dsl.Channel(type=_Examples),
        )
        super().__init__(spec=spec)
