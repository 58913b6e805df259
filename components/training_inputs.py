"""What Trainer and Tuner have in common: the inputs that they add to their stock namesakes."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from tfx import v1 as tfx

from tfx_bridge.artifacts.bundle import TransformBundle
from tfx_bridge.compat import components as compat
from tfx_bridge.components.reach import ChecksStores
from tfx_bridge.errors import BridgeError
from tfx_bridge.training.inputs import BUNDLE, EXTRA_INPUT_NAMES, STATISTICS_INPUTS

_Examples = tfx.types.standard_artifacts.Examples
_Statistics = tfx.types.standard_artifacts.ExampleStatistics
# Names become keys in MLMD and in a compiled job. TFX's own hidden inputs start with "_".
_INPUT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_ARGUMENTS_ONLY = ("transformed_examples", "extra_inputs", EXTRA_INPUT_NAMES)


class TakesNewInputs(ChecksStores):
    """The constructor of a subclass of `STOCK`. List this first among its bases."""

    STOCK: ClassVar[type]

    def __init__(
        self,
        *args: Any,
        bundle: tfx.types.BaseChannel | None = None,
        post_transform_stats: tfx.types.BaseChannel | None = None,
        pre_transform_stats: tfx.types.BaseChannel | None = None,
        extra_inputs: Mapping[str, tfx.types.BaseChannel] | None = None,
        **kwargs: Any,
    ) -> None:
        stock = compat.stock_arguments(self.STOCK, args, kwargs)
        for path in _channels_in(stock.get("custom_config"), "custom_config", set()):
            raise BridgeError(
                f"{path} is a channel, or comes from one. custom_config is stored as JSON, so it "
                "would arrive empty. Pass it as extra_inputs={'name': channel}, and read "
                "fn_args.extra_inputs['name']."
            )
        if not isinstance(extra_inputs, Mapping | None):
            raise BridgeError("extra_inputs must be a dict from names to channels.")
        has_examples = any(map(stock.get, ("examples", "transformed_examples")))
        if bundle is None and not has_examples:
            raise BridgeError("Give bundle= or examples=: there is nothing to train on.")

        values: dict[str, Any] = {BUNDLE: bundle}
        values.update(
            zip(STATISTICS_INPUTS, (post_transform_stats, pre_transform_stats), strict=True)
        )
        declared = {key: compat.ChannelParameter(_Statistics, optional=True) for key in values}
        declared[BUNDLE] = compat.ChannelParameter(TransformBundle, optional=has_examples)
        if not has_examples:
            # Satisfies the stock constructor, and is taken out of the spec again.
            stock["examples"], values["examples"] = tfx.dsl.Channel(type=_Examples), None
            declared["examples"] = compat.ChannelParameter(_Examples, optional=True)
        super().__init__(**stock)

        spec: compat.ComponentSpec = self.spec
        taken = {*declared, *spec.INPUTS, *spec.OUTPUTS, *spec.PARAMETERS, *_ARGUMENTS_ONLY}
        for name, channel in (extra_inputs or {}).items():
            _check_extra_input(name, channel, taken)
            declared[name] = compat.ChannelParameter(channel.type, optional=True)
            values[name] = channel
        if extra_inputs:
            declared[EXTRA_INPUT_NAMES] = compat.ExecutionParameter(str)
            values[EXTRA_INPUT_NAMES] = json.dumps(sorted(extra_inputs))
        self.spec: compat.ComponentSpec = compat.extend_spec(spec, declared, values)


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
