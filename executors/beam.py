"""The base of every executor of ours that runs a Beam pipeline."""

import copy
import itertools

from tfx_bridge import storage
from tfx_bridge.beam_setup import SKIP_SDIST, complete_beam_args
from tfx_bridge.compat.beam import BaseBeamExecutor
from tfx_bridge.compat.components import Artifacts, uris_in


class BeamExecutor(BaseBeamExecutor):
    """Starts at once on one machine, and ships this package to remote workers.

    To combine it with a stock executor, list it first: `class Executor(BeamExecutor, Stock)`.
    As in stock TFX, append `--extra_package=WHEEL` to `_beam_pipeline_args` to ship user code.
    """

    def __init__(self, context: BaseBeamExecutor.Context | None = None) -> None:
        if isinstance(context, BaseBeamExecutor.Context) and context.beam_pipeline_args:
            context = copy.copy(context)
            # In front, so that the user's own image wins.
            context.beam_pipeline_args = [SKIP_SDIST, *context.beam_pipeline_args]
        super().__init__(context)
        self._beam_pipeline_args: list[str]
        if self._make_beam_pipeline_fn is None:
            self._beam_pipeline_args = complete_beam_args(self._beam_pipeline_args)

    def _require_reachable(self, input_dict: Artifacts, output_dict: Artifacts) -> None:
        """Beam reads examples and writes outputs. The other inputs are read by TensorFlow alone."""
        for artifact in itertools.chain(*filter(None, input_dict.values())):
            storage.require_reachable(artifact.uri, by_beam=artifact.type_name == "Examples")
        for uri in uris_in(output_dict):
            storage.require_reachable(uri, by_beam=True)
