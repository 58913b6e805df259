"""The public path of `tfx_bridge.deploy.beam_args`."""

from tfx_bridge.deploy.beam_args import local_beam_args as local_beam_args
