"""What Trainer and Tuner have in common: the inputs that they add to their stock namesakes."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.artifacts.bundle import TransformBundle
from tfx_bridge.compat import components as compat
from tfx_bridge.errors import BridgeError
from tfx_bridge.training.inputs import BUNDLE, EXTRA_INPUT_NAMES, STATISTICS_INPUTS

_Examples = tfx.types.standard_artifacts.Examples
_Statistics = tfx.types.standard_artifacts.ExampleStatistics
# Names become keys in MLMD and in a compiled job. TFX's own hidden inputs start with "_".
_INPUT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_ARGUMENTS_ONLY = ("transformed_examples", "extra_inputs", EXTRA_INPUT_NAMES)


class NewInputs:
    """Takes a constructor's arguments before the stock constructor, and its spec afterwards."""

    def __init__(
        self,
        stock_arguments: dict[str, Any],
        bundle: tfx.types.BaseChannel | None,
        post_transform_stats: tfx.types.BaseChannel | None,
        pre_transform_stats: tfx.types.BaseChannel | None,
        extra_inputs: Mapping[str, tfx.types.BaseChannel] | None,
    ) -> None:
        for path in _channels_in(stock_arguments.get("custom_config"), "custom_config", set()):
            raise BridgeError(
                f"{path} is a channel, or comes from one. custom_config is stored as JSON, so it "
                "would arrive empty. Pass it as extra_inputs={'name': channel}, and read "
                "fn_args.extra_inputs['name']."
            )
        if not isinstance(extra_inputs, Mapping | None):
            raise BridgeError("extra_inputs must be a dict from names to channels.")
        self._extras = dict(extra_inputs or {})
        statistics = zip(
            STATISTICS_INPUTS, (post_transform_stats, pre_transform_stats), strict=True
        )
        self._channels = {BUNDLE: bundle, **dict(statistics)}
        self._has_examples = any(map(stock_arguments.get, ("examples", "transformed_examples")))
        if bundle is None and not self._has_examples:
            raise BridgeError("Give bundle= or examples=: there is nothing to train on.")
        self.stock_arguments = dict(stock_arguments)
        if not self._has_examples:
            # Satisfies the stock constructor; `extend` takes it out again.
            self.stock_arguments["examples"] = tfx.dsl.Channel(type=_Examples)

    def extend(self, spec: compat.ComponentSpec) -> compat.ComponentSpec:
        declared: dict[str, Any] = {
            BUNDLE: compat.ChannelParameter(TransformBundle, optional=self._has_examples),
            **{
                key: compat.ChannelParameter(_Statistics, optional=True)
                for key in STATISTICS_INPUTS
            },
        }
        values: dict[str, Any] = dict(self._channels)
        if not self._has_examples:
            declared["examples"] = compat.ChannelParameter(_Examples, optional=True)
            values["examples"] = None

        taken = {*declared, *spec.INPUTS, *spec.OUTPUTS, *spec.PARAMETERS, *_ARGUMENTS_ONLY}
        for name, channel in self._extras.items():
            _check_extra_input(name, channel, taken)
            declared[name] = compat.ChannelParameter(channel.type, optional=True)
            values[name] = channel
        if self._extras:
            declared[EXTRA_INPUT_NAMES] = compat.ExecutionParameter(str)
            values[EXTRA_INPUT_NAMES] = json.dumps(sorted(self._extras))
        return compat.extend_spec(spec, declared, values)


def _check_extra_input(name: Any, channel: Any, taken: set[str]) -> None:
    if name in taken:
        raise BridgeError(
            f"extra_inputs[{name!r}] clashes with the component's own {name!r}. Choose a name "
            f"other than {sorted(taken)}."
        )
    if not isinstance(name, str) or not _INPUT_NAME.fullmatch(name):
        raise BridgeError(
            f"extra_inputs cannot have the name {name!r}. Start with a letter, and use only "
            "letters, digits, '_' and '-'."
        )
    if not isinstance(channel, tfx.types.BaseChannel):
        raise BridgeError(
            f"extra_inputs[{name!r}] must be a channel, such as node.outputs['result'], not a "
            f"{type(channel).__name__}. Plain values go in custom_config."
        )


def _channels_in(value: Any, path: str, visited: set[int]) -> Iterator[str]:
    """Yields the path of each channel, placeholder or node anywhere inside `value`."""
    if isinstance(value, tfx.types.BaseChannel | compat.Placeholder | tfx.types.BaseNode):
        yield path
    elif id(value) not in visited:
        visited.add(id(value))
        if isinstance(value, Mapping):
            for key, item in value.items():
                yield from _channels_in(key, f"A key of {path}", visited)
                yield from _channels_in(item, f"{path}[{key!r}]", visited)
        elif isinstance(value, list | tuple | set | frozenset):
            for index, item in enumerate(value):
                yield from _channels_in(item, f"{path}[{index}]", visited)
        elif not isinstance(value, type):
            for name, item in getattr(value, "__dict__", {}).items():
                yield from _channels_in(item, f"{path}.{name}", visited)
