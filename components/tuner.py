"""Tuner: the stock one, with the inputs that Trainer has."""

from collections.abc import Mapping
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.components._training import NewInputs
from tfx_bridge.executors import tuner


class Tuner(tfx.components.Tuner):
    """Takes every argument of the stock Tuner, and these, which `tuner_fn` finds on `fn_args`.

    Args:
        bundle: A Bridge's bundle. It stands in for `examples`, `transform_graph` and `schema`.
        post_transform_stats: Transform's output of that name; `tuner_fn` gets it parsed.
        pre_transform_stats: Likewise.
        extra_inputs: Channels of any type by name; `tuner_fn` gets a list of artifacts for each.
    """

    EXECUTOR_SPEC = compat.ExecutorClassSpec(tuner.Executor)

    def __init__(
        self,
        *args: Any,
        bundle: tfx.types.BaseChannel | None = None,
        post_transform_stats: tfx.types.BaseChannel | None = None,
        pre_transform_stats: tfx.types.BaseChannel | None = None,
        extra_inputs: Mapping[str, tfx.types.BaseChannel] | None = None,
        **kwargs: Any,
    ) -> None:
        stock = compat.stock_arguments(tfx.components.Tuner, args, kwargs)
        inputs = NewInputs(stock, bundle, post_transform_stats, pre_transform_stats, extra_inputs)
        super().__init__(**inputs.stock_arguments)
        self.spec: compat.ComponentSpec = inputs.extend(self.spec)
