"""What a pipeline author wires."""

from typing import TYPE_CHECKING

from tfx_bridge.compat.imports import lazy_exports, require_extra

require_extra("tfx", __name__)

__all__ = [
    "Evaluator",
    "GroupExamples",
    "LatestPushedModel",
    "Pusher",
    "Trainer",
    "TransformedExampleBridge",
    "Tuner",
    "latest_bundle",
]

if TYPE_CHECKING:
    from tfx_bridge.components.bridge import TransformedExampleBridge
    from tfx_bridge.components.evaluator import Evaluator
    from tfx_bridge.components.group_examples import GroupExamples
    from tfx_bridge.components.latest_pushed_model import LatestPushedModel
    from tfx_bridge.components.pusher import Pusher
    from tfx_bridge.components.resolvers import latest_bundle
    from tfx_bridge.components.trainer import Trainer
    from tfx_bridge.components.tuner import Tuner

__getattr__ = lazy_exports(__name__)
