"""Trainer: the stock one, with any artifact as an input."""

from collections.abc import Mapping
from typing import Any

from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.components._training import NewInputs
from tfx_bridge.executors import trainer


class Trainer(tfx.components.Trainer):
    """Takes every argument of the stock Trainer, and these, which `run_fn` finds on `fn_args`.

    What `run_fn` puts in `fn_args.model_properties` becomes custom properties of the model.

    Args:
        bundle: A Bridge's bundle. It stands in for `examples`, `transform_graph` and `schema`.
        post_transform_stats: Transform's output of that name; `run_fn` gets it parsed.
        pre_transform_stats: Likewise.
        extra_inputs: Channels of any type by name; `run_fn` gets a list of artifacts for each.
    """

    EXECUTOR_SPEC = compat.ExecutorClassSpec(trainer.Executor)

    def __init__(
        self,
        *args: Any,
        bundle: tfx.types.BaseChannel | None = None,
        post_transform_stats: tfx.types.BaseChannel | None = None,
        pre_transform_stats: tfx.types.BaseChannel | None = None,
        extra_inputs: Mapping[str, tfx.types.BaseChannel] | None = None,
        **kwargs: Any,
    ) -> None:
        stock = compat.stock_arguments(tfx.components.Trainer, args, kwargs)
        inputs = NewInputs(stock, bundle, post_transform_stats, pre_transform_stats, extra_inputs)
        super().__init__(**inputs.stock_arguments)
        self.spec: compat.ComponentSpec = inputs.extend(self.spec)
