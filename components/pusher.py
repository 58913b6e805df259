"""Pusher: the stock one, which also pushes what a later run needs to compare with the model."""

from typing import Any

from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.components.reach import ChecksStores
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors import pusher


class Pusher(ChecksStores, tfx.components.Pusher):
    """Takes the stock Pusher's arguments.

    A model that was trained on a bundle takes its label transforms and transform graph along, in
    the SavedModel's `assets.extra`, where `LatestPushedModel` and the Evaluator find them.
    """

    EXECUTOR_SPEC = compat.ExecutorClassSpec(pusher.Executor)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        stock = compat.stock_arguments(tfx.components.Pusher, args, kwargs)
        if stock.get("push_destination") is None and not stock.get("custom_executor_spec"):
            raise BridgeError("The Pusher needs push_destination=.")
        super().__init__(**stock)
