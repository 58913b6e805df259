"""Trainer: the stock one, with any artifact as an input."""

from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.components.training_inputs import TakesNewInputs
from tfx_bridge.executors import trainer


class Trainer(TakesNewInputs, tfx.components.Trainer):
    """Takes every argument of the stock Trainer, and these, which `run_fn` finds on `fn_args`.

    What `run_fn` puts in `fn_args.model_properties` becomes custom properties of the model.

    Args:
        bundle: A Bridge's bundle. It stands in for `examples`, `transform_graph` and `schema`.
        post_transform_stats: Transform's output of that name; `run_fn` gets it parsed.
        pre_transform_stats: Likewise.
        extra_inputs: Channels of any type by name; `run_fn` gets a list of artifacts for each.
    """

    __init__ = TakesNewInputs.__init__  # Python 3.10 shows no inherited signature here.
    STOCK = tfx.components.Trainer
    EXECUTOR_SPEC = compat.ExecutorClassSpec(trainer.Executor)
