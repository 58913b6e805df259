"""TFX's base class for executors that run a Beam pipeline."""

from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
