"""Tuner: the stock one, with the inputs that Trainer has."""

from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.components.training_inputs import TakesNewInputs
from tfx_bridge.executors import tuner


class Tuner(TakesNewInputs, tfx.components.Tuner):
    """Takes every argument of the stock Tuner, and these, which `tuner_fn` finds on `fn_args`.

    Args:
        bundle: A Bridge's bundle. It stands in for `examples`, `transform_graph` and `schema`.
        post_transform_stats: Transform's output of that name; `tuner_fn` gets it parsed.
        pre_transform_stats: Likewise.
        extra_inputs: Channels of any type by name; `tuner_fn` gets a list of artifacts for each.
    """

    __init__ = TakesNewInputs.__init__  # Python 3.10 shows no inherited signature here.
    STOCK = tfx.components.Tuner
    EXECUTOR_SPEC = compat.ExecutorClassSpec(tuner.Executor)
